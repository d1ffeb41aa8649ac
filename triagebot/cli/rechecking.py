"""Runs the reports of a recheck, one after another."""

import hashlib
import json
import re
import time
from dataclasses import replace
from pathlib import Path

from repro_runner.contract import BuildRequest, Job, Result
from repro_runner.errors import SandboxUnavailable
from repro_runner.runner import run_job
from repro_runner.terminal import say
from triagebot.cli import display, options, preparation, saving
from triagebot.cli.search_options import Flags
from triagebot.errors import TriageError
from triagebot.jobs import build_requests, make_job
from triagebot.recheck.ledger import Ledger, pinned
from triagebot.recheck.table import RecheckedReport, Table
from triagebot.report.spec import Reported, ReproSpec
from triagebot.sources import load_spec
from triagebot.verdict import decide, verdict_without_running

ANY_REPORT = ReproSpec(reported=Reported(torch="0"))  # lets --build be checked before any report is read


class Recheck:
    def __init__(self, reports: dict[str, str], flags: Flags, fresh: bool) -> None:
        self._reports, self._flags, self._fresh = reports, flags, fresh
        self._limits = preparation.limits_of(flags.seconds, flags.iterations, flags.max_memory, flags.stall_seconds)
        self._environment = options.variables(flags.env or [])
        requests = preparation.checked_builds(flags.build, ANY_REPORT)
        self._runner = preparation.runner_options(flags.wheels, flags.sandbox, flags.out)
        self._builds = pinned(requests, self._runner)
        self._ledger = Ledger((flags.out or self._runner.data_dir) / "rechecked", self._builds, self._runner)
        self._table = Table({name: RecheckedReport() for name in reports}, [request.name for request in requests])

    def run(self) -> None:
        try:
            self._run_each()
        except KeyboardInterrupt:
            self._report()
            raise
        self._report()

    def _run_each(self) -> None:
        deadline = time.monotonic() + self._flags.budget
        for number, (name, report) in enumerate(self._reports.items(), 1):
            say(f"[{number} of {len(self._reports)}] {name}")
            entry = self._table.entries[name] = self._entry(name, report, may_run=time.monotonic() < deadline)
            say(f"{name}: {entry.status.replace('_', ' ')}{', kept from an earlier run' * entry.is_resumed}")
            self._save()
        is_complete = all(entry.status != "pending" for entry in self._table.entries.values())
        self._table.ending = "finished" if is_complete else "out_of_time"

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
        forced = self._flags.device is not None or (spec.in_scope and spec.test is not None)
        if verdict := verdict_without_running(spec, forced=forced):
            return RecheckedReport(spec, verdict)
        job = self._job(spec)
        if kept := None if self._fresh else self._ledger.find(job):
            return RecheckedReport(spec, decide(spec, [kept], forced=forced), is_resumed=True)
        if not may_run:
            return RecheckedReport(spec)
        folder = self._flags.out and self._flags.out / "reports" / _folder_name(name)
        verdict = decide(spec, [self._result(job, folder)], forced=forced)
        if folder:
            saving.save_run(folder, spec, verdict, job.script)
        return RecheckedReport(spec, verdict)

    def _result(self, job: Job, folder: Path | None) -> Result:
        runner = replace(self._runner, logs=preparation.runner_options(None, self._flags.sandbox, folder).logs)
        result = run_job(job, runner, say)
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
        device = self._flags.device or "mps"
        return make_job(spec, builds=builds, device=device, limits=self._limits, environment=self._environment)

    def _save(self) -> None:
        if out := self._flags.out:
            (out / "recheck.md").write_text(self._table.markdown(), "utf-8")
            (out / "recheck.json").write_text(json.dumps(self._table.summary(), indent=2), "utf-8")

    def _report(self) -> None:
        self._save()
        if self._flags.as_json:
            display.print_json(self._table.summary())
        else:
            print(self._table.markdown(), end="", flush=True)


def _folder_name(name: str) -> str:
    plain = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:100]
    return plain if plain == name else f"{plain}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:6]}"
