"""The signatures of verdicts, and the issues that share one."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import ColumnElement, ForeignKey, and_, or_, select, true
from sqlalchemy.orm import Mapped, Session, mapped_column

from triagebot.answer.words.duplicates import Duplicate
from triagebot.signature import UNMEASURED, Signature
from triagebot.store.tables import OUT_OF_SIGHT, Base, Issue, Run
from triagebot.verdict import FIXED

MOST_DUPLICATES = 3


class StoredSignature(Base):
    """One of the Signatures of a run's verdict."""

    __tablename__ = "signatures"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    symptom: Mapped[str]
    op: Mapped[str]
    conditions: Mapped[str]
    message: Mapped[str]


def keep_signatures(session: Session, run: Run, signatures: Sequence[Signature]) -> None:
    session.add_all(StoredSignature(run_id=run.id, **asdict(signature)) for signature in signatures)


def stored_signatures(session: Session, run: Run) -> list[Signature]:
    columns = (StoredSignature.symptom, StoredSignature.op, StoredSignature.conditions, StoredSignature.message)
    return [Signature(*row) for row in session.execute(select(*columns).where(StoredSignature.run_id == run.id))]


def duplicates_of(
    session: Session,
    issue: Issue,
    signatures: Sequence[Signature],
    among: ColumnElement[bool] | None = None,
    limit: int | None = MOST_DUPLICATES,
) -> list[Duplicate]:
    """The repository's other issues whose standing verdict shares a signature: fixed ones first, then the oldest.

    An issue that the App can no longer see is never named, nor a private one to the readers of a public one.
    """
    signatures = [each for each in signatures if not each.conditions.endswith(UNMEASURED)]
    if not signatures:
        return []
    shares_one = select(StoredSignature.id).where(StoredSignature.run_id == Run.id, or_(*map(_matches, signatures)))
    was_fixed = Run.verdict_kind.in_(FIXED)
    query = (
        select(Issue.repository, Issue.number, Issue.title, Issue.url, Issue.state == "open", was_fixed)
        .join(Run, Run.id == Issue.verdict_run_id)
        .where(Issue.repository == issue.repository, Issue.id != issue.id, Issue.state.not_in(OUT_OF_SIGHT))
        .where(true() if issue.private else ~Issue.private)
        .where(Run.retracted_by.is_(None), shares_one.exists())
        .order_by(was_fixed.desc(), Issue.number)
        .limit(limit)
    )
    if among is not None:
        query = query.where(among)
    return [Duplicate(*row) for row in session.execute(query)]


def _matches(signature: Signature) -> ColumnElement[bool]:
    has_no_other_op = StoredSignature.op.in_([signature.op, ""]) if signature.op else true()
    return and_(
        StoredSignature.symptom == signature.symptom,
        StoredSignature.conditions == signature.conditions,
        StoredSignature.message == signature.message,
        has_no_other_op,
    )
