"""Runs the reports of a recheck, one after another."""

import hashlib
import json
import math
import re
import time
from dataclasses import replace
from pathlib import Path

from repro_runner.errors import SandboxUnavailable
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from repro_runner.runner import run_job
from triagebot.errors import TriageError
from triagebot.jobs import build_requests
from triagebot.recheck.ledger import Ledger, pinned
from triagebot.recheck.table import RecheckedReport, Table
from triagebot.report.spec import Reported, ReproSpec
from triagebot.script import render_script
from triagebot.sources import load_spec
from triagebot.usecases.options import RunOptions
from triagebot.usecases.preparation import checked_builds, runner_options
from triagebot.usecases.running import job_for
from triagebot.usecases.saving import save_run
from triagebot.verdict import decide, verdict_without_running

ANY_REPORT = ReproSpec(reported=Reported(torch="0"))  # lets --build be checked before any report is read


class Recheck:
    def __init__(self, reports: dict[str, str], options: RunOptions, fresh: bool, budget: float = math.inf) -> None:
        """`reports` has each report's file or address under its name. None is started after `budget` seconds."""
        self._reports, self._options, self._fresh, self._budget = reports, options, fresh, budget
        requests = checked_builds(list(options.builds), ANY_REPORT)
        self._runner = runner_options(options.wheels, options.sandbox, options.out)
        self._builds = pinned(requests, self._runner)
        self._ledger = Ledger((options.out or self._runner.data_dir) / "rechecked", self._builds, self._runner)
        self.table = Table({name: RecheckedReport() for name in reports}, [request.name for request in requests])

    def run(self) -> None:
        """`table` is filled and saved as the work goes, so an interruption loses nothing."""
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
        """A report that names no version has no `reported` build, and still runs on the others."""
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
