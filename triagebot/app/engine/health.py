"""Whether this instance can do its work: GitHub knows it and answers it, and the database takes writes."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import structlog
from sqlalchemy import func, select, update
from sqlalchemy.exc import SQLAlchemyError

from triagebot.app.engine.reconciler import HOUR
from triagebot.app.engine.recurring import REVISIT
from triagebot.github.app import GitHubApp
from triagebot.github.errors import GitHubError, NotFound, Refused
from triagebot.github.models import Installation, Repository
from triagebot.settings import Settings
from triagebot.store.database import Database, insert_once
from triagebot.store.tables import RecurringTask

log = structlog.get_logger()

CHECK_SECONDS = 300  # each check takes a request from every installation's hourly 5,000
SOONEST_SECONDS = 3  # between two checks while calls fail; it doubles up to a minute
OUTAGE_SECONDS = 300  # GitHub's server errors mostly pass within this, and work is retried meanwhile
WRITE_SECONDS = 5  # a write takes milliseconds, and GitHub gives a webhook 10 s in all
STALLED_ROUNDS = 30  # an hour, by default
FRESH_SECONDS = 1  # anyone may ask for /healthz, so its writes are rationed

Status = Literal[
    "starting",
    "stopped",
    "stalled",
    "database_unavailable",
    "github_rejects_app",
    "github_refuses",
    "github_unavailable",
]

REMEDIES: dict[Status, str] = {
    "starting": "Wait a moment.",
    "stopped": "Restart the App, and report the error in its log.",
    "stalled": "Look for step_failed in the log. Meanwhile the dashboard hides what may have become private.",
    "database_unavailable": "Check that its disk has room, that it is not read-only, and that nothing holds it locked.",
    "github_rejects_app": (
        "Check TRIAGEBOT_APP_ID and TRIAGEBOT_PRIVATE_KEY_FILE against the App's page on GitHub. Check also "
        "TRIAGEBOT_GITHUB_API_URL and this machine's clock."
    ),
    "github_refuses": (
        "Check on GitHub that the App's permissions are approved, and that no IP allow list shuts this machine out."
    ),
    "github_unavailable": "Check this machine's network, TRIAGEBOT_GITHUB_API_URL and GitHub's status page.",
}


@dataclass(frozen=True)
class Fault:
    """Anyone may read it, so it names no repository."""

    text: str
    remedy: str
    status: Status | None = None
    """What /healthz answers. None for a gap in the set-up that leaves the App itself well."""

    @classmethod
    def of(cls, status: Status, text: str) -> "Fault":
        return cls(text, REMEDIES[status], status)


@dataclass(frozen=True)
class Condition:
    """What the dashboard is told of the App that serves it."""

    faults: tuple[Fault, ...] = ()
    is_installed: bool | None = None
    """On any repository that it serves. None while GitHub has not said."""
    install_url: str | None = None
    shadow: bool = False


class GitHubCheck:
    """Asks GitHub who the App is and where it is installed: at the start, at intervals, and soon after a call fails."""

    def __init__(self, github: GitHubApp, settings: Settings, runner_github: GitHubApp | None = None) -> None:
        self.faults: tuple[Fault, ...] = (Fault.of("starting", "The App has not heard from GitHub yet"),)
        self.is_installed: bool | None = None
        self.install_url: str | None = None
        self._github, self._settings, self._runner_github = github, settings, runner_github or github
        self._failing_since: float | None = None
        self._repositories: list[str] | None = None
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._repeat, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def check(self) -> None:
        try:
            faults = tuple(self._gaps())
            self._failing_since = None
        except (GitHubError, ValueError) as error:  # the second is for a reply of another form
            self._failing_since = self._failing_since or time.time()
            faults = self._faults_after(error, time.time() - self._failing_since)
        for fault in set(faults) - set(self.faults):
            log.error("unhealthy", problem=fault.text, remedy=fault.remedy)
        self.faults = faults

    def _repeat(self) -> None:
        pause = SOONEST_SECONDS
        while not self._stopping.is_set():
            self.check()
            checked_at = time.time()
            self._stopping.wait(pause)
            pause = min(2 * pause, 60) if self._is_in_doubt() else SOONEST_SECONDS
            while not self._is_in_doubt() and time.time() < checked_at + CHECK_SECONDS:
                if self._stopping.wait(1):
                    return

    def _is_in_doubt(self) -> bool:
        contacts = (self._github.contact, self._runner_github.contact)
        last_call_failed = any((one.refused_at or 0) > (one.succeeded_at or 0) for one in contacts)
        return bool(last_call_failed or self._failing_since or self.faults or not self.is_installed)

    def _gaps(self) -> Iterator[Fault]:
        settings = self._settings
        installations = _granted(self._github)
        runners = (settings.runner_repository or "").lower()
        served = {
            repository.full_name: installation
            for installation, repositories in installations
            for repository in repositories
            if settings.watches(repository.full_name) and repository.full_name.lower() != runners
        }
        self._note_installed(sorted(served))
        # A reply that lists no permissions says nothing about them.
        read_only = [one for one in served.values() if one.permissions and one.permissions.get("issues") != "write"]
        if read_only:
            status: Status | None = "github_refuses" if len(read_only) == len(served) else None
            remedy = "Give the App write access to issues, and have the repository's owner approve that."
            yield Fault("An installation of the App may not write issues", remedy, status)
        if runners:
            yield from self._runner_gaps(runners, installations)

    def _runner_gaps(
        self, repository: str, installations: list[tuple[Installation, list[Repository]]]
    ) -> Iterator[Fault]:
        if self._runner_github is not self._github:
            try:
                installations = _granted(self._runner_github)
            except GitHubError as error:
                if not _rejects_identity(error):
                    raise
                remedy = "Check TRIAGEBOT_RUNNER_APP_ID and TRIAGEBOT_RUNNER_PRIVATE_KEY_FILE against its page."
                yield Fault(f"GitHub does not accept the runners' App ({error})", remedy, "github_rejects_app")
                return
        if not any(one.full_name.lower() == repository for _, granted in installations for one in granted):
            remedy = "Install it there, or correct TRIAGEBOT_RUNNER_REPOSITORY."
            yield Fault("The App that starts jobs is not installed on the runner repository", remedy)

    def _note_installed(self, repositories: list[str]) -> None:
        if repositories == self._repositories:
            return
        name = None
        with suppress(Refused):  # listing the installations has proved the identity already
            identity = self._github.identity()
            name = identity.slug
            if identity.html_url.startswith(("https://", "http://")):
                self.install_url = f"{identity.html_url}/installations/new"
        self._repositories, self.is_installed = repositories, bool(repositories)
        if repositories:
            log.info("installed", app=name, repositories=repositories)
        else:
            log.warning("not_installed", app=name, install_at=self.install_url)

    def _faults_after(self, error: Exception, failing_seconds: float) -> tuple[Fault, ...]:
        if _rejects_identity(error):
            return (Fault.of("github_rejects_app", f"GitHub does not accept the App's id and key ({error})"),)
        if isinstance(error, Refused):
            return (Fault.of("github_refuses", f"GitHub refuses the App's calls ({error})"),)
        has_ever_worked = self._repositories is not None or self._github.contact.succeeded_at is not None
        if has_ever_worked and failing_seconds < OUTAGE_SECONDS:
            return tuple(fault for fault in self.faults if fault.status != "starting")
        reason = str(error) if isinstance(error, GitHubError) else "its reply is not of the usual form"
        return (Fault.of("github_unavailable", f"GitHub cannot be used ({reason})"),)


def _granted(github: GitHubApp) -> list[tuple[Installation, list[Repository]]]:
    return [(installation, github.repositories(installation)) for installation in github.installations()]


def stall(database: Database, settings: Settings) -> Fault | None:
    """Returns a fault if the round that lists the repositories and revisits the issues has long been failing."""
    last_round = select(func.coalesce(RecurringTask.cursor, RecurringTask.created_at)).filter_by(name=REVISIT)
    with database.read() as session:
        completed_at = session.scalar(last_round)
    if completed_at and time.time() - completed_at > max(HOUR, STALLED_ROUNDS * settings.repair_seconds):
        return Fault.of("stalled", "The App has not been able to list all its repositories for over an hour")
    return None


def _rejects_identity(error: Exception) -> bool:
    """GitHub answers 404 to an id that it does not know, and 401 to one that the key does not belong to."""
    return isinstance(error, NotFound) or str(error).startswith("GitHub answered 401")


class DatabaseCheck:
    """Writes a row, since a database that is full, locked or read-only still answers reads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._writer = ThreadPoolExecutor(1)
        self._turn = threading.Lock()
        self._attempt: Future[None] | None = None
        self._began = 0.0

    def fault(self) -> Fault | None:
        """Callers share one write, so a locked database holds up none of them for longer than WRITE_SECONDS."""
        with self._turn:
            if self._attempt is None or (self._attempt.done() and time.monotonic() > self._began + FRESH_SECONDS):
                self._attempt, self._began = self._writer.submit(self._write), time.monotonic()
            attempt, deadline = self._attempt, self._began + WRITE_SECONDS
        try:
            attempt.result(max(0, deadline - time.monotonic()))
        except (SQLAlchemyError, TimeoutError):
            return Fault.of("database_unavailable", "The database takes no writes")
        return None

    def _write(self) -> None:
        with self._database.write() as session:
            # The recurring task of this name has no definition, so nothing else touches its row.
            stamp = update(RecurringTask).filter_by(name="health").values(cursor=time.time())
            if session.connection().execute(stamp).rowcount == 0:
                insert_once(session, RecurringTask, name="health")
