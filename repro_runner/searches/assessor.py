"""Puts a search's questions to the trial loop, with no more trials than each question needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from repro_runner.isolation import lacking_samples
from repro_runner.judge.conclusion import Conclusion, Objection, objection_to_any_wrong_op
from repro_runner.judge.examiner import Examination, examiner_for
from repro_runner.judge.investigation import AnyExamination, Investigation
from repro_runner.judge.launching import Launcher
from repro_runner.launcher import JobContext
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import Job


class Assessor:
    """Judges each examination beside the `reference`, which is the first one that showed the bug, and any `peers`.

    From the cheapest to the surest, the ways to judge one are `glance`, `assess_briefly`, `assess` and `examine`.
    With all but the first, `clear` means what it does in a verdict: the symptom is gone, and the values are right.
    """

    def __init__(self, context: JobContext, job: Job | None = None) -> None:
        self._context, self._job = context, job or context.job
        self.examiner = examiner_for(self._job)
        self._full = self._with_limits()
        self._quick = self._with_limits(trials=min(self.examiner.trials_to_assess, self._job.limits.trials))
        self._screening: Investigation | None = None
        self.reference: AnyExamination | None = None
        self.peers: list[AnyExamination] = []

    def glance(self, examination: AnyExamination) -> BuildResult:
        """Says only whether the symptom shows, for a program that is thrown away if it does not."""
        if self._screening:
            if not examination.evidence:
                self._screening.advance(examination, self._beside)
            result = self._screening.sighting(examination, self._beside)
            if result.shown == result.trials > 0:
                return replace(result, outcome="shows", reason="")
            if result.outcome != "unsure":
                return result
        self._quick.run_trials([examination], self._beside)
        result = self._quick.sighting(examination, self._beside)
        self._note_any_reference(examination, result)
        return result

    def assess_briefly(self, examination: AnyExamination) -> BuildResult:
        """Is like `assess`, but one short trial will do to show a leak that the reference showed in one."""
        result = self.glance(examination)
        return self.assess(examination) if result.outcome == "clear" else result

    def assess(self, examination: AnyExamination) -> BuildResult:
        """Runs enough trials to say whether it shows this time, though not that a flaky bug is absent."""
        return self.assess_all([examination])[0]

    def assess_all(self, examinations: Sequence[AnyExamination]) -> list[BuildResult]:
        self._quick.run_trials(examinations, self._beside)
        return self._results(examinations)

    def examine(self, *examinations: AnyExamination) -> list[BuildResult]:
        """Judges to the standard of a verdict. The reference gets more trials too, if the comparison needs them."""
        in_turn = dict.fromkeys([self.reference, *examinations] if self.reference else examinations)
        self._full.run_trials(list(in_turn), self._beside)
        return self._results(examinations)

    def repeat(self, examination: AnyExamination, trials: int) -> BuildResult:
        """Runs at least this many trials of a symptom that is counted. A leak gets those that confirm it."""
        self._quick.run_trials([examination], self._beside)
        while self.examiner.counts_trials and len(examination.evidence) < min(trials, self._job.limits.trials):
            label = f"{examination.launcher.label}, retest {len(examination.evidence)}"
            again: AnyExamination = Examination(replace(examination.launcher, label=label))
            self._quick.advance(again, self._beside)
            if not again.evidence:
                break
            examination.evidence += again.evidence
        return self._results([examination])[0]

    def refer_to(self, examination: AnyExamination) -> None:
        self.reference, self._screening = examination, None
        result, limits = self._full.sighting(examination, self._beside), self.examiner.screening_limits()
        if limits and result.shown == result.trials:
            self._screening = self._with_limits(**limits)

    @property
    def _beside(self) -> list[AnyExamination]:
        return [self.reference, *self.peers] if self.reference else self.peers

    def _with_limits(self, **limits: Any) -> Investigation:
        job = self._job.model_copy(update={"limits": replace(self._job.limits, **limits)})
        return Investigation(self._context, job, _further_proof)

    def _results(self, examinations: Sequence[AnyExamination]) -> list[BuildResult]:
        results = [conclusion.result() for conclusion in self._full.conclusions(examinations, self._beside)]
        for examination, result in zip(examinations, results, strict=True):
            self._note_any_reference(examination, result)
        return results

    def _note_any_reference(self, examination: AnyExamination, result: BuildResult) -> None:
        if self.reference is None and result.outcome == "shows":
            self.refer_to(examination)


def _further_proof(conclusion: Conclusion, launcher: Launcher, baseline: Launcher) -> Objection | None:
    return objection_to_any_wrong_op(conclusion) or lacking_samples(launcher, baseline)
