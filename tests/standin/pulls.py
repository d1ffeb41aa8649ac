"""The stand-in's pull requests, and the wheels that CI builds for commits."""

import base64
import hashlib
import time
from dataclasses import dataclass
from pathlib import Path

from tests.standin.description import make
from tests.standin.issues import iso, user
from tests.standin.server import Reply, error

ARTIFACT = "macos-py3-arm64"
MOST_LISTED_RUNS = 1000
LARGEST_CONTENT = 2**20


@dataclass
class CiRun:
    id: int
    commit: str
    artifact: bytes | Path | None
    status: str = "completed"
    expired: bool = False
    workflow: str = "mac-mps.yml"
    event: str = "push"
    name: str = ARTIFACT
    created_at: float = 0
    digest: str | None = None
    """In place of the artifact's true one."""


class Pulls:
    """It comes before Actions and Issues among the stand-in's bases, and hands them what is theirs."""

    def __init__(self):
        self.pulls, self.ci_runs = {}, []
        self.artifact_downloads = []
        """The commit of each CI artifact that was fetched."""
        self.ci_readers = None
        """The tokens that may read CI's runs and artifacts. None admits every valid one."""
        self.may_read_pulls = True

    # What people and CI do

    def open_pull(self, body, *, head=None, base="main", merge_base=None, files=None, author="contributor", age=0):
        """`head` is a new commit unless given. `merge_base` is the top of main unless given."""
        number = self.open_issue(f"A fix\n{body}", author=author, age=age, announce=False)
        issue = self.issues[number]
        issue["html_url"] = issue["html_url"].replace("/issues/", "/pull/")
        issue["pull_request"] = dict.fromkeys(("url", "html_url", "diff_url", "patch_url"), issue["html_url"])
        parent = merge_base or self.main[-1]
        if base != "main":
            parent = self.branches.setdefault(base, parent)
        self.pulls[number] = {"base": base, "head": self.commit_on(parent, files=files, sha=head)}
        return number

    def head_of(self, number):
        return self.pulls[number]["head"]

    def push_to_pull(self, number, sha=None, *, files=None):
        with self.lock:
            self.pulls[number]["head"] = self.commit_on(self.head_of(number), files=files, sha=sha)
            self._touch(number)
        self.emit("pull_request", "synchronize", number=number, pull_request=self._described_pull(number))
        return self.head_of(number)

    def ci_run(self, commit, artifact=None, *, age=0, **details):
        """Set the run's `artifact` and `status` later, to let it finish."""
        self.ci_runs.append(run := CiRun(next(self.ids), commit, artifact, created_at=time.time() - age, **details))
        return run

    # The API

    def pulls_get(self, call, owner, repo, pull_number):
        if not self.may_read_pulls:
            raise error(403, "Resource not accessible by integration")
        if int(pull_number) not in self.pulls:
            raise error(404, "Not Found")
        return self._described_pull(int(pull_number))

    def actions_list_workflow_runs_for_repo(self, call, owner, repo):
        self._require_reader(call)
        runs = [run for run in reversed(self.ci_runs) if run.commit == call.query["head_sha"]]
        return self.paged(call, [*map(_described_run, runs[:MOST_LISTED_RUNS])], "workflow_runs")

    def actions_list_workflow_runs(self, call, owner, repo, workflow_id):
        if "head_sha" not in call.query:
            return super().actions_list_workflow_runs(call, owner, repo, workflow_id)
        self._require_reader(call)
        if workflow_id not in {"mac-mps.yml", "trunk.yml", *(run.workflow.partition("@")[0] for run in self.ci_runs)}:
            raise error(404, "Not Found")
        runs = [run for run in reversed(self.ci_runs) if run.commit == call.query["head_sha"]]
        runs = [run for run in runs if run.workflow.partition("@")[0] == workflow_id]
        return self.paged(call, [*map(_described_run, runs[:MOST_LISTED_RUNS])], "workflow_runs")

    def actions_list_workflow_run_artifacts(self, call, owner, repo, run_id):
        if (run := self._ci_run(run_id)) is None:
            return super().actions_list_workflow_run_artifacts(call, owner, repo, run_id)
        self._require_reader(call)
        is_listed = run.artifact is not None and call.query.get("name", run.name) == run.name
        return self.paged(call, [_described_artifact(run)] if is_listed else [], "artifacts")

    def actions_download_artifact(self, call, owner, repo, artifact_id, archive_format):
        if (run := self._ci_run(artifact_id)) is None:
            return super().actions_download_artifact(call, owner, repo, artifact_id, archive_format)
        self._require_reader(call)
        if run.expired:
            raise error(410, "Artifact has expired")
        return Reply(302, None, {"Location": f"{self._blobs.url}/{artifact_id}"})

    def repos_get_content(self, call, owner, repo, path):
        if "ref" not in call.query:
            return super().repos_get_content(call, owner, repo, path)
        if (text := self.files_at(call.query["ref"]).get(path)) is None:
            raise error(404, "Not Found")
        if len(text) > LARGEST_CONTENT:
            return make("content-file", path=path, sha=_blob_id(text), encoding="none", content="")
        return make("content-file", path=path, sha=_blob_id(text), encoding="base64", content=_encoded(text))

    def git_get_blob(self, call, owner, repo, file_sha):
        texts = {_blob_id(text): text for files in self.changes.values() for text in files.values()}
        return make("blob", sha=file_sha, encoding="base64", content=_encoded(texts[file_sha]))

    @property
    def raw_url(self):
        """Serves each commit's files as raw.githubusercontent.com does, for TRIAGEBOT_TORCH_SOURCE_URL."""
        return f"{self._blobs.url}/raw"

    def _blob(self, call):
        if call.path.startswith("/raw/"):
            commit, path = call.path.removeprefix("/raw/").split("/", 1)
            text = self.files_at(commit).get(path)
            return Reply(404) if text is None else Reply(200, text.encode())
        if (run := self._ci_run(call.path[1:])) is None:
            return super()._blob(call)
        if "authorization" in call.headers:
            self.violations.append("a token was sent to the artifact's host")
        self.artifact_downloads.append(run.commit)
        return Reply(200, _content(run))

    def _ci_run(self, id):
        return next((run for run in self.ci_runs if run.id == int(id)), None)

    def _require_reader(self, call):
        if self.ci_readers is not None and call.credential not in self.ci_readers:
            raise error(403, "Resource not accessible by integration")

    def _described_pull(self, number):
        issue, pull, filler = self.issues[number], self.pulls[number], make("pull-request")
        repository = self.repository(self.name) | {"default_branch": "main"}
        is_stacked = pull["base"].startswith("gh/")
        head_ref = pull["base"].removesuffix("base") + "head" if is_stacked else "a-fix"
        base_sha = self.branches.get(pull["base"], self.main[-1])
        return filler | {
            **{key: issue[key] for key in ("number", "title", "body", "state", "locked", "html_url", "updated_at")},
            "user": user(issue["user"]["login"]),
            "labels": issue["labels"],
            "head": filler["head"] | {"ref": head_ref, "sha": pull["head"], "repo": repository},
            "base": filler["base"] | {"ref": pull["base"], "sha": base_sha, "repo": repository},
        }


def _described_run(run):
    path = f".github/workflows/{run.workflow}"
    state = {"status": run.status, "created_at": iso(run.created_at)}
    return make("workflow-run", id=run.id, head_sha=run.commit, path=path, event=run.event, **state)


def _described_artifact(run):
    content = _content(run)
    digest = run.digest or f"sha256:{hashlib.sha256(content).hexdigest()}"
    return make("artifact", id=run.id, name=run.name, expired=run.expired, digest=digest, size_in_bytes=len(content))


def _content(run):
    return run.artifact.read_bytes() if isinstance(run.artifact, Path) else run.artifact


def _blob_id(text):
    return hashlib.sha1(text.encode()).hexdigest()


def _encoded(text):
    return base64.encodebytes(text.encode()).decode()
