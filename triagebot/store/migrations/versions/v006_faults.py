"""Counts apart the failed steps that no outage explains."""

import sqlalchemy as sa
from alembic import op

revision = "006"
down_revision = "005"


def upgrade() -> None:
    for table in ("issues", "deliveries", "verifications", "runs", "executions", "posts", "chores"):
        op.add_column(table, sa.Column("faults", sa.Integer(), nullable=False, server_default="0"))
