"""Judges a search's cases by the rules of a verdict, with no more trials than each question needs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from repro_runner.contract import BuildResult, Job, Symptom
from repro_runner.errors import BuildUnavailable
from repro_runner.symptoms import Case, Examiner, examiner_for
from repro_runner.symptoms.examiner import Finding
from repro_runner.symptoms.leak.examiner import CLEARING_ITERATIONS, SCREEN_SHARE

AnyCase = Case[Any]

# One trial says whether most symptoms showed. A leak needs its second trial, and a timing the median of three.
TRIALS_IN_A_LOOK: dict[Symptom, int] = {"leak": 20, "slow": 3}


class Assessor:
    """A case is judged beside the reference, which is the first case that showed, and beside any `peers`."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._thorough = examiner_for(job)
        self._light = self._examiner(trials=min(TRIALS_IN_A_LOOK.get(job.symptom, 1), job.limits.trials))
        self._screening: Examiner[Any] | None = None
        self._unavailable: dict[AnyCase, str] = {}
        self.reference: AnyCase | None = None
        self.peers: list[AnyCase] = []

    def glance(self, case: AnyCase) -> BuildResult:
        """Like `look`, but one short trial will do for a leak that the reference showed in one."""
        if self._screening is None or self._job.symptom != "leak":
            return self.look(case)
        if not case.evidence:
            self._advance(self._screening, case, self._beside([case]))
        result = self._conclude(self._screening, case, self._beside([case]))
        if result.shown == result.trials > 0:
            return result.model_copy(update={"outcome": "shows", "reason": ""})
        return self.look(case) if result.outcome == "unsure" else result

    def look(self, case: AnyCase) -> BuildResult:
        """Enough to say whether it shows this time, though not that a flaky bug is absent."""
        return self.look_at_all([case])[0]

    def look_at_all(self, cases: Sequence[AnyCase]) -> list[BuildResult]:
        return self._settle(self._light, cases, advancing=cases)

    def examine(self, *cases: AnyCase) -> list[BuildResult]:
        """To the standard of a verdict. The reference gets more trials too, if the comparison needs them."""
        return self._settle(
            self._thorough, cases, advancing=list(dict.fromkeys(filter(None, [self.reference, *cases])))
        )

    def repeat(self, case: AnyCase, trials: int) -> BuildResult:
        """At least this many trials, of a symptom that is counted. A leak gets those that confirm it."""
        self.look(case)
        while self._job.symptom != "leak" and len(case.evidence) < min(trials, self._job.limits.trials):
            again: AnyCase = Case(replace(case.bench, label=f"{case.bench.label}, retest {len(case.evidence)}"))
            if not self._advance(self._light, again, self._beside([again])):
                break
            case.evidence += again.evidence
        return self.recall(case)

    def recall(self, case: AnyCase) -> BuildResult:
        """What the trials so far say."""
        return self._conclude(self._thorough, case, self._beside([case]))

    def refer_to(self, case: AnyCase) -> None:
        self.reference, self._screening = case, None
        result, limits = self.recall(case), self._job.limits
        if result.shown == result.trials and not limits.iterations:
            self._screening = self._examiner(iterations=CLEARING_ITERATIONS, seconds=limits.seconds / SCREEN_SHARE)

    def _examiner(self, **limits: float) -> Examiner[Any]:
        return examiner_for(self._job.model_copy(update={"limits": self._job.limits.model_copy(update=limits)}))

    def _beside(self, cases: Sequence[AnyCase]) -> list[AnyCase]:
        everyone = dict.fromkeys(filter(None, [self.reference, *self.peers, *cases]))
        return [case for case in everyone if case not in self._unavailable]

    def _settle(
        self, examiner: Examiner[Any], cases: Sequence[AnyCase], advancing: Sequence[AnyCase]
    ) -> list[BuildResult]:
        while [case for case in advancing if self._advance(examiner, case, self._beside(cases))]:
            pass
        results = [self._conclude(examiner, case, self._beside(cases)) for case in cases]
        if self.reference is None:
            with suppress(ValueError):
                self.refer_to(cases[[result.outcome for result in results].index("shows")])
        return results

    def _advance(self, examiner: Examiner[Any], case: AnyCase, beside: Sequence[AnyCase]) -> bool:
        try:
            return case not in self._unavailable and examiner.advance(case, beside)
        except BuildUnavailable as error:
            self._unavailable[case] = str(error)
            return False

    def _conclude(self, examiner: Examiner[Any], case: AnyCase, beside: Sequence[AnyCase]) -> BuildResult:
        if case in self._unavailable:
            return case.result(Finding("not_run", self._unavailable[case]))
        return examiner.conclude(case, beside)
