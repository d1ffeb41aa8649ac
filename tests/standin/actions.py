"""The stand-in's Actions: dispatched runs wait until a runner, which is a function, takes them one at a time."""

import base64
import gzip
import hashlib
import io
import json
import threading
import time
import traceback
import zipfile
from dataclasses import dataclass

from repro_runner.records.job import Job
from tests.standin.description import make
from tests.standin.server import ENTERPRISE_PATH, Reply, Server, error

RUNNERS = "pytorch/mps-runners"


@dataclass
class WorkflowRun:
    id: int
    inputs: dict
    listed_at: float
    status: str = "queued"
    conclusion: str | None = None
    artifact: bytes | None = None
    expired: bool = False
    so_far: dict | None = None
    """The files that it uploads if it is cancelled."""

    @property
    def job(self):
        return Job.model_validate_json(gzip.decompress(base64.b64decode(self.inputs["job"])))

    @property
    def labels(self):
        return json.loads(self.inputs["runner"])


def _zipped(files):
    with io.BytesIO() as data:
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in (files or {}).items():
                archive.writestr(name, content)
        return data.getvalue() if files else None


class Actions:
    def __init__(self):
        self.runs = []
        self.runner = None
        """Takes a WorkflowRun, and returns its artifact as {name: bytes}, or None to leave it in the queue."""
        self.runners_are_private = self.tells_run_id = True
        self.listing_lag = 0
        self._closing = threading.Event()
        self._blobs = Server(self._blob)  # another origin, as on GitHub
        self._thread = threading.Thread(target=self._keep_taking_runs, daemon=True)

    def close(self):
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join()
        self._blobs.close()

    def take_runs(self):
        """Offers each queued run to the runner. Returns whether any has ended."""
        has_ended = False
        for run in [run for run in self.runs if run.status == "queued" and self.runner]:
            try:
                files = self.runner(run)
            except Exception:
                self.violations.append(traceback.format_exc())
                files = {}
            if files is not None and run.status != "completed":
                self.complete(run, files, "failure" if "error.txt" in files or not files else "success")
                has_ended = True
        return has_ended

    def take_runs_in_the_background(self):
        if not self._thread.is_alive():
            self._thread.start()

    def complete(self, run, files, conclusion="success"):
        run.artifact, run.status, run.conclusion = _zipped(files), "completed", conclusion
        self.emit("workflow_run", "completed", RUNNERS, workflow_run=self._described(run))

    def actions_create_workflow_dispatch(self, call, owner, repo, workflow_id):
        if (f"{owner}/{repo}", workflow_id) != (RUNNERS, "repro.yml"):
            raise error(404, "Not Found")
        if call.path.startswith(ENTERPRISE_PATH) and "return_run_details" in call.body:
            raise error(422, 'Invalid request.\n\n"return_run_details" is not a permitted key.')
        inputs = call.body["inputs"]
        assert call.body["ref"] == "trunk" and len(json.dumps(inputs)) <= 65535
        assert set(inputs) == {"job_id", "job", "runner"}
        self.runs.append(run := WorkflowRun(next(self.ids), inputs, time.time() + self.listing_lag))
        if self.tells_run_id and call.body.get("return_run_details"):
            return make("workflow-dispatch-response", workflow_run_id=run.id)
        return Reply(204)

    def actions_list_workflow_runs(self, call, owner, repo, workflow_id):
        listed = [self._described(run) for run in reversed(self.runs) if run.listed_at <= time.time()]
        return self.paged(call, listed, "workflow_runs")

    def actions_get_workflow_run(self, call, owner, repo, run_id):
        return self._described(self._run(run_id))

    def actions_cancel_workflow_run(self, call, owner, repo, run_id):
        if (run := self._run(run_id)).status == "completed":
            raise error(409, "Cannot cancel a workflow run that is completed.")
        run.artifact, run.status, run.conclusion = _zipped(run.so_far), "completed", "cancelled"
        return Reply(202, {})

    def actions_list_workflow_run_artifacts(self, call, owner, repo, run_id):
        run = self._run(run_id)
        digest = f"sha256:{hashlib.sha256(run.artifact or b'').hexdigest()}"
        artifact = make("artifact", id=run.id, name="result", expired=run.expired, digest=digest)
        return self.paged(call, [artifact] if run.artifact else [], "artifacts")

    def actions_download_artifact(self, call, owner, repo, artifact_id, archive_format):
        if self._run(artifact_id).expired:
            raise error(410, "Artifact has expired")
        return Reply(302, None, {"Location": f"{self._blobs.url}/{artifact_id}"})

    def _blob(self, call):
        if "authorization" in call.headers:
            self.violations.append("the App's token was sent to the artifact's host")
        return Reply(200, self._run(call.path[1:]).artifact)

    def _run(self, id):
        if found := [run for run in self.runs if run.id == int(id)]:
            return found[0]
        raise error(404, "Not Found")

    def _described(self, run):
        title = run.inputs["job_id"]
        return make("workflow-run", id=run.id, display_title=title, status=run.status, conclusion=run.conclusion)

    def _keep_taking_runs(self):
        while not self._closing.wait(0.02):
            self.take_runs()
