"""A person's access to one repository's pull requests and CI wheels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from repro_runner.errors import BuildUnavailable
from repro_runner.runner import RunnerOptions
from triagebot.github.artifacts import Artifacts
from triagebot.github.errors import GitHubError, Gone
from triagebot.github.pulls import Pulls
from triagebot.github.tokens import personal_connection
from triagebot.pulls.finding import CiWheel
from triagebot.settings import Settings


@dataclass(frozen=True)
class CiAccess:
    """Access with a token that stays in this process. The runner asks here for the bytes of a wheel that it lacks."""

    settings: Settings
    pulls: Pulls
    artifacts: Artifacts
    _artifact_ids: dict[str, int] = field(default_factory=dict)

    def link(self, wheel: CiWheel) -> str:
        address = self.artifacts.address(wheel.artifact_id)
        self._artifact_ids[address] = wheel.artifact_id
        return address

    def serving(self, runner: RunnerOptions) -> RunnerOptions:
        """Make the options download the wheels that have our links."""
        return replace(runner, download=self._download)

    def _download(self, link: str) -> Iterator[bytes]:
        try:
            with self.artifacts.stream(self._artifact_ids[link]) as chunks:
                yield from chunks
        except Gone:
            raise BuildUnavailable("its artifact has expired") from None
        except GitHubError as error:
            if error.status in (401, 403, 404):
                needs = "a token that may read the repository's Actions, in GITHUB_TOKEN or TRIAGEBOT_CI_TOKEN"
                raise BuildUnavailable(f"its artifact can be downloaded only with {needs}") from None
            raise BuildUnavailable(f"its artifact could not be downloaded: {error}") from None


@contextmanager
def ci_access(repository: str) -> Iterator[CiAccess]:
    settings = Settings.load()
    ci_token = settings.ci_token.get_secret_value() if settings.ci_token else None
    with personal_connection() as connection, personal_connection(ci_token) as ci_connection:
        yield CiAccess(settings, Pulls(connection, repository), Artifacts(ci_connection, repository))
