"""A diagnosis from start to end: watch the application, look into its growth, end it, and prove a small program."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from repro_runner.builds import MemrayStore, default_folder
from repro_runner.diagnosis.application import Application
from repro_runner.diagnosis.command import BadCommand, PythonCommand
from repro_runner.diagnosis.findings import Finding, holders_of_the_growth, outcome_of, rates_not_held, stayed_level
from repro_runner.diagnosis.proof import BUILD_NAME, Prover
from repro_runner.diagnosis.stages import ENOUGH_SECONDS, Stage
from repro_runner.isolation.bugs.leak import leaking_ops
from repro_runner.judge.conclusion import Cause, Conclusion, Location
from repro_runner.launcher import Progress
from repro_runner.machine import describe_machine
from repro_runner.probe.application.experiments import SUSPECTS_FILE
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.plan import physical_ram
from repro_runner.records.base import DEFAULT_DEVICE, Device, Relief
from repro_runner.records.diagnosis import Diagnosis, Ending, Holder
from repro_runner.records.evidence import BuildResult, Memory
from repro_runner.records.repro import Limits

POLL_SECONDS, PROGRESS_SECONDS = 0.25, 10
IMPORT_SECONDS = 60  # a cold disk takes that long over torch, however short the time for watching is
PATIENCE_SECONDS = 120  # growth that no op explains may be data being prepared, but hardly for this long
LEAST_TRIED_CALLS, MOST_TRIED_CALLS = 3000, 100_000
EXPERIMENT_SECONDS = 5
RELIEFS: tuple[Relief, ...] = ("synchronize", "empty_cache")


@dataclass(frozen=True)
class DiagnosisOptions:
    device: Device = DEFAULT_DEVICE
    limits: Limits = field(default_factory=Limits)
    """`seconds` is how long the work is watched, and `memory_bytes` how much a leak may gain."""
    environment: Mapping[str, str] = field(default_factory=dict)
    stdout: int | None = None
    """The descriptor that gets the application's output, if not our own."""
    progress: Progress = lambda message: None
    show_curve: Callable[[Memory, float], None] = lambda memory, seconds_left: None
    """Called now and then, with what has been measured so far."""
    interrupted: threading.Event = field(default_factory=threading.Event)
    """Set it to get the answer from what is known by then."""


def diagnose(command: PythonCommand, options: DiagnosisOptions) -> Diagnosis:
    """Runs the application in the current folder. Raises BadCommand if its Python lacks torch or the device."""
    with tempfile.TemporaryDirectory(prefix="triagebot-") as folder, ExitStack() as held:
        application = Application(command, options.device, Path(folder), options.environment, options.stdout)
        session = Session(command, options, application, MemrayStore(default_folder(), held))
        try:
            diagnosis = session.examine()
        finally:
            application.end()
        return session.with_small_program(diagnosis)


