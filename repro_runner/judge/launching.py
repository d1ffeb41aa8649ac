"""How a trial is asked for, and the loop that gives a rule the trials that it asks for.

A rule is a function of the judge. It starts no process: `Launcher.trial` hands it a trial that has already run, or
raises `TrialWanted`. `TrialContext.answer` then runs that trial and calls the rule again. So a rule has to ask for the
same trials each time, and may change nothing before it has them all.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Iterable, Mapping, TypeVar

from repro_runner.judge.events import Event, read_events
from repro_runner.judge.trial import Trial
from repro_runner.probe.journal import CALLS_FILE, EVENTS_FILE, SAMPLES_FILE, STACK_FILE, UNDER_WAY_FILE
from repro_runner.probe.plan import Plan, physical_ram
from repro_runner.probe.standby import GIVEN_FILE, ORDER_FILE
from repro_runner.probe.watcher import Probe
from repro_runner.records.base import Device
from repro_runner.records.repro import Build, Exit

if TYPE_CHECKING:
    from repro_runner.records.job import AnyJob

T = TypeVar("T")

START_UP_SECONDS = 60  # importing torch from a cold disk, and the program's own set-up
JOURNAL_BYTES, SAMPLES_BYTES, CALLS_BYTES = 2 * 2**20, 32 * 2**20, 24 * 2**20
OUTPUT_BYTES = {
    EVENTS_FILE: JOURNAL_BYTES,
    SAMPLES_FILE: SAMPLES_BYTES,
    STACK_FILE: JOURNAL_BYTES,
    CALLS_FILE: CALLS_BYTES,
    UNDER_WAY_FILE: CALLS_BYTES,
}


@dataclass(frozen=True)
class Launcher:
    """One program on one build and device."""

    context: TrialContext
    build: Build
    program: str
    device: Device
    label: str
    """Names the trials in progress lines and logs."""
    probe: Probe | None = None
    """What runs the program, in place of the symptom's own watcher."""

    def trial(self, purpose: str, plan: Plan, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        """Returns the trial to a rule, or raises TrialWanted if it has yet to run."""
        return self.context.look_up(self._request(purpose, plan, seconds, files))

    def run(self, purpose: str, plan: Plan, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        """Runs a trial now. This is for the searches and the isolation, and never for a rule."""
        return self.context.run(self._request(purpose, plan, seconds, files))

    def once(self, purpose: str, get: Callable[[], Trial]) -> Trial:
        """Remembers the trial for a question that has one answer, however often this build and program are judged."""
        key = (self.build, self.program, self.device, self.probe, purpose)
        if key not in self.context.remembered:
            self.context.remembered[key] = get()
        return self.context.remembered[key]

    def _request(self, purpose: str, plan: Plan, seconds: float, files: Mapping[str, bytes] | None) -> TrialRequest:
        job = self.context.job
        plan = replace(plan, device=self.device, memory_bytes=self.context.ceiling)
        plan = replace(plan, arguments=job.arguments, environment=job.report_environment)
        return TrialRequest(self, purpose, plan, seconds, files or {})


@dataclass(frozen=True)
class TrialRequest:
    launcher: Launcher
    purpose: str
    plan: Plan
    seconds: float
    """After these, and the time to start up, the process is ended."""
    files: Mapping[str, bytes] = field(compare=False)
    """What the trial needs in its folder."""

    def inputs(self, probe: Probe, import_path: Iterable[Path] = ()) -> dict[str, bytes]:
        """Returns the files from which `probe/standby.py` runs this trial. The last one sets it going."""
        order = {
            "probe": [probe.__module__, probe.__name__],
            "plan": vars(self.plan),
            "import_path": [str(path) for path in import_path],
        }
        return {**self.files, GIVEN_FILE: self.launcher.program.encode(), ORDER_FILE: json.dumps(order).encode()}

    def outputs(self, ended: Exit, read: Callable[[str, int], bytes], make: Callable[[Any, Any], Event]) -> Trial:
        """Gathers what the trial left. `read` takes a file's name and a limit, and `make` is that of `read_events`."""
        files = {name: read(name, limit) for name, limit in OUTPUT_BYTES.items()}
        return Trial(
            self.launcher.device,
            ended,
            read_events(files[EVENTS_FILE], make),
            samples=files[SAMPLES_FILE],
            stack=files[STACK_FILE].decode(errors="replace"),
            calls=files[CALLS_FILE],
            under_way=files[UNDER_WAY_FILE],
        )


class TrialWanted(Exception):
    def __init__(self, request: TrialRequest) -> None:
        super().__init__(request.purpose)
        self.request = request


class TrialContext(ABC):
    """What all of a job's trials share. The runner has one that uses the sandbox, and a script one that does not."""

    def __init__(self, job: AnyJob) -> None:
        self.job = job
        self.remembered: dict[object, Trial] = {}
        self.memray_for: Callable[[str], Path | None] = lambda python: None
        """Gives the folder from which a version of Python can import memray."""
        # The trials that have run for the rule being answered, and how many of each it has taken this time round.
        self._ready: dict[TrialRequest, list[Trial]] = {}
        self._taken: Counter[TrialRequest] = Counter()

    @property
    def ceiling(self) -> int:
        return self.job.limits.memory_bytes or physical_ram() // 2

    @abstractmethod
    def run(self, request: TrialRequest) -> Trial:
        """Runs the trial in a fresh process."""

    @abstractmethod
    def expect(self, launchers: Iterable[Launcher]) -> None:
        """Says where trials are likely to run next, soonest first, so that their processes may start ahead."""

    @abstractmethod
    def stop_looking_ahead(self) -> None:
        """Ends the processes that were started ahead."""

    def answer(self, rule: Callable[[], T]) -> T:
        """Runs each trial that the rule wants, until it returns."""
        try:
            while True:
                self._taken.clear()
                try:
                    return rule()
                except TrialWanted as wanted:
                    request = wanted.request
                self._ready.setdefault(request, []).append(self.run(request))
        finally:
            self._ready.clear()

    def look_up(self, request: TrialRequest) -> Trial:
        """Returns a trial that has run for this rule. Asking twice gives two trials."""
        ready, taken = self._ready.get(request, []), self._taken[request]
        if taken >= len(ready):
            raise TrialWanted(request)
        self._taken[request] += 1
        return ready[taken]


def trial_wanted_by(rule: Callable[[], object]) -> TrialRequest | None:
    """Returns the first trial that the rule wants, or None if it has its answer. Nothing is run."""
    try:
        rule()
    except TrialWanted as wanted:
        return wanted.request
    return None
