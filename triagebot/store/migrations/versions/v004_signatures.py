"""Adds the signatures by which duplicates are found, and works them out for the verdicts that are stored."""

import json
import zlib
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic import ValidationError

from triagebot.report.spec import ReproSpec
from triagebot.signature import Signature, signatures_of
from triagebot.store.columns import Prose
from triagebot.store.sharing import with_results
from triagebot.verdict import Verdict

revision = "004"
down_revision = "003"


def upgrade() -> None:
    table = op.create_table(
        "signatures",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        *(sa.Column(name, Prose(), nullable=False) for name in ("symptom", "op", "conditions", "message")),
        sa.PrimaryKeyConstraint("id", name="pk_signatures"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_signatures_run_id"),
    )
    op.create_index("ix_signatures_run_id", "signatures", ["run_id"])
    # One run at a time, since the table can be larger than the memory.
    for run_id in _execute("SELECT id FROM runs WHERE verdict IS NOT NULL").scalars().all():
        for signature in _signatures_of_run(run_id):
            op.get_bind().execute(table.insert(), {"run_id": run_id, **asdict(signature)})


def _signatures_of_run(run_id: int) -> list[Signature]:
    run = _execute("SELECT spec, verdict FROM runs WHERE id = :id", id=run_id).one()
    executions = _execute("SELECT job_id, result FROM executions WHERE run_id = :id", id=run_id)
    results = {row.job_id: _unpacked(row.result) for row in executions if row.result}
    try:
        verdict = Verdict.model_validate(with_results(_unpacked(run.verdict), results))
        return signatures_of(ReproSpec.model_validate_json(run.spec), verdict)
    except (ValidationError, KeyError):
        return []  # one damaged verdict must not keep the App from starting


def _unpacked(value: bytes) -> Any:
    return json.loads(zlib.decompress(value))


def _execute(statement: str, **values: object) -> sa.CursorResult[Any]:
    return op.get_bind().execute(sa.text(statement), values)
