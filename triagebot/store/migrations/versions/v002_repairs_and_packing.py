"""Compresses what is large, stores each Result once, and adds what retries need."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from triagebot.store.sharing import cut_results

revision = "002"
down_revision = "001"

# Each with whether it may be null.
_PACKED = {"runs": {"thread": False, "verdict": True}, "executions": {"job": False, "result": True, "logs": True}}


def upgrade() -> None:
    _add_columns()
    # Columns are swapped in place: SQLite cannot rebuild a table that others refer to inside a transaction.
    for table, columns in _PACKED.items():
        for name, nullable in columns.items():
            default = None if nullable else ""
            op.add_column(table, sa.Column(f"{name}_new", sa.LargeBinary(), nullable=nullable, server_default=default))
    _pack_runs()
    _pack_executions()
    for table, columns in _PACKED.items():
        for name in columns:
            op.drop_column(table, name)
            op.alter_column(table, f"{name}_new", new_column_name=name)
    _schedule_retries()


def _add_columns() -> None:
    def required(name: str, kind: Any, default: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, nullable=False, server_default=default)

    op.create_table(
        "scripts",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_scripts"),
    )
    op.add_column("issues", required("checked_at", sa.Double(), "0"))
    op.add_column("issues", required("labels_added", sa.Text(), "[]"))
    op.add_column("issues", required("last_cancel_id", sa.BigInteger(), "0"))
    op.add_column("issues", required("last_mute_id", sa.BigInteger(), "0"))
    op.add_column("runs", sa.Column("comment_id", sa.BigInteger(), nullable=True))
    op.add_column("runs", sa.Column("retry_of", sa.Integer(), nullable=True))
    op.add_column("executions", sa.Column("script_id", sa.Text(), nullable=True))
    op.add_column("executions", required("logs_expired", sa.Boolean(), sa.false()))
    op.add_column("executions", required("unserved", sa.Boolean(), sa.false()))
    op.add_column("posts", sa.Column("script_id", sa.Text(), nullable=True))
    op.add_column("posts", required("script_at", sa.Integer(), "0"))
    for table in ("deliveries", "runs", "posts"):
        op.add_column(table, sa.Column("repair_at", sa.Double(), nullable=True))
        op.add_column(table, required("repairs", sa.Integer(), "0"))
        op.create_index(f"ix_{table}_repair_at", table, ["repair_at"])
    op.create_index("ix_runs_kind", "runs", ["kind", "created_at"])


def _pack_runs() -> None:
    for run in _rows("runs", "thread, verdict"):
        verdict = None
        if run.verdict:
            stored = _execute("SELECT job_id, result FROM executions WHERE run_id = :id", id=run.id)
            results = {row.job_id: json.loads(row.result) for row in stored if row.result}
            verdict = json.dumps(cut_results(json.loads(run.verdict), results))
        _update("runs", run.id, thread_new=_packed(run.thread), verdict_new=_packed(verdict))


def _pack_executions() -> None:
    for execution in _rows("executions", "job, result, logs"):
        _update(
            "executions",
            execution.id,
            job_new=_packed(execution.job),
            result_new=_packed(execution.result),
            logs_new=_packed(execution.logs),
        )


def _schedule_retries() -> None:
    """Verdicts that were lost before the upgrade are tried again like later ones."""
    _execute("UPDATE runs SET repair_at = finished_at WHERE state = 'failed' AND kind IN ('repro', 'watch')")
    _execute(
        "UPDATE posts SET repair_at = created_at"
        " WHERE state IN ('failed', 'withheld') AND id IN (SELECT verdict_post_id FROM issues)"
    )


def _rows(table: str, columns: str) -> Iterator[sa.Row[Any]]:
    """One at a time, since a table can be larger than the memory."""
    for id in _execute(f"SELECT id FROM {table}").scalars().all():
        yield _execute(f"SELECT id, {columns} FROM {table} WHERE id = :id", id=id).one()


def _update(table: str, id: int, **values: object) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in values)
    _execute(f"UPDATE {table} SET {assignments} WHERE id = :id", id=id, **values)


def _execute(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)


def _packed(text: str | None) -> bytes | None:
    return None if text is None else zlib.compress(text.encode())
