"""Runs jobs through a workflow in a private repository, on its self-hosted Macs."""

import base64
import gzip
import io
import json
import time
import zipfile
import zlib
from collections.abc import Callable
from typing import TypeVar

from repro_runner.records.base import MAX_RESULT_BYTES
from repro_runner.records.job import Job
from triagebot.app.executors.base import JobTooLong, Progress, read_output
from triagebot.app.executors.relay import WheelRelay
from triagebot.github.actions import MAX_INPUT_CHARACTERS, Workflow
from triagebot.github.app import GitHubApp
from triagebot.github.errors import Gone, NotFound, NotInstalled, Refused
from triagebot.settings import Settings
from triagebot.store.tables import Execution

Answer = TypeVar("Answer")

_MAX_ARTIFACT_BYTES = 4 * MAX_RESULT_BYTES
_CLOCK_SKEW_SECONDS = 600


class ActionsExecutor:
    host: str | None = None

    def __init__(self, settings: Settings, github: GitHubApp, repository: str, relay: WheelRelay) -> None:
        self._settings, self._github, self._repository, self._relay = settings, github, repository, relay
        self.check_seconds, self.grace_seconds = settings.check_seconds, settings.dispatch_grace_seconds
        self._installation_id: int | None = None

    def has_room(self, under_way: int) -> bool:
        # The rest wait here, where a person's command can still pass them.
        return under_way < self._settings.runner_slots

    def start(self, execution: Execution, about_to: Callable[[], None]) -> str | None:
        job = self._relay.with_links(execution.job)
        inputs = _inputs(execution, job)
        try:
            repository = self._ask(Workflow.repository)
            if not repository.private:
                raise Refused("it is public, so any pull request could take over its runners")
            about_to()
            id = self._ask(lambda workflow: workflow.dispatch(repository.default_branch, inputs))
        except Refused as refusal:
            raise Refused(
                f"cannot start {self._settings.runner_workflow} in the runner repository: {refusal}"
            ) from None
        return str(id) if id else None

    def find(self, execution: Execution) -> str | None:
        since = execution.created_at - _CLOCK_SKEW_SECONDS
        run = self._ask(lambda workflow: workflow.find_run(execution.job_id, since))
        return str(run.id) if run else None

    def check(self, execution: Execution) -> Progress:
        try:
            run = self._ask(lambda workflow: workflow.run(int(execution.handle or 0)))
        except NotFound:
            if time.time() - (execution.started_at or 0) < self.grace_seconds:
                return Progress("waiting")
            raise NotFound("the workflow run was deleted") from None
        if run.status != "completed":
            return Progress("running" if run.status == "in_progress" else "waiting")
        return self._collect(execution, run.id, f"the workflow ended ({run.conclusion}) without a result")

    def stop(self, execution: Execution) -> None:
        if handle := execution.handle:
            self._ask(lambda workflow: workflow.cancel(int(handle)))  # the workflow uploads its folder even then

    def discard(self, execution: Execution) -> None:
        if execution.state != "done":
            self.stop(execution)

    def close(self) -> None:
        """Dispatched jobs go on without the App."""

    def _collect(self, execution: Execution, run_id: int, otherwise: str) -> Progress:
        try:
            data = self._ask(lambda workflow: workflow.artifact(run_id, "result", _MAX_ARTIFACT_BYTES))
            if data is None:
                return Progress("ended", error=otherwise)
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                return read_output(execution.job, archive.namelist(), archive.open, otherwise)
        except Gone:
            return Progress("ended", error="the result's artifact expired before it was collected")
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            return Progress("ended", error="the result's artifact is not a readable zip file")

    def _ask(self, request: Callable[[Workflow], Answer]) -> Answer:
        """Looks the installation up again if it has gone, since the App may have been installed anew."""
        try:
            return request(self._workflow())
        except NotInstalled:
            self._installation_id = None
            return request(self._workflow())

    def _workflow(self) -> Workflow:
        self._installation_id = self._installation_id or self._github.installation(self._repository).id
        return self._github.workflow(self._repository, self._installation_id, self._settings.runner_workflow)


def _inputs(execution: Execution, job: Job) -> dict[str, str]:
    inputs = {
        "job_id": execution.job_id,
        "job": base64.b64encode(gzip.compress(job.model_dump_json().encode())).decode(),
        "runner": json.dumps(execution.runner.split(",")),
    }
    if len(json.dumps(inputs)) > MAX_INPUT_CHARACTERS:
        raise JobTooLong("the code is too long to be sent to a runner")
    return inputs
