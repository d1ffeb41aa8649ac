"""Adds the checks of pull requests, and the symptom that a maintainer has given an issue."""

import sqlalchemy as sa
from alembic import op

revision = "003"
down_revision = "002"


def upgrade() -> None:
    op.add_column("issues", sa.Column("is_pull", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("issues", sa.Column("symptom", sa.String(20), nullable=True))
    op.add_column("issues", sa.Column("last_symptom_id", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("runs", sa.Column("verification_id", sa.Integer(), nullable=True))
    op.add_column("runs", sa.Column("pull_answer", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("commit_range", sa.LargeBinary(), nullable=True))
    op.create_index("ix_runs_verification_id", "runs", ["verification_id"])
    op.create_table(
        "verifications",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("issue_id", sa.Integer(), nullable=False),
        sa.Column("asked_on_id", sa.Integer(), nullable=False),
        sa.Column("requested_by", sa.Text(), nullable=False),
        sa.Column("comment_id", sa.BigInteger(), nullable=False),
        sa.Column("repository", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("head", sa.Text(), nullable=False),
        sa.Column("doubt", sa.String(20), nullable=True),
        sa.Column("base", sa.Text(), nullable=True),
        sa.Column("state", sa.String(20), nullable=False),
        sa.Column("cancelled_by", sa.Text(), nullable=True),
        sa.Column("retries", sa.Integer(), nullable=False),
        sa.Column("plan", sa.Text(), nullable=True),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.Column("post_id", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("lease", sa.Text(), nullable=True),
        sa.Column("lease_until", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_verifications"),
        sa.ForeignKeyConstraint(["issue_id"], ["issues.id"], name="fk_verifications_issue_id"),
        sa.ForeignKeyConstraint(["asked_on_id"], ["issues.id"], name="fk_verifications_asked_on_id"),
    )
    op.create_index("ix_verifications_issue_id", "verifications", ["issue_id"])
    op.create_index("ix_verifications_state", "verifications", ["state"])