class Session:
    """An experiment disturbs the counters, so the watching after one is a stage of its own."""

    def __init__(
        self, command: PythonCommand, options: DiagnosisOptions, application: Application, memray: MemrayStore
    ) -> None:
        self._command, self._options, self._application, self._memray = command, options, application, memray
        self._stages: list[Stage] = []
        self._finding: Finding | None = None

    def examine(self) -> Diagnosis:
        ending = self._wait_for_work() or self._watch()
        self._check_its_python()
        last = self._stages[-1] if self._stages else Stage.read(self._application.samples(), 0, 0)
        stage = max([*self._stages, last], key=lambda each: each.calls)
        if stage.rates and not self._is_looked_into(stage) and self._may_experiment:
            self._finding = self._look_into(stage)
        finding = self._finding if self._is_looked_into(stage) else None
        records, error = self._records_rate(stage), self._application.error
        outcome, doubt = outcome_of(stage, last, finding, bool(error), records)
        torch, holders = self._application.event("torch") or {}, holders_of_the_growth(stage, finding)
        version, commit, memory = torch.get("version"), torch.get("commit"), stage.memory(shows=outcome == "shows")
        seen = BuildResult(name=BUILD_NAME, outcome=outcome, version=version, commit=commit, memory=memory)
        cause = self._cause(stage, finding) if outcome == "shows" and not holders else Cause()
        row = Conclusion(seen, location=Location(cause)).result()
        return Diagnosis(
            build=row,
            device=self._options.device,
            machine=describe_machine("none"),
            python=self._python_version,
            ending=ending,
            seconds=stage.seconds,
            error=error,
            doubt=doubt,
            line=below_here(finding.line) if finding and finding.line and row.leaking_op else None,
            holders=[replace(holder, file=below_here(holder.file)) for holder in holders],
        )

    def with_small_program(self, diagnosis: Diagnosis) -> Diagnosis:
        if not diagnosis.build.leaking_op or self._finding is None:
            return diagnosis
        prover = self._prover(self._finding.environment)
        return replace(diagnosis, isolated=prover.small_program(diagnosis.build, self._finding.culprits[0]))

    # Watching

    def _wait_for_work(self) -> Ending | None:
        """Waits until the application uses the device. Returns why it was not worth waiting longer, if it never did."""
        seconds, has_torch = self._options.limits.seconds, False
        deadline = time.monotonic() + max(seconds, IMPORT_SECONDS)
        next_progress = time.monotonic() + PROGRESS_SECONDS
        while not self._application.samples():
            self._check_its_python()
            if not has_torch and self._application.event("torch"):
                has_torch, deadline = True, time.monotonic() + seconds
            ending = self._ending(deadline)
            if ending:
                return ending
            if time.monotonic() > next_progress:
                next_progress += PROGRESS_SECONDS
                self._options.progress(f"triagebot: waiting for work on {BACKENDS[self._options.device].title}")
            time.sleep(POLL_SECONDS / 5)
        return None

    def _watch(self) -> Ending:
        """Watches stage after stage, and looks into growth as soon as it shows, since the application may end."""
        while True:
            ending = self._watch_a_stage(self._options.limits.seconds - sum(each.seconds for each in self._stages))
            if ending:
                return ending
            self._finding = self._look_into(self._stages[-1])
            self._application.order(None)

    def _watch_a_stage(self, seconds: float) -> Ending | None:
        """Adds one stage. Returns why watching is over, or None if its growth is to be looked into."""
        began, calls_before = time.monotonic(), sum(each.calls for each in self._stages)
        next_progress, ceiling = began + PROGRESS_SECONDS, self._options.limits.memory_bytes or physical_ram() // 4
        while True:
            time.sleep(POLL_SECONDS)
            ending = self._ending(began + seconds)
            stage = Stage.read(self._application.samples(), self._application.stage, time.monotonic() - began)
            if stage.leaks and max(map(stage.gained, stage.rates)) > ceiling:
                ending = ending or "memory"
            if stage.leaks and stage.calls > calls_before and self._suffices(stage):
                ending = ending or "evidence"
            is_due = not self._stages or (stage.seconds > ENOUGH_SECONDS and stage.calls > calls_before)
            if ending or (stage.leaks and is_due and not self._is_looked_into(stage)):
                self._stages.append(stage)
                return ending
            if time.monotonic() > next_progress:
                next_progress += PROGRESS_SECONDS
                self._options.show_curve(stage.memory(shows=stage.leaks), seconds - stage.seconds)

    def _suffices(self, stage: Stage) -> bool:
        """A leak that has gone on after its op was proved is no warm-up. Any other may still level off."""
        if self._finding is None or not self._finding.fits(stage):
            return False
        if self._finding.culprits:
            return stage.seconds > ENOUGH_SECONDS
        holders = holders_of_the_growth(stage, self._finding)
        return stage.seconds > PATIENCE_SECONDS and (not holders or holders[0].kind == "data")

    def _ending(self, deadline: float) -> Ending | None:
        if not self._application.is_running:
            return "failed" if self._application.error else "finished"
        if self._options.interrupted.is_set():
            return "interrupted"
        return "time" if time.monotonic() > deadline else None

    def _check_its_python(self) -> None:
        python, title = self._command.python, BACKENDS[self._options.device].title
        if self._application.event("python", has_torch=False):
            raise BadCommand(f"{python} has no torch. Name the interpreter that runs your application.")
        if self._application.event("torch_is_too_old"):
            raise BadCommand(f"The torch of {python} is too old to be watched. diagnose needs 1.13 or later.")
        if self._application.event("torch", lacks_device=True):
            raise BadCommand(f"The torch of {python} sees no {title} device. Pass --device cpu or --device cuda.")

    @property
    def _python_version(self) -> str:
        return str((self._application.event("python") or {}).get("version", ""))

    # Experiments

    @property
    def _may_experiment(self) -> bool:
        return self._application.is_running and not self._options.interrupted.is_set()

    def _is_looked_into(self, stage: Stage) -> bool:
        return self._finding is not None and self._finding.fits(stage)

    def _experiment(self, name: str, stage: Stage, **settings: Any) -> dict[str, Any] | None:
        """Gives it as much work as it took for the leak to show, so that it meets a leak that comes seldom."""
        if not self._may_experiment:
            return None
        first = self._finding.stage if self._finding and self._finding.fits(stage) else stage
        calls = min(max(first.calls, LEAST_TRIED_CALLS), MOST_TRIED_CALLS)
        return self._application.order(
            name, calls=calls, seconds=max(EXPERIMENT_SECONDS, first.seconds / 2), **settings
        )

    def _prover(self, environment: Mapping[str, str]) -> Prover:
        return Prover(self._command.python, self._options.device, environment, self._options.progress)

    def _growing_variables(self, stage: Stage) -> list[Holder]:
        weighed = self._experiment("weigh_variables", stage)
        return [Holder(**each) for each in weighed["variables"]] if weighed else []

    def _records_rate(self, stage: Stage) -> float:
        """Weighs the numbers that the application collects, where they may be all that keeps its curve in doubt."""
        if stage.rates or not stage.is_enough or stage.trends["process"].kind != "unsure":
            return 0
        return sum(holder.host for holder in self._growing_variables(stage) if holder.kind == "records")

    def _look_into(self, stage: Stage) -> Finding:
        """Weighs the application's own variables, and looks for ops only if those do not hold the growth."""
        self._options.progress(f"triagebot: {stage.counter} memory grows; finding out why")
        holders = self._growing_variables(stage)
        rates_left = rates_not_held(stage, holders)
        traced = self._experiment("find_suspects", stage) if rates_left else None
        if traced is None:
            return Finding(stage, holders)
        suspects = (self._application.folder / SUSPECTS_FILE).read_bytes()
        culprits, line = self._prover(traced["environment"]).culprits(suspects, stage, rates_left)
        return Finding(stage, holders, culprits, line, traced["environment"], self._relief(stage) if culprits else None)

    def _cause(self, stage: Stage, finding: Finding | None) -> Cause:
        ops = leaking_ops(finding.culprits) if finding else []
        relief = (finding and finding.relief) or self._relief(stage)
        allocated = None
        if stage.counter == "process" and self._may_experiment:
            self._options.progress("triagebot: finding where the memory is allocated")
            memray = self._memray.folder_for(".".join(self._python_version.split(".")[:2]))
            rate = stage.rates["process"]
            allocated = self._experiment("track_allocations", stage, rate=rate, memray=memray and str(memray))
        return Cause(ops, relief, **(allocated or {}))

    def _relief(self, stage: Stage) -> Relief | None:
        """Returns the first wait that keeps the application level, or None if that could not be told."""
        if not (BACKENDS[self._options.device].is_gpu and self._may_experiment):
            return None
        self._options.progress("triagebot: trying synchronize and empty_cache in the application")
        for relief in RELIEFS:
            is_level = self._is_level_with(relief, stage)
            if is_level is None:
                return None
            if is_level:
                # The growth may have ended by itself. For the second wait, the first has ruled that out.
                is_its_doing = relief != RELIEFS[0] or self._is_level_with(None, stage) is False
                return relief if is_its_doing else None
        return "none"

    def _is_level_with(self, wait: Relief | None, stage: Stage) -> bool | None:
        if self._experiment("wait_often", stage, wait=wait) is None:
            return None
        return stayed_level(Stage.read(self._application.samples(), self._application.stage, 0), stage)


def below_here(place: str) -> str:
    """Names a file, or a line of one, from the current folder if it lies below that."""
    with suppress(ValueError):
        return str(Path(os.path.realpath(place)).relative_to(Path.cwd()))
    return place
