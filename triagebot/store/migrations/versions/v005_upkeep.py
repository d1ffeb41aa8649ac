"""Makes each issue a row of work, names the comments that are kept up to date, and leaves one way to retry.

Scripts go back into the jobs and comments that held them, since new ones are too small to be worth sharing.
"""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "005"
down_revision = "004"


def upgrade() -> None:
    _add_columns()
    _rename_retries()
    _take_up_waiting_reports()
    _name_topics()
    _put_scripts_back()
    op.drop_table("scripts")
    op.drop_index("ix_deliveries_repair_at", "deliveries")
    for table, column in (
        ("deliveries", "repair_at"),
        ("deliveries", "repairs"),
        ("verifications", "retries"),
        ("verifications", "post_id"),
        ("runs", "progress_post_id"),
        ("executions", "script_id"),
        ("posts", "script_id"),
        ("posts", "script_at"),
    ):
        op.drop_column(table, column)


def _add_columns() -> None:
    def add(table: str, name: str, type: Any, default: Any = None) -> None:
        op.add_column(table, sa.Column(name, type, nullable=default is None, server_default=default))

    for name in ("created_at", "due_at", "lease_until", "visibility_at"):
        add("issues", name, sa.Double(), "0")
    add("issues", "lease", sa.Text())
    add("issues", "attempts", sa.Integer(), "0")
    add("issues", "note", sa.Text(), "")
    add("issues", "prompted_at", sa.Double())
    add("issues", "report_pending", sa.Boolean(), sa.false())
    add("issues", "rerun_pending", sa.Boolean(), sa.false())
    add("verifications", "newer_head", sa.Text())
    add("verifications", "issue_numbers", sa.Text(), "[]")
    add("posts", "topic", sa.Text())
    op.create_index("ix_issues_prompted_at", "issues", ["prompted_at"])


def _rename_retries() -> None:
    for table in ("runs", "posts"):
        op.drop_index(f"ix_{table}_repair_at", table)
        op.alter_column(table, "repair_at", new_column_name="retry_at")
        op.alter_column(table, "repairs", new_column_name="retries")
        op.create_index(f"ix_{table}_retry_at", table, ["retry_at"])


def _take_up_waiting_reports() -> None:
    op.execute("UPDATE deliveries SET state = 'pending', attempts = 0, due_at = repair_at WHERE repair_at IS NOT NULL")
    held = "SELECT issue_id FROM runs WHERE state = 'held' AND note LIKE '% runs in a day'"
    op.execute(f"UPDATE issues SET report_pending = true WHERE id IN ({held})")


def _name_topics() -> None:
    op.execute("UPDATE posts SET topic = 'verdict' WHERE id IN (SELECT verdict_post_id FROM issues)")
    op.execute("UPDATE posts SET topic = 'progress of run ' || run_id WHERE id IN (SELECT progress_post_id FROM runs)")
    findings = (
        "SELECT max(posts.id) FROM posts JOIN runs ON runs.id = posts.run_id"
        " WHERE runs.kind = 'bisect' AND runs.state = 'done' AND posts.kind = 'comment' GROUP BY runs.id"
    )
    op.execute(f"UPDATE posts SET topic = 'finding of run ' || run_id WHERE id IN ({findings})")
    check = (
        "SELECT max(CASE WHEN is_pull THEN 'check' ELSE 'check of ' || checks.repository || '#' || checks.number END)"
        " FROM verifications AS checks JOIN issues ON issues.id = checks.issue_id WHERE checks.post_id = posts.id"
    )
    op.execute(f"UPDATE posts SET topic = ({check}) WHERE id IN (SELECT post_id FROM verifications)")
    of_the_comment = (
        "SELECT max(topic) FROM posts AS original"
        " WHERE original.issue_id = posts.issue_id AND original.marker = posts.marker"
    )
    op.execute(f"UPDATE posts SET topic = ({of_the_comment}) WHERE kind = 'edit'")


def _put_scripts_back() -> None:
    for row, script in _holders("executions", "job"):
        job = json.loads(zlib.decompress(row.job)) | {"script": script}
        packed = zlib.compress(json.dumps(job).encode())
        _execute("UPDATE executions SET job = :job WHERE id = :id", job=packed, id=row.id)
    for row, script in _holders("posts", "body, script_at"):
        body = row.body[: row.script_at] + script + row.body[row.script_at :]
        _execute("UPDATE posts SET body = :body WHERE id = :id", body=body, id=row.id)


def _holders(table: str, columns: str) -> Iterator[tuple[Any, str]]:
    """Yields each row that holds a script, with that script. One at a time, since they can outgrow the memory."""
    with_script = f"SELECT {table}.id, {columns}, text FROM {table} JOIN scripts ON scripts.id = script_id"
    for id in _execute(f"SELECT id FROM {table} WHERE script_id IS NOT NULL").scalars().all():
        row = _execute(f"{with_script} WHERE {table}.id = :id", id=id).one()
        yield row, json.loads(zlib.decompress(row.text))


def _execute(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)
