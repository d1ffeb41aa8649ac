"""What every search works with: builds, a time budget, and a place to leave what it has found."""

from collections.abc import Callable
from dataclasses import dataclass, field

from repro_runner.build_provider import BuildProvider
from repro_runner.builds import Build
from repro_runner.judge.launching import Launcher
from repro_runner.launcher import Budget, JobContext
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding
from repro_runner.records.job import Job


@dataclass
class Session:
    context: JobContext
    provider: BuildProvider
    on_finding: Callable[[AnyFinding, list[BuildResult]], None]
    rows: dict[str, BuildResult] = field(default_factory=dict)
    """What the job's own program did on each build."""

    @property
    def job(self) -> Job:
        return self.context.job

    @property
    def budget(self) -> Budget:
        return self.context.budget

    def say(self, message: str) -> None:
        self.context.progress(f"{message} ({max(self.budget.left, 0):.0f} s of the budget left)")

    def launcher(self, build: Build, program: str | None = None, label: str | None = None) -> Launcher:
        return self.context.launcher(build, program, label)

    def publish(self, finding: AnyFinding) -> None:
        self.on_finding(finding, list(self.rows.values()))
