"""What one repository's workflows have built for a commit."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

from triagebot.github.connection import Connection
from triagebot.github.models import Artifact, WorkflowRun


class Artifacts:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}/actions"

    def runs_of(self, commit: str) -> list[WorkflowRun]:
        """Those of every workflow, newest first."""
        listed = self._connection.items(f"{self._path}/runs", "workflow_runs", head_sha=commit)
        return [WorkflowRun.model_validate(run) for run in listed]

    def named(self, run_id: int, name: str) -> Artifact | None:
        """A run that was repeated can have several. The newest is taken."""
        listed = self._connection.items(f"{self._path}/runs/{run_id}/artifacts", "artifacts", name=name)
        found = [artifact for artifact in map(Artifact.model_validate, listed) if artifact.name == name]
        return max(found, key=lambda artifact: artifact.id, default=None)

    def address(self, artifact_id: int) -> str:
        """Of its zip file. It needs a token, even in a public repository."""
        return self._connection.url + self._zip_path(artifact_id)

    def stream(self, artifact_id: int) -> AbstractContextManager[Iterator[bytes]]:
        """Its zip file, in chunks. Raises Gone on entry once it has expired."""
        return self._connection.stream(self._zip_path(artifact_id))

    def _zip_path(self, artifact_id: int) -> str:
        return f"{self._path}/artifacts/{artifact_id}/zip"
