"""What every search works with: builds, a time budget, and a place to leave what it has found."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from repro_runner.build_provider import BuildProvider
from repro_runner.builds import Build
from repro_runner.judge.trial import Trial
from repro_runner.launcher import JobContext, Launcher
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding
from repro_runner.records.job import Job


class OutOfTime(Exception):
    """Raised in place of a trial that would start after the deadline."""


@dataclass
class Budget:
    seconds: float = math.inf
    _started: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.seconds - (time.monotonic() - self._started)

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfTime

    @contextmanager
    def limited_to(self, share: float) -> Iterator[None]:
        """Lets a step use only this share of what is left. If it runs out, the search goes on after the step."""
        whole = self.seconds
        if math.isfinite(whole):
            self.seconds -= max(self.left, 0) * (1 - share)
        try:
            with suppress(OutOfTime):
                yield
        finally:
            self.seconds = whole


@dataclass(frozen=True)
class _BudgetedLauncher(Launcher):
    budget: Budget = field(default_factory=Budget)

    def run(self, purpose: str, *flags: object, seconds: float, files: Mapping[str, bytes] | None = None) -> Trial:
        self.budget.check()
        return super().run(purpose, *flags, seconds=seconds, files=files)


@dataclass
class Session:
    context: JobContext
    provider: BuildProvider
    budget: Budget
    on_finding: Callable[[AnyFinding, list[BuildResult]], None]
    rows: dict[str, BuildResult] = field(default_factory=dict)
    """What the job's own program did on each build."""

    @property
    def job(self) -> Job:
        return self.context.job

    def say(self, message: str) -> None:
        self.context.progress(f"{message} ({max(self.budget.left, 0):.0f} s of the budget left)")

    def launcher(self, build: Build, program: str | None = None, label: str | None = None) -> Launcher:
        program, label = program or self.job.program, label or build.name
        return _BudgetedLauncher(self.context, build, program, self.job.device, label, self.budget)

    def publish(self, finding: AnyFinding) -> None:
        self.on_finding(finding, list(self.rows.values()))
