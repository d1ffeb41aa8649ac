"""Where each issue is now. Repositories are renamed, made private and taken out of the App, often with no event."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass

import structlog
from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from triagebot.app.engine.context import Context
from triagebot.app.engine.recurring import for_each
from triagebot.app.issue.transaction import IssueTransaction, checks_in
from triagebot.github import models
from triagebot.github.errors import GitHubError, Gone, Moved, NotFound, NotInstalled, Unavailable
from triagebot.github.issues import Issues
from triagebot.store.database import insert_once
from triagebot.store.tables import OUT_OF_SIGHT, Issue, IssueState, Post, Run, Verification

log = structlog.get_logger()


@dataclass(frozen=True)
class Place:
    """A repository as the App reaches it. The fields are columns of Issue."""

    repository: str
    repository_id: int | None
    installation_id: int
    private: bool

    @classmethod
    def of(cls, issue: Issue) -> "Place":
        return cls(issue.repository, issue.repository_id, issue.installation_id, issue.private)

    def api(self, context: Context) -> Issues:
        return context.github.issues(self.repository, self.installation_id)

    def among(self, places: list["Place"]) -> "Place | None":
        """The same repository, under whatever name."""
        if self.repository_id is None:
            return next((place for place in places if place.repository == self.repository), None)
        return next((place for place in places if place.repository_id == self.repository_id), None)


def stored_issue(session: Session, place: Place, number: int) -> Issue:
    """Returns the row of an issue or a pull request, which is made if there is none. It is not locked.

    The place has to be one that GitHub has just listed, or that other rows have.
    """
    confirmed_at = session.scalar(select(Issue.visibility_at).filter_by(repository=place.repository).limit(1))
    visibility_at = time.time() if confirmed_at is None else confirmed_at
    insert_once(session, Issue, number=number, visibility_at=visibility_at, **asdict(place))
    return session.scalars(select(Issue).filter_by(repository=place.repository, number=number)).one()


def stored_places(session: Session, *conditions: ColumnElement[bool]) -> list[Place]:
    columns = select(Issue.repository, Issue.repository_id, Issue.installation_id, Issue.private)
    return [Place(*row) for row in session.execute(columns.where(*conditions).distinct())]


def update_places(context: Context) -> tuple[list[Place], GitHubError | None]:
    """Asks which repositories the App has now, and brings the issues' rows in line with them.

    Returns them with the failure, if an installation could not be asked. No repository then counts as taken out.
    """
    with context.database.read() as session:
        stored = stored_places(session)  # first, or a repository that is added meanwhile would count as taken out
    places: list[Place] = []

    def add_those_of(installation: models.Installation) -> None:
        for repository in context.github.repositories(installation):
            places.append(Place(repository.full_name, repository.id, installation.id, repository.private))

    failure, began = None, time.time()
    try:
        for_each(context.github.installations(), add_those_of)
    except GitHubError as error:
        failure, stored = error, [place for place in stored if place.among(places)]
    with context.database.write() as session:
        _update(session, [place for place in stored if place.among(places) != place], places)
        listed = select(Issue.id).where(Issue.repository_id.in_([place.repository_id for place in places]))
        # A row that is locked waits for the next time, since waiting for it here could deadlock.
        unlocked = listed.with_for_update(key_share=True, skip_locked=True).correlate(None)
        session.execute(update(Issue).where(Issue.id.in_(unlocked)).values(visibility_at=began))
    return places, failure


def locate(context: Context, place: Place) -> Place | None:
    """Returns where the repository is now, or None if the App no longer has it."""
    places, failure = update_places(context)
    found = place.among(places)
    if failure and found is None:
        raise failure
    return found


def read_issue(context: Context, row: Issue) -> tuple[Issue, models.GitHubIssue | None]:
    """Asks GitHub for the issue, since deliveries come late and out of order. Returns its updated row with it.

    There is no issue if the row is out of sight, or after a 404. An issue gets that just after it was opened, and
    after a transfer to where the App may not look.
    """
    found = find_issue(context, Place.of(row), row.number, was_taken_out=row.state == "uninstalled")
    with context.database.write() as session:
        transaction = IssueTransaction.locking(session, row.id)
        # One that the App could not reach is still unread, so it is among the first once its repository is back.
        transaction.issue.checked_at = 0 if found == "uninstalled" else time.time()
        if isinstance(found, models.GitHubIssue):
            transaction.copy_from(found)
            return transaction.issue, found
        if found:
            transaction.lose_sight(found)
    return transaction.issue, None


def find_issue(
    context: Context, place: Place, number: int, *, was_taken_out: bool = False
) -> models.GitHubIssue | IssueState | None:
    """Returns the issue, or what has become of it, or None after a 404.

    An issue that is not where it was has gone only if its repository is still there. And since anyone can read a
    public repository, only the App's own list says that one which `was_taken_out` is back.
    """
    if not was_taken_out:
        with suppress(Gone, Moved, NotInstalled, NotFound):
            return place.api(context).get(number)
    now = locate(context, place)
    if now is None:
        return "uninstalled"
    try:
        return now.api(context).get(number)
    except Gone:
        return "deleted"
    except Moved:
        return "transferred"
    except NotInstalled:
        raise Unavailable("GitHub lists the App's installation, but gives no token for it") from None
    except NotFound:
        return None


def _update(session: Session, outdated: list[Place], places: list[Place]) -> None:
    # A name that has passed to another repository is given up first, since rows are unique by name and number.
    for old in outdated:
        if any(new.repository == old.repository and not old.among([new]) for new in places):
            former = f"{old.repository}.{old.repository_id}"
            session.execute(update(Issue).where(_rows_of(old)).values(repository=former))
    for old in outdated:
        if new := old.among(places):
            _move(session, old, new)
        else:
            _take_out(session, old)


def _move(session: Session, old: Place, new: Place) -> None:
    before, after = f"/{old.repository}/issues/", f"/{new.repository}/issues/"
    links = {column.key: func.replace(column, before, after) for column in (Issue.url, Issue.code_from)}
    session.execute(update(Issue).where(_rows_of(old)).values(**asdict(new), **links))
    session.execute(update(Verification).filter_by(repository=old.repository).values(repository=new.repository))
    renamed = func.replace(Post.topic, checks_in(old.repository), checks_in(new.repository))
    session.execute(update(Post).where(Post.topic != renamed).values(topic=renamed))
    log.info("repository_changed", before=asdict(old), after=asdict(new))


def _take_out(session: Session, place: Place) -> None:
    """Marks its issues as uninstalled, and as private, since the App would not learn that they had become so."""
    in_sight = _rows_of(place) & Issue.state.not_in(OUT_OF_SIGHT)
    busy = select(Issue.id).join(Run).where(in_sight, Run.state == "running").distinct().order_by(Issue.id)
    for id in session.scalars(busy).all():
        transaction = IssueTransaction.locking(session, id)
        transaction.lose_sight("uninstalled")
        transaction.issue.checked_at = 0
    session.execute(update(Issue).where(in_sight).values(state="uninstalled", checked_at=0, rerun_pending=False))
    is_shown = ~Issue.private | (Issue.visibility_at > 0)
    session.execute(update(Issue).where(_rows_of(place), is_shown).values(private=True, visibility_at=0))


def _rows_of(place: Place) -> ColumnElement[bool]:
    if place.repository_id is None:
        return Issue.repository == place.repository
    return Issue.repository_id == place.repository_id
