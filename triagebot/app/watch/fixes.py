"""Commits that say `Fixes #N`, and their reverts.

They are read from the default branch. Pull requests would not do: pytorchbot pushes a commit and closes the request.
"""

import re
import time
from collections.abc import Sequence

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from triagebot.github.models import Commit
from triagebot.pulls.claims import fixed_numbers
from triagebot.store.database import Database, insert_once, lock_issue
from triagebot.store.tables import Fix, Issue

# Nightlies have lagged main by days. After this long, a closed issue is not rerun for the commit's sake any more.
PATIENCE_SECONDS = 14 * 24 * 3600

_REVERT = re.compile(r"^(?:This reverts commit|Original commit changeset:) ([0-9a-f]{7,40})\b", re.MULTILINE)


def is_awaited() -> ColumnElement[bool]:
    return (Fix.state == "awaited") & (Fix.changed_at > time.time() - PATIENCE_SECONDS)


def awaited_fixes(session: Session, issue_id: int) -> Sequence[Fix]:
    return session.scalars(select(Fix).where(Fix.issue_id == issue_id, is_awaited()).order_by(Fix.id)).all()


def record_fixes(database: Database, repository: str, commits: Sequence[Commit]) -> None:
    """`commits` are oldest first. One that was recorded before changes nothing."""
    for commit in commits:
        if numbers := fixed_numbers(commit.message, repository):
            with database.write() as session:
                named = select(Issue.id).where(Issue.repository == repository, Issue.number.in_(numbers))
                for issue_id in session.scalars(named).all():
                    insert_once(session, Fix, issue_id=issue_id, sha=commit.sha)
        for reverted in _REVERT.findall(commit.message):
            with database.write() as session:
                _record_revert(session, repository, commit.sha, reverted)


def _record_revert(session: Session, repository: str, sha: str, reverted: str) -> None:
    ours = select(Fix).join(Issue).where(Issue.repository == repository).order_by(Fix.issue_id)
    for fix in session.scalars(ours.where(Fix.sha.startswith(reverted), Fix.reverted_by.is_(None))).all():
        lock_issue(session, fix.issue_id)
        session.refresh(fix)
        fix.state, fix.reverted_by, fix.changed_at = "awaited", sha, time.time()
    for fix in session.scalars(ours.where(Fix.reverted_by.startswith(reverted))).all():  # which lands it again
        insert_once(session, Fix, issue_id=fix.issue_id, sha=sha)
