"""What one repository's workflows have built for a commit."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from urllib.parse import quote

from triagebot.github.connection import Connection
from triagebot.github.errors import NotFound
from triagebot.github.models import Artifact, WorkflowRun


class Artifacts:
    def __init__(self, connection: Connection, repository: str) -> None:
        self._connection, self._path = connection, f"/repos/{repository}/actions"

    def runs_of(self, commit: str) -> list[WorkflowRun]:
        """Those of every workflow, newest first."""
        listed = self._connection.items(f"{self._path}/runs", "workflow_runs", head_sha=commit)
        return [WorkflowRun.model_validate(run) for run in listed]

    def runs_in(self, workflows: Sequence[str], commit: str) -> list[WorkflowRun]:
        """Returns the commit's runs of these workflow files, newest first. One that does not exist has none.

        Each workflow is asked, because a listing ends at 1,000 runs and many workflows carry the tip of main.
        """
        runs: list[WorkflowRun] = []
        missing = []
        for workflow in workflows:
            path = f"{self._path}/workflows/{quote(workflow, safe='')}/runs"
            try:
                runs += map(WorkflowRun.model_validate, self._connection.items(path, "workflow_runs", head_sha=commit))
            except NotFound as error:
                missing.append(error)
        if missing and len(missing) == len(workflows):  # which is also how GitHub refuses access
            raise missing[0]
        return sorted(runs, key=lambda run: (run.created_at, run.id), reverse=True)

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
