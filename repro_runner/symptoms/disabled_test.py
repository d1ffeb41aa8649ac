"""Disabled tests: fetch the test's file at the build's own commit, and run that one test repeatedly."""

import re
from dataclasses import replace
from functools import cache

import httpx

from repro_runner.contract import Failure, Job
from repro_runner.errors import BuildUnavailable
from repro_runner.events import UnitTestEnded
from repro_runner.launcher import Launcher
from repro_runner.symptoms.completion import doubt
from repro_runner.symptoms.counting import Attempt, Cases, CountingExaminer
from repro_runner.symptoms.examiner import Examination, TrialOutcome
from repro_runner.trial import Trial
from repro_runner.variables import torch_source_url

MAX_FILE_BYTES = 8 * 2**20
MAX_FILES = 10
LOADING_COST = 5  # time budgets; test_mps.py generates thousands of tests as it loads
_SIBLING = re.compile(rb"^\s*(?:from|import) (test_\w+)", re.M)


def _fetch(commit: str, path: str) -> bytes:
    url = f"{torch_source_url()}/{commit}/{path}"
    try:
        content = httpx.get(url, timeout=30).raise_for_status().content
    except httpx.HTTPError as error:
        why = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        raise BuildUnavailable(f"{path} could not be fetched at commit {commit[:10]} ({why})") from error
    if len(content) > MAX_FILE_BYTES:
        raise BuildUnavailable(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return content


def fetch_test_files(commit: str, path: str) -> dict[str, bytes]:
    """The file, and the test modules beside it that it imports."""
    files: dict[str, bytes] = {}
    wanted = [path]
    for name in wanted:
        if name not in files and len(files) < MAX_FILES:
            files[name] = _fetch(commit, name)
            wanted += [f"{path.rpartition('/')[0]}/{module.decode()}.py" for module in _SIBLING.findall(files[name])]
    return files


class DisabledTestExaminer(CountingExaminer):
    least_showing_trials = 10  # tests are disabled for being flaky, so the answer is a rate
    least_clear_trials = 10

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._files = cache(self._fetch_for)

    def _fetch_for(self, launcher: Launcher) -> dict[str, bytes]:
        if self.claim.test is None:
            raise BuildUnavailable("the report names no test")
        torch = replace(launcher, program="pass\n").run("reading its commit", seconds=self.limits.seconds).torch
        if torch is None or not re.fullmatch(r"[0-9a-f]{40}", torch.commit or ""):
            raise BuildUnavailable("this build does not say which commit it was made from")
        return fetch_test_files(torch.commit or "", self.claim.test.path)

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        return (launcher.run(purpose, seconds=self.limits.seconds * LOADING_COST, files=self._files(launcher)),)

    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        trial = attempt[0]
        for test in trial.all(UnitTestEnded):
            if test.status == "failed":
                name, _, message = test.message.partition(": ")
                return TrialOutcome("shows", "the test fails", Failure(kind="exception", name=name, message=message))
        return TrialOutcome("shows", "the test crashes", trial.failure) if trial.crash and trial.failure else None

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        test, failure = attempt[0].first(UnitTestEnded), attempt[0].failure
        if test and test.status == "skipped":
            return TrialOutcome("not_run", f"the test was skipped: {test.message}")
        if test is None and failure:
            return TrialOutcome("not_run", "the test could not be loaded at this commit", failure)
        return doubt(attempt[0], examination.launcher.program, showing) or TrialOutcome("clear" if test else "unsure")
