"""Runs many reports one after another: which they are, what has been run already, and their one table."""

import hashlib
import json
import math
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from repro_runner.builds import BuildStore, inspect_interpreter
from repro_runner.errors import BuildUnavailable, SandboxUnavailable
from repro_runner.machine import describe_machine
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from repro_runner.runner import RunnerOptions, run_job
from triagebot.answer.markdown import comment_environment
from triagebot.answer.summary import summary_of
from triagebot.answer.words.headlines import headline
from triagebot.api import RunOptions, checked_builds, job_for, runner_options, save_run
from triagebot.errors import BadInput, TriageError
from triagebot.github.connection import Connection
from triagebot.github.errors import GitHubError
from triagebot.github.tokens import explained, personal_connection
from triagebot.jobs import build_requests
from triagebot.report.spec import Reported, ReproSpec
from triagebot.script import render_script
from triagebot.sources import load_spec
from triagebot.verdict import Verdict, decide, verdict_without_running

SUFFIXES = (".md", ".py", ".ipynb", ".json")
_REPOSITORY = re.compile(r"[\w-]+/(?!\.+$)[\w.-]+", re.ASCII)
# What a maintainer can act on comes first.
ORDER = (
    *("fixed_in_stable", "fixed_in_nightly", "explained", "regressed", "changed", "partly_fixed", "improved"),
    *("reproducible", "not_reproduced", "inconclusive", "cannot_run", "needs_info", "out_of_scope", "error", "pending"),
)
_WHERE_IS_TORCH = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
ANY_REPORT = ReproSpec(reported=Reported(torch="0"))  # lets --build be checked before any report is read


def reports_in(source: str, labels: list[str], milestone: str | None) -> dict[str, str]:
    """List the reports of a folder, a label or a milestone: each one's name in the table, and its file or address."""
    if labels or milestone:
        if not _REPOSITORY.fullmatch(source):
            raise BadInput(f"--label and --milestone need a repository such as pytorch/pytorch, not {source}")
        reports = {name: name for name in _issues(source, labels, milestone)}
    elif Path(source).is_dir():
        files = sorted(path for path in Path(source).absolute().iterdir() if _is_report(path))
        reports = {path.name.encode(errors="replace").decode(): str(path) for path in files}
    else:
        raise BadInput(f"{source} is not a folder. For a repository, add --label or --milestone.")
    if not reports:
        raise BadInput(f"{source} has no such reports")
    return reports


def _is_report(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _issues(repository: str, labels: list[str], milestone: str | None) -> list[str]:
    query = {"state": "open"}
    if labels:
        query["labels"] = ",".join(labels)
    try:
        with personal_connection() as connection:
            if milestone:
                query["milestone"] = _milestone_number(connection, repository, milestone)
            listed = connection.items(f"/repos/{repository}/issues", **query)
            numbers = {int(issue["number"]) for issue in listed if "pull_request" not in issue}
    except GitHubError as error:
        raise BadInput(f"cannot list {repository}: {explained(error)}") from None
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"cannot list {repository}: GitHub's answer is not a list of issues") from None
    return [f"{repository}#{number}" for number in sorted(numbers)]


def _milestone_number(connection: Connection, repository: str, wanted: str) -> str:
    milestones = list(connection.items(f"/repos/{repository}/milestones", state="all"))
    for field in ("title", "number"):
        for milestone in milestones:
            if str(milestone[field]) == wanted:
                return str(milestone["number"])
    raise BadInput(f"{repository} has no milestone {wanted}")


@dataclass(frozen=True)
class RecheckedReport:
    spec: ReproSpec | None = None
    verdict: Verdict | None = None
    error: str | None = None
    is_resumed: bool = False

    @property
    def status(self) -> str:
        return self.verdict.kind if self.verdict else "error" if self.error else "pending"

    @property
    def builds(self) -> dict[str, BuildResult]:
        deciding = self.verdict and self.verdict.deciding
        return {build.name: build for build in deciding.result.builds} if deciding else {}

    def summary(self) -> dict[str, Any]:
        found = summary_of(self.spec, self.verdict) if self.spec and self.verdict else {"verdict": None, "builds": {}}
        own = {"status": self.status, "error": self.error, "resumed": self.is_resumed}
        return {"title": self.spec and self.spec.title, **own, **found}


@dataclass
class Table:
    entries: dict[str, RecheckedReport]
    builds: list[str]
    ending: str = "interrupted"

    @property
    def rows(self) -> list[tuple[str, RecheckedReport]]:
        return sorted(self.entries.items(), key=lambda row: ORDER.index(row[1].status))

    @property
    def counts(self) -> dict[str, int]:
        return Counter(entry.status for _, entry in self.rows)

    def summary(self) -> dict[str, Any]:
        reports = {name: entry.summary() for name, entry in self.rows}
        return {"ending": self.ending, "counts": self.counts, "reports": reports}

    def markdown(self) -> str:
        return comment_environment().get_template("comments/recheck.md.j2").render(table=self, headline=headline)


def pinned(requests: Sequence[BuildRequest], options: RunnerOptions) -> list[BuildRequest]:
    """Replace `stable` and `nightly` with today's versions, so that one table never mixes two nightlies."""
    store = BuildStore(options.data_dir, options.wheels)
    listings = {"stable": store.releases, "nightly": store.nightlies}

    def pin(request: BuildRequest) -> BuildRequest:
        with suppress(BuildUnavailable, KeyError, IndexError):  # then its rows say why it cannot be had
            return request.model_copy(update={"version": listings[request.version or ""]()[-1]})
        return request

    return [*map(pin, requests)]


