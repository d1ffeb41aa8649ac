"""Judges a search's programs and builds by the rules of a verdict, with no more trials than each question needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repro_runner.errors import BuildUnavailable
from repro_runner.judge.examiner import TrialOutcome
from repro_runner.judge.symptoms import Examination, Examiner, examiner_for
from repro_runner.judge.symptoms.leak.examiner import CLEARING_ITERATIONS, SCREEN_SHARE
from repro_runner.records.base import Symptom
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job

AnyExamination = Examination[Any]

# One trial says whether most symptoms showed. A leak needs its second trial, and a timing the median of three.
TRIALS_TO_ASSESS: dict[Symptom, int] = {"leak": 20, "slow": 3}


class Assessor:
    """An examination is one program on one build, with its trials so far.

    Each is judged beside the `reference`, which is the first one that showed the bug, and beside any `peers`.
    From the cheapest to the surest, the ways to judge one are `assess_briefly`, `assess` and `examine`.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._thorough = examiner_for(job)
        self._light = self._examiner(trials=min(TRIALS_TO_ASSESS.get(job.symptom, 1), job.limits.trials))
        self._screening: Examiner[Any] | None = None
        self._unavailable: dict[AnyExamination, str] = {}
        self.reference: AnyExamination | None = None
        self.peers: list[AnyExamination] = []

    def assess_briefly(self, examination: AnyExamination) -> BuildResult:
        """Like `assess`, but one short trial will do for a leak that the reference showed in one."""
        if self._screening is None or self._job.symptom != "leak":
            return self.assess(examination)
        if not examination.evidence:
            self._advance(self._screening, examination, self._beside([examination]))
        result = self._conclude(self._screening, examination, self._beside([examination]))
        if result.shown == result.trials > 0:
            return replace(result, outcome="shows", reason="")
        return self.assess(examination) if result.outcome == "unsure" else result

    def assess(self, examination: AnyExamination) -> BuildResult:
        """Runs enough trials to say whether it shows this time, though not that a flaky bug is absent."""
        return self.assess_all([examination])[0]

    def assess_all(self, examinations: Sequence[AnyExamination]) -> list[BuildResult]:
        return self._settle(self._light, examinations, advancing=examinations)

    def examine(self, *examinations: AnyExamination) -> list[BuildResult]:
        """To the standard of a verdict. The reference gets more trials too, if the comparison needs them."""
        return self._settle(self._thorough, examinations, advancing=_distinct([self.reference, *examinations]))

    def repeat(self, examination: AnyExamination, trials: int) -> BuildResult:
        """At least this many trials, of a symptom that is counted. A leak gets those that confirm it."""
        self.assess(examination)
        while self._job.symptom != "leak" and len(examination.evidence) < min(trials, self._job.limits.trials):
            label = f"{examination.launcher.label}, retest {len(examination.evidence)}"
            again: AnyExamination = Examination(replace(examination.launcher, label=label))
            if not self._advance(self._light, again, self._beside([again])):
                break
            examination.evidence += again.evidence
        return self.recall(examination)

    def recall(self, examination: AnyExamination) -> BuildResult:
        """What the trials so far say."""
        return self._conclude(self._thorough, examination, self._beside([examination]))

    def refer_to(self, examination: AnyExamination) -> None:
        self.reference, self._screening = examination, None
        result, limits = self.recall(examination), self._job.limits
        if result.shown == result.trials and not limits.iterations:
            self._screening = self._examiner(iterations=CLEARING_ITERATIONS, seconds=limits.seconds / SCREEN_SHARE)

    def _examiner(self, **limits: Any) -> Examiner[Any]:
        return examiner_for(self._job.model_copy(update={"limits": replace(self._job.limits, **limits)}))

    def _beside(self, examinations: Sequence[AnyExamination]) -> list[AnyExamination]:
        everyone = _distinct([self.reference, *self.peers, *examinations])
        return [examination for examination in everyone if examination not in self._unavailable]

    def _settle(
        self, examiner: Examiner[Any], examinations: Sequence[AnyExamination], advancing: Sequence[AnyExamination]
    ) -> list[BuildResult]:
        """Those that are `advancing` get trials in turn, until none of them wants another."""
        has_advanced = True
        while has_advanced:
            has_advanced = False
            for examination in advancing:
                has_advanced |= self._advance(examiner, examination, self._beside(examinations))
        results = [self._conclude(examiner, examination, self._beside(examinations)) for examination in examinations]
        for examination, result in zip(examinations, results, strict=True):
            if self.reference is None and result.outcome == "shows":
                self.refer_to(examination)
        return results

    def _advance(self, examiner: Examiner[Any], examination: AnyExamination, beside: Sequence[AnyExamination]) -> bool:
        try:
            return examination not in self._unavailable and examiner.advance(examination, beside)
        except BuildUnavailable as error:
            self._unavailable[examination] = str(error)
            return False

    def _conclude(
        self, examiner: Examiner[Any], examination: AnyExamination, beside: Sequence[AnyExamination]
    ) -> BuildResult:
        if examination in self._unavailable:
            return examination.result(TrialOutcome("not_run", self._unavailable[examination]))
        return examiner.conclude(examination, beside)


def _distinct(examinations: Sequence[AnyExamination | None]) -> list[AnyExamination]:
    return [examination for examination in dict.fromkeys(examinations) if examination is not None]
