"""Where each issue is now. Repositories are renamed, made private and taken out of the App, often with no event."""

import time
from dataclasses import asdict, dataclass

import structlog
from sqlalchemy import ColumnElement, func, select, update
from sqlalchemy.orm import Session

from triagebot.app.engine.context import Context
from triagebot.app.issue.transaction import IssueTransaction, state_of
from triagebot.github import models
from triagebot.github.errors import Gone, Moved, NotFound, NotInstalled, Refused, Unavailable
from triagebot.github.issues import Issues
from triagebot.store.database import insert_once, lock_issue
from triagebot.store.tables import OUT_OF_SIGHT, Issue, IssueState, Run

log = structlog.get_logger()

SURVEY_READS_PER_HOUR = 600  # of an installation's 5,000
_LEAST_READS_PER_SURVEY = 5
_SURVEYS_BETWEEN_READS = 10  # so that a few issues do not use the whole allowance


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


@dataclass(frozen=True)
class IssueLocation:
    """What GitHub says of one issue."""

    place: Place
    state: IssueState | None
    """None after a 404, which an issue gets just after it was opened, and after a transfer out of the App's sight."""
    issue: models.GitHubIssue | None = None

    def record(self, transaction: IssueTransaction) -> None:
        # An issue that the App could not reach is still unread, so the survey reads it once its repository is back.
        transaction.issue.checked_at = 0 if self.state == "uninstalled" else time.time()
        if self.issue:
            transaction.copy_from(self.issue)
        elif self.state:
            transaction.set_state(self.state)


def stored_issue(session: Session, place: Place, number: int, **if_new: object) -> Issue:
    """The row of an issue or a pull request, which is made if there is none. It is not locked."""
    insert_once(session, Issue, number=number, visibility_at=time.time(), **asdict(place), **if_new)
    return session.scalars(select(Issue).filter_by(repository=place.repository, number=number)).one()


def stored_places(session: Session, *conditions: ColumnElement[bool]) -> list[Place]:
    columns = select(Issue.repository, Issue.repository_id, Issue.installation_id, Issue.private)
    return [Place(*row) for row in session.execute(columns.where(*conditions).distinct())]


def update_places(context: Context) -> list[Place]:
    """Asks which repositories the App has now, and brings the issues' rows in line with them."""
    with context.database.read() as session:
        stored = stored_places(session)  # first, or a repository that is added meanwhile would count as taken out
    places = [
        Place(repository.full_name, repository.id, installation.id, repository.private)
        for installation, repository in context.github.repositories()
    ]
    outdated = [place for place in stored if place.among(places) != place]
    with context.database.write() as session:
        _update(session, outdated, places)
        for place in places:
            session.execute(update(Issue).where(_rows_of(place)).values(visibility_at=time.time()))
    return places


def locate(context: Context, place: Place) -> Place | None:
    """Where the repository is now, or None if the App no longer has it."""
    return place.among(update_places(context))


def has_moved(context: Context, place: Place) -> bool:
    return locate(context, place) not in (place, None)


def sight(context: Context, place: Place, number: int) -> IssueLocation:
    """An issue that is not where it was has gone only if its repository is still there."""
    seen = _look(context, place, number)
    if seen.state not in (None, "transferred", "uninstalled"):
        return seen
    now = locate(context, place)
    if now is None:
        return IssueLocation(place, "uninstalled")
    if now != place:
        return _look(context, now, number)
    if seen.state == "uninstalled":
        raise Unavailable("GitHub lists the App's installation, but gives no token for it")
    return seen


def survey(seconds: float, context: Context, _last: float | None) -> None:
    """Updates the places, and reads the issues that have gone longest unread. No list tells of a deleted issue."""
    places = [place for place in update_places(context) if context.settings.watches(place.repository)]
    reads = max(_LEAST_READS_PER_SURVEY, round(SURVEY_READS_PER_HOUR * seconds / 3600))
    has_runs = select(Run.id).where(Run.issue_id == Issue.id).exists()
    unread = (
        select(Issue)
        .where(Issue.repository.in_([place.repository for place in places]), Issue.state != "deleted", has_runs)
        .where(Issue.checked_at < time.time() - _SURVEYS_BETWEEN_READS * seconds)
        .order_by(Issue.checked_at)
    )
    with context.database.read() as session:
        issues = session.scalars(unread.limit(reads)).all()
    for issue in issues:
        seen = _look_twice(context, issue)
        with context.database.write() as session:
            seen.record(IssueTransaction(session, lock_issue(session, issue.id)))


def _look(context: Context, place: Place, number: int) -> IssueLocation:
    try:
        issue = place.api(context).get(number)
    except Gone:
        return IssueLocation(place, "deleted")
    except Moved:
        return IssueLocation(place, "transferred")
    except NotInstalled:
        return IssueLocation(place, "uninstalled")
    except NotFound:
        return IssueLocation(place, None)
    return IssueLocation(place, state_of(issue), issue)


def _look_twice(context: Context, issue: Issue) -> IssueLocation:
    """A second 404 means that the issue was transferred out of sight. If not, a later survey finds it again."""
    place = Place.of(issue)
    try:
        seen = _look(context, place, issue.number)
        if seen.state is None:
            seen = _look(context, place, issue.number)
    except Refused as refusal:
        log.warning("issue_unreadable", issue=issue.url, error=str(refusal))
        return IssueLocation(place, None)
    return seen if seen.state else IssueLocation(place, "transferred")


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
    log.info("repository_changed", before=asdict(old), after=asdict(new))


def _take_out(session: Session, place: Place) -> None:
    """Its issues count as private from now on, since the App would not learn that they had become so."""
    session.execute(update(Issue).where(_rows_of(place), ~Issue.private).values(private=True))
    in_sight = _rows_of(place) & Issue.state.not_in(OUT_OF_SIGHT)
    busy = select(Issue.id).join(Run).where(in_sight, Run.state == "running").distinct().order_by(Issue.id)
    for id in session.scalars(busy).all():
        IssueLocation(place, "uninstalled").record(IssueTransaction(session, lock_issue(session, id)))
    session.execute(update(Issue).where(in_sight).values(state="uninstalled", checked_at=0))


def _rows_of(place: Place) -> ColumnElement[bool]:
    if place.repository_id is None:
        return Issue.repository == place.repository
    return Issue.repository_id == place.repository_id
