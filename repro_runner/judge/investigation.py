"""The one trial loop, for verdicts, pull requests, searches and the standalone script."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Optional, Sequence

from repro_runner.errors import BuildUnavailable
from repro_runner.judge.conclusion import Conclusion, Objection
from repro_runner.judge.examiner import (
    Examination,
    Examiner,
    TrialOutcome,
    examiner_class,
    examiner_for,
    in_build_order,
)
from repro_runner.judge.launching import Launcher, TrialContext, trial_wanted_by
from repro_runner.judge.lookup import reread
from repro_runner.judge.values import ValueProof
from repro_runner.records.evidence import BuildResult

if TYPE_CHECKING:
    from repro_runner.records.job import AnyJob

AnyExamination = Examination[Any]
FurtherProof = Callable[[Conclusion, Launcher, Launcher], Optional[Objection]]
"""Takes a clear build's conclusion so far, its launcher and the baseline's."""


class Investigation:
    """Gives builds trials in turn until the examiner wants no more, and puts each clear one to the proof.

    A build is always judged `beside` others, since it is clear only in comparison with one that shows the bug.
    `job` is the context's own, unless a search asks with other limits.
    """

    def __init__(
        self, context: TrialContext, job: AnyJob | None = None, further_proof: FurtherProof | None = None
    ) -> None:
        self._context, self._further_proof = context, further_proof
        self._examiner: Examiner[Any] = examiner_for(job or context.job)
        self._values = ValueProof(self._examiner.job)

    def judge(self, examinations: Sequence[AnyExamination], beside: Sequence[AnyExamination] = ()) -> list[Conclusion]:
        """Runs the trials that the examinations need, and concludes each."""
        self.run_trials(examinations, beside)
        return self.conclusions(examinations, beside)

    def run_trials(self, examinations: Sequence[AnyExamination], beside: Sequence[AnyExamination] = ()) -> None:
        """Takes turns, which spreads a slow spell of the machine over all builds."""
        while self.take_turns(examinations, beside):
            pass

    def take_turns(self, examinations: Sequence[AnyExamination], beside: Sequence[AnyExamination] = ()) -> bool:
        """Offers each build one turn, and says whether any wanted it."""
        has_advanced = False
        for position, examination in enumerate(examinations, 1):
            everyone = _available([*beside, *examinations])
            self._look_ahead([*examinations[position:], *examinations[:position]], everyone)
            has_advanced |= self.advance(examination, everyone)
        return has_advanced

    def advance(self, examination: AnyExamination, beside: Sequence[AnyExamination]) -> bool:
        """Gives the build one turn, and says whether it wanted one."""
        if examination.unavailable:
            return False
        if self._examiner.measures_time:
            self._context.stop_looking_ahead()
        try:
            return self._context.answer(
                partial(self._examiner.advance, examination, _available([*beside, examination]))
            )
        except BuildUnavailable as error:
            examination.unavailable = str(error)
            return True

    def sighting(self, examination: AnyExamination, beside: Sequence[AnyExamination] = ()) -> BuildResult:
        """Returns what the trials say of the symptom alone. Its `clear` is unproved, so it is no build's row."""
        if examination.unavailable:
            return examination.result(TrialOutcome("not_run", examination.unavailable))
        return self._context.answer(partial(self._examiner.conclude, examination, _available([*beside, examination])))

    def conclusions(
        self, examinations: Sequence[AnyExamination], beside: Sequence[AnyExamination] = ()
    ) -> list[Conclusion]:
        """Returns what the trials so far say, with `clear` only for a build whose values are right."""
        everyone = list(dict.fromkeys([*beside, *examinations]))
        seen = {each: self.sighting(each, everyone) for each in everyone}
        conclusions = {each: Conclusion(seen[each]) for each in examinations}
        baselines = {each: _baseline_of(each, seen) for each in examinations if seen[each].outcome == "clear"}
        proofs = {each: partial(self._values.check, seen[each], each, baselines[each]) for each in baselines}
        for position, (examination, proof) in enumerate(proofs.items(), 1):
            later = map(trial_wanted_by, list(proofs.values())[position:])
            conclusion, baseline = conclusions[examination], baselines[examination]
            upcoming = [request.launcher for request in later if request]
            # The build that shows is asked about what the proofs find, and then about its bug.
            self._context.expect([*upcoming, baseline] if baseline else upcoming)
            conclusion.values = self._context.answer(proof)
            if self._further_proof and baseline and conclusion.outcome == "clear":
                conclusion.further_objection = self._further_proof(conclusion, examination.launcher, baseline)
        return [conclusions[each] for each in examinations]

    def _look_ahead(self, in_turn: Sequence[AnyExamination], everyone: Sequence[AnyExamination]) -> None:
        """Tells the context which trials the following turns want, as things stand."""
        if not self._examiner.measures_time:
            wanted = (self._examiner.next_trial(each, everyone) for each in _available(in_turn))
            self._context.expect(request.launcher for request in wanted if request)


def read_by_running(context: TrialContext, examinations: Sequence[AnyExamination]) -> None:
    """Gives each build one trial, and looks up in the report what it did.

    If that calls for another symptom or claim, the context's job is changed, and the trials are forgotten.
    """
    job = context.job
    if job.claim.named_op or not examiner_class(job.symptom).may_be_misread:
        return
    investigation = Investigation(context)
    investigation.take_turns(examinations)
    results = [investigation.sighting(each, examinations) for each in in_build_order(examinations)]
    reading = reread(job.symptom, job.claim, job.program, results)
    if reading:
        context.job = job.read_as(*reading)
        for examination in examinations:
            examination.evidence = []


def _available(examinations: Sequence[AnyExamination]) -> list[AnyExamination]:
    return [each for each in dict.fromkeys(examinations) if not each.unavailable]


def _baseline_of(examination: AnyExamination, results: dict[AnyExamination, BuildResult]) -> Launcher | None:
    """Finds the nearest build that shows, an older one if there is any."""
    by_age = in_build_order(list(results))
    position = by_age.index(examination)
    for other in by_age[:position][::-1] + by_age[position:]:
        if results[other].outcome == "shows":
            return other.launcher
    return None
