"""Pull requests whose artifacts say how their build behaves, and a Mac that fetches them and believes it."""

import hashlib
import json
import tempfile
import time
import zipfile
from dataclasses import replace

from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import CaseResult
from tests.app.material import Mac
from tests.standin.issues import iso
from tests.standin.wheels import zipped

MINUTE = 60
LEAKY = {"first": "shows", "further": "shows"}
FIXED = {"first": "clear", "further": "clear"}
HALF_FIXED = {"first": "clear", "further": "shows"}
WRONG_VALUES = {"first": "other_failure", "further": "other_failure"}


def artifact(commit, behaviour):
    return zipped({"behaviour.json": json.dumps({"commit": commit, **behaviour})})


def built(github, commit, content, *, age=MINUTE, **details):
    """A CI run that began before any command of the test."""
    return github.ci_run(commit, content, age=age, **details)


def open_pull(github, body, head=FIXED, on_main=LEAKY, *, pack=artifact, **options):
    """Returns its number. Main gets a new top commit, and each commit a wheel unless its behaviour is None."""
    merge_base = github.push("Something else")
    number = github.open_pull(body, merge_base=merge_base, **options)
    for commit, behaviour in ((merge_base, on_main), (github.head_of(number), head)):
        if behaviour is not None:
            built(github, commit, pack(commit, behaviour))
    return number


def unheard_command(github, number, body, *, age):
    """A maintainer's comment of some seconds ago. Returns a function that delivers it to a webhook's address."""
    url, github.webhook_url = github.webhook_url, None
    comment = github.say(number, body)
    comment["created_at"] = comment["updated_at"] = github.issues[number]["updated_at"] = iso(time.time() - age)
    github.emit("issue_comment", "created", issue=github.issues[number], comment=comment)
    event = github.events[-1]
    del github.deliveries[-2:]  # or the catch-up would find them
    github.webhook_url = url
    return lambda url: github.deliver(event, url)


class FetchingMac(Mac):
    """It holds no token, and follows each wheel's link as a runner does."""

    def __init__(self, github):
        super().__init__()
        self._github = github
        self.relayed_bytes = 0
        self.commits = []
        """Those that it has run."""

    def result(self, job):
        result = super().result(job)
        if not any(request.wheel for request in job.builds):
            return result
        behaviours = [self._fetch(request.wheel) for request in job.builds]

        def rows(program):
            return [self._row(request, each, program) for request, each in zip(job.builds, behaviours, strict=True)]

        cases = [CaseResult(label=case.label, symptom=case.symptom, builds=rows("further")) for case in job.cases]
        return result.model_copy(update={"builds": rows("first"), "cases": cases})

    def _fetch(self, wheel):
        with tempfile.TemporaryFile() as file:
            with self._github.client_for(wheel.location).stream("GET", wheel.location) as reply:
                if not reply.is_success:
                    raise ConnectionError(f"the App answered {reply.status_code}")
                self.relayed_bytes += sum(map(file.write, reply.iter_bytes()))
            file.seek(0)
            assert hashlib.file_digest(file, "sha256").hexdigest() == wheel.sha256
            behaviour = json.loads(zipfile.ZipFile(file).read("behaviour.json"))
        self.commits.append(behaviour["commit"])
        return behaviour

    def _row(self, request, behaviour, program) -> BuildResult:
        commit, version = behaviour["commit"], f"2.10.0a0+git{behaviour['commit'][:7]}"
        row = self._build(request.model_copy(update={"version": version}), {version: behaviour[program]})
        return replace(row, commit=commit, position=request.position)
