"""What every step works with."""

from dataclasses import dataclass, field

from repro_runner.records.base import DEFAULT_DEVICE, Device
from triagebot.app.engine.metrics import Metrics
from triagebot.github.app import GitHubApp
from triagebot.github.artifacts import Artifacts
from triagebot.github.issues import Issues
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Issue


@dataclass(frozen=True)
class Context:
    settings: Settings
    database: Database
    github: GitHubApp
    metrics: Metrics
    device: Device = DEFAULT_DEVICE
    builds: list[str] = field(default_factory=list)
    """The operator's `--build` values."""

    def issues_of(self, issue: Issue) -> Issues:
        return self.github.issues(issue.repository, issue.installation_id)

    def ci_artifacts(self, repository: str, installation_id: int) -> Artifacts:
        """They are read with the operator's token if there is one, and otherwise as the installation."""
        token = self.settings.ci_token
        return self.github.artifacts(repository, installation_id, token.get_secret_value() if token else None)
