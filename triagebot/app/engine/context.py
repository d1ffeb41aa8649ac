"""What every step works with."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from repro_runner.records.base import DEFAULT_DEVICE, Device
from triagebot.app.engine.metrics import Metrics
from triagebot.github.app import GitHubApp
from triagebot.github.artifacts import Artifacts
from triagebot.github.issues import Issues
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Issue

_LONGEST_GIVING_WAY_SECONDS = 1  # so that a stream of commands cannot stop all other work


class RightOfWay:
    """Lets a person's command pass the work that nobody waits for, since Python runs one thread at a time."""

    def __init__(self) -> None:
        self._holders = 0
        self._changed = threading.Condition()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._changed:
            self._holders += 1
        try:
            yield
        finally:
            with self._changed:
                self._holders -= 1
                self._changed.notify_all()

    def give_way(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._holders == 0, _LONGEST_GIVING_WAY_SECONDS)


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    github: GitHubApp
    metrics: Metrics
    device: Device = DEFAULT_DEVICE
    builds: list[str] = field(default_factory=list)
    """The operator's `--build` values."""
    right_of_way: RightOfWay = field(default_factory=RightOfWay)

    def issues_of(self, issue: Issue) -> Issues:
        return self.github.issues(issue.repository, issue.installation_id)

    def ci_artifacts(self, repository: str, installation_id: int) -> Artifacts:
        """They are read with the operator's token if there is one, and otherwise as the installation."""
        token = self.settings.ci_token
        return self.github.artifacts(repository, installation_id, token.get_secret_value() if token else None)
