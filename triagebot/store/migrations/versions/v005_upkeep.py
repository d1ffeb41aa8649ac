"""Adds the age of a repository's visibility, and what a check knows of its pull request."""

import sqlalchemy as sa
from alembic import op

revision = "005"
down_revision = "004"


def upgrade() -> None:
    op.add_column("issues", sa.Column("visibility_at", sa.Double(), nullable=False, server_default="0"))
    op.add_column("verifications", sa.Column("newer_head", sa.Text(), nullable=True))
    op.add_column("verifications", sa.Column("issue_numbers", sa.Text(), nullable=False, server_default="[]"))
