"""One workflow of GitHub Actions: its runs and their artifacts."""

import hashlib

from triagebot.github.artifacts import Artifacts
from triagebot.github.connection import Connection, iso
from triagebot.github.errors import Gone, NotInstalled, Refused, Unavailable
from triagebot.github.models import Repository, WorkflowRun

MAX_INPUT_CHARACTERS = 65_535
_ENTERPRISE_SERVER_PATH = "/api/v3"


class Workflow:
    def __init__(self, connection: Connection, repository: str, file: str) -> None:
        self._connection, self._repository = connection, f"/repos/{repository}"
        self._artifacts = Artifacts(connection, repository)
        self._actions = f"{self._repository}/actions"
        self._path = f"{self._actions}/workflows/{file}"

    def repository(self) -> Repository:
        return Repository.model_validate(self._connection.send("GET", self._repository))

    def dispatch(self, ref: str, inputs: dict[str, str]) -> int | None:
        """The new run's id, or None from Enterprise Server, which up to 3.20 refuses a request that asks for it."""
        body: dict[str, object] = {"ref": ref, "inputs": inputs}
        if not self._connection.url.endswith(_ENTERPRISE_SERVER_PATH):
            body["return_run_details"] = True
        details = self._connection.send("POST", f"{self._path}/dispatches", body)
        return int(details["workflow_run_id"]) if details else None

    def find_run(self, title: str, since: float) -> WorkflowRun | None:
        runs = self._connection.items(f"{self._path}/runs", "workflow_runs", created=f">={iso(since)}")
        return next((run for run in map(WorkflowRun.model_validate, runs) if run.display_title == title), None)

    def run(self, id: int) -> WorkflowRun:
        return WorkflowRun.model_validate(self._connection.send("GET", f"{self._actions}/runs/{id}"))

    def cancel(self, id: int) -> None:
        try:
            self._connection.send("POST", f"{self._actions}/runs/{id}/cancel")
        except NotInstalled:
            raise
        except Refused:
            pass  # 409 once it has ended

    def artifact(self, run_id: int, name: str, max_bytes: int) -> bytes | None:
        """The zip file, or None if the run left none. Raises Gone once it has expired."""
        artifact = self._artifacts.named(run_id, name)
        if artifact is None:
            return None
        if artifact.expired:
            raise Gone("the artifact has expired")
        path = f"{self._actions}/artifacts/{artifact.id}/zip"
        data = self._connection.download(path, max_bytes=max_bytes)
        if artifact.digest and artifact.digest != f"sha256:{hashlib.sha256(data).hexdigest()}":
            raise Unavailable("the downloaded artifact does not match its digest")
        return data
