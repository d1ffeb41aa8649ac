"""Screens every build, then adds trials in turn until each has an outcome."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repro_runner.bench import Bench, Workshop
from repro_runner.builds import Build
from repro_runner.comparison import build_order
from repro_runner.contract import BuildResult
from repro_runner.errors import BuildUnavailable
from repro_runner.symptoms import Case, examiner_for
from repro_runner.symptoms.examiner import Finding


class Investigation:
    """Builds can be added as it goes. Each is judged beside all the others, so an outcome may be revised."""

    def __init__(self, workshop: Workshop) -> None:
        self._workshop, self._examiner = workshop, examiner_for(workshop.job)
        self._cases: list[Case[Any]] = []
        self._dropped: dict[Case[Any], str] = {}

    def add(self, build: Build, program: str | None = None, label: str | None = None) -> Case[Any]:
        job = self._workshop.job
        self._cases.append(Case(Bench(self._workshop, build, program or job.program, job.device, label or build.name)))
        return self._cases[-1]

    def settle(self) -> None:
        """Taking turns spreads a slow spell of the machine over all builds."""
        while [case for case in list(self._cases) if self._advance(case, self._cases)]:
            pass

    def result(self, case: Case[Any]) -> BuildResult:
        if case in self._dropped:
            return case.result(Finding("not_run", self._dropped[case]))
        return self._examiner.conclude(case, self._cases)

    def control(self) -> BuildResult | None:
        """The newest build that shows on MPS, run on the CPU."""
        showing = [case for case in self._cases if self.result(case).outcome == "shows"]
        if self._workshop.job.device != "mps" or self._workshop.job.symptom == "disabled_test" or not showing:
            return None
        newest = max(showing, key=lambda case: build_order(case.bench.build.name, case.version))
        control: Case[Any] = Case(replace(newest.bench, device="cpu", label=f"{newest.bench.label} on the CPU"))
        while self._examiner.advance(control, [newest, control]):
            pass
        return self._examiner.conclude(control, [newest, control])

    def _advance(self, case: Case[Any], cases: Sequence[Case[Any]]) -> bool:
        try:
            return self._examiner.advance(case, cases)
        except BuildUnavailable as error:
            self._cases.remove(case)
            self._dropped[case] = str(error)
            return True