class Ledger:
    """The results of earlier rechecks. One is used again only for the same job, on the same builds and machine."""

    def __init__(self, folder: Path, builds: Sequence[BuildRequest], options: RunnerOptions) -> None:
        self._folder = folder
        wheels = _stamps(options.wheels.glob("*.whl")) if options.wheels else None
        interpreters = [_torch_of(Path(build.python)) for build in builds if build.python]
        interpreters += _stamps(Path(build.wheel.location) for build in builds if build.wheel)
        self._setting = ascii([describe_machine(str(options.sandbox)), wheels, interpreters])

    def find(self, job: Job) -> Result | None:
        try:
            return Result.model_validate_json(self._path(job).read_bytes())
        except (OSError, ValidationError):
            return None

    def add(self, job: Job, result: Result) -> None:
        """Keep the result, unless a build could not be had, since that may be different next time."""
        if all(build.version or build.outcome != "not_run" for build in result.builds):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(job).write_text(result.model_dump_json(), "utf-8")

    def _path(self, job: Job) -> Path:
        key = hashlib.sha256((self._setting + job.model_dump_json(exclude={"id"})).encode())
        return self._folder / f"{key.hexdigest()[:32]}.json"


def _torch_of(python: Path) -> object:
    """Identify an interpreter's torch by its files, since a checkout is often rebuilt under the same version."""
    asked = subprocess.run([python, "-I", "-c", _WHERE_IS_TORCH], capture_output=True, text=True, check=False)
    origin = Path(asked.stdout.strip())
    files = [origin, *origin.parent.glob("version.py"), *origin.parent.glob("lib/*")] if origin.is_absolute() else []
    return inspect_interpreter(python).torch_version, _stamps(files)


def _stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    return sorted((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file())


class Recheck:
    def __init__(self, reports: dict[str, str], options: RunOptions, fresh: bool, budget: float = math.inf) -> None:
        """Prepare to run `reports`, which maps names to files or addresses. None is started after `budget` seconds."""
        self._reports, self._options, self._fresh, self._budget = reports, options, fresh, budget
        requests = checked_builds(list(options.builds), ANY_REPORT)
        self._runner = runner_options(options.wheels, options.sandbox, options.out)
        self._builds = pinned(requests, self._runner)
        self._ledger = Ledger((options.out or self._runner.data_dir) / "rechecked", self._builds, self._runner)
        self.table = Table({name: RecheckedReport() for name in reports}, [request.name for request in requests])

    def run(self) -> None:
        """Run the reports, and save `table` after each, so that an interruption loses nothing."""
        deadline, say = time.monotonic() + self._budget, self._options.progress
        self._save()
        for number, (name, report) in enumerate(self._reports.items(), 1):
            say(f"[{number} of {len(self._reports)}] {name}")
            entry = self.table.entries[name] = self._entry(name, report, may_run=time.monotonic() < deadline)
            kept = ", kept from an earlier run" if entry.is_resumed else ""
            say(f"{name}: {entry.status.replace('_', ' ')}{kept}")
            self._save()
        is_complete = all(entry.status != "pending" for entry in self.table.entries.values())
        self.table.ending = "finished" if is_complete else "out_of_time"
        self._save()

    def _entry(self, name: str, report: str, may_run: bool) -> RecheckedReport:
        try:
            return self._checked(name, load_spec(report), may_run)
        except (SandboxUnavailable, OSError):  # the machine's fault, which every later report would meet too
            raise
        except TriageError as error:
            return RecheckedReport(error=str(error))
        except Exception as error:  # one odd report must not cost the night's other results
            return RecheckedReport(error=f"{type(error).__name__}: {error}")

    def _checked(self, name: str, spec: ReproSpec, may_run: bool) -> RecheckedReport:
        forced = self._options.forces(spec)
        if verdict := verdict_without_running(spec, forced=forced):
            return RecheckedReport(spec, verdict)
        job = self._job(spec)
        kept = None if self._fresh else self._ledger.find(job)
        if kept:
            return RecheckedReport(spec, decide(spec, [kept], forced=forced), is_resumed=True)
        if not may_run:
            return RecheckedReport(spec)
        folder = self._options.out and self._options.out / "reports" / _folder_name(name)
        verdict = decide(spec, [self._result(job, folder)], forced=forced)
        if folder:
            save_run(folder, spec, verdict, render_script(spec, job.device))
        return RecheckedReport(spec, verdict)

    def _result(self, job: Job, folder: Path | None) -> Result:
        runner = replace(self._runner, logs=runner_options(None, self._options.sandbox, folder).logs)
        result = run_job(job, runner, self._options.progress)
        self._ledger.add(job, result)
        return result

    def _job(self, spec: ReproSpec) -> Job:
        """Make the report's job. One that names no version has no `reported` build, and still runs on the others."""
        builds: list[BuildRequest] = []
        for request in self._builds:
            if not request.nearest:
                builds.append(request)
            elif spec.reported.torch or len(self._builds) == 1:
                builds += build_requests(["reported"], spec)
        return job_for(spec, builds, self._options)

    def _save(self) -> None:
        if out := self._options.out:
            (out / "recheck.md").write_text(self.table.markdown(), "utf-8")
            (out / "recheck.json").write_text(json.dumps(self.table.summary(), indent=2), "utf-8")


def _folder_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:100]
    return plain if plain == name else f"{plain}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"
