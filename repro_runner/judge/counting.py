"""Symptoms that a trial either shows or does not. Trials are added until the builds' counts really differ."""

from __future__ import annotations

from abc import abstractmethod
from typing import Sequence, Tuple

from repro_runner.judge.comparison import SIGNIFICANT, fisher_p
from repro_runner.judge.completion import doubt, is_part_of_the_repro, never_started
from repro_runner.judge.examiner import Examination, Examiner, TrialOutcome, in_build_order
from repro_runner.judge.launching import Launcher
from repro_runner.judge.output.messages import same_message
from repro_runner.judge.refusals import cpu_refuses_too, is_ordinary, takes_the_place_of_a_crash
from repro_runner.judge.statements import lines_holding, statement_lines
from repro_runner.judge.tally import Tally
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.records.evidence import BuildResult, Failure

Attempt = Tuple[Trial, ...]
"""One counted trial: a run, and any companion run that it is compared with."""
Cases = Sequence[Examination[Attempt]]

CLEAR_TRIALS = 5  # 4 of 4 against 0 of 5 is the least that reaches p < 0.01
FAILING_TRIALS = 2  # the other failure may be the intermittent one
# Stopping as soon as p is low flatters p, so a bug that comes and goes is held to a stricter level.
SIGNIFICANT_IF_FLAKY = SIGNIFICANT / 10


class CountingExaminer(Examiner[Attempt]):
    least_showing_trials = 1
    least_clear_trials = CLEAR_TRIALS

    @abstractmethod
    def symptom_in(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases
    ) -> TrialOutcome | None:
        """A `shows` finding, if the attempt has the reported symptom."""

    def attempt(self, launcher: Launcher, purpose: str) -> Attempt:
        return (launcher.trial(purpose, Plan(seconds=self.limits.seconds), seconds=self.limits.seconds),)

    def further_attempt(self, examination: Examination[Attempt], purpose: str, showing: list[Attempt]) -> Attempt:
        """Each attempt after the first. `showing` are those of any build that had the symptom."""
        return self.attempt(examination.launcher, purpose)

    def could_have_shown(self, attempt: Attempt, showing: list[Attempt]) -> bool:
        return True

    def without_symptom(
        self, attempt: Attempt, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]
    ) -> TrialOutcome:
        refusals = self._refusals(examination, examinations, showing)

        def is_the_fix(failure: Failure) -> bool:
            # On a GPU the same error may surface at a later line, where the program first waits for it.
            return any(same_message(refusal.message, failure.message) for refusal in refusals)

        for trial in attempt:
            if found := doubt(trial, examination.launcher.program, showing, is_the_fix=is_the_fix):
                return found
        if refusals:
            beside = "in place of crashing" if self.job.device == "cpu" else "as the CPU does"
            return TrialOutcome("clear", f"it refuses the call in plain words, {beside}", refusals[0])
        return TrialOutcome("clear")

    def failing_lines(self, trial: Trial) -> list[int]:
        """Where a trial that has the symptom has it. Only there can a new error be the fix."""
        return []

    def _refusals(self, examination: Examination[Attempt], examinations: Cases, showing: list[Trial]) -> list[Failure]:
        """The build's new errors that are the fix: ordinary ones, from the reported call, where that is invalid."""
        program = examination.launcher.program
        lines = [line for trial in showing for line in self.failing_lines(trial)]
        call = statement_lines(
            program, lines if showing else lines_holding(program, self.claim.failing_statement or "")
        )
        by_age = [other for other in in_build_order(examinations) if other.launcher.program == program]
        baselines = [
            other for other in by_age if any(attempt[0] is seen for attempt in other.evidence for seen in showing)
        ]
        errors: dict[object, Failure] = {}
        for trial in (trial for attempt in examination.evidence for trial in attempt):
            caught = [event for event in trial.raised("caught") if not is_part_of_the_repro(event, showing)]
            for event in trial.raised("exception") + caught:
                errors[(event.message, *event.lines)] = event.failure
        candidates = [error for error in errors.values() if call & set(error.lines) and self._is_new_and_plain(error)]
        if examination.launcher.device != "cpu":
            launchers = [other.launcher for other in baselines]
            return [error for error in candidates if cpu_refuses_too(error, examination.launcher, launchers)]
        if self.is_control(examination.launcher):
            return []
        older = [other for other in by_age[: by_age.index(examination)] if other not in baselines]
        trials = [attempt[0] for other in older for attempt in other.evidence]
        return [error for error in candidates if takes_the_place_of_a_crash(error, self.claim, showing, trials)]

    def _is_in_set_up(self, failure: Failure, program: str) -> bool:
        reported = statement_lines(program, lines_holding(program, self.claim.failing_statement or ""))
        return bool(reported and failure.lines) and max(failure.lines) < min(reported)

    def _is_new_and_plain(self, error: Failure) -> bool:
        reported = self.claim.error_message
        return is_ordinary(error) and not (reported and same_message(reported, error.message))

    def details(self, examination: Examination[Attempt], examinations: Cases) -> dict[str, object]:
        """Further fields of the BuildResult."""
        return {}

    def advance(self, examination: Examination[Attempt], examinations: Cases) -> bool:
        if not self.wants_more(examination, examinations):
            return False
        purpose = f"trial {len(examination.evidence) + 1}"
        if examination.evidence:
            showing = [attempt for _, attempt, finding in self._sightings(examinations) if _shows(finding)]
            examination.evidence.append(self.further_attempt(examination, purpose, showing))
        else:
            examination.evidence.append(self.attempt(examination.launcher, purpose))
        examination.identify(examination.evidence[-1][0])
        return True

    def conclude(self, examination: Examination[Attempt], examinations: Cases) -> BuildResult:
        tally = self._tallies(examinations)[examination]
        return examination.result(
            tally.worst, shown=tally.shown, trials=tally.trials, **self.details(examination, examinations)
        )

    def _sightings(self, examinations: Cases) -> list[tuple[Examination[Attempt], Attempt, TrialOutcome | None]]:
        """Each attempt in the builds' order, with its finding if it has the symptom or never started."""
        return [
            (examination, attempt, never_started(attempt[0]) or self.symptom_in(attempt, examination, examinations))
            for examination in in_build_order(examinations)
            for attempt in examination.evidence
        ]

    def _tallies(self, examinations: Cases) -> dict[Examination[Attempt], Tally]:
        """In the builds' order. Findings are made anew each time, since they depend on the other builds."""
        sightings = self._sightings(examinations)
        showing = [attempt for _, attempt, finding in sightings if _shows(finding)]
        tallies: dict[Examination[Attempt], Tally] = {}
        for examination, attempt, sighting in sightings:
            finding = sighting or self.without_symptom(
                attempt, examination, examinations, [seen[0] for seen in showing]
            )
            tally = tallies.setdefault(examination, Tally())
            tally.findings.append(finding)
            tally.blind += finding.outcome == "clear" and not self.could_have_shown(attempt, showing)
        return tallies

    def wants_more(self, examination: Examination[Attempt], examinations: Cases) -> bool:
        if not examination.evidence:
            return True
        tallies = self._tallies(examinations)
        own = tallies[examination]
        count = len(examination.evidence) - own.blind
        if count >= self.limits.trials or self.is_control(examination.launcher):
            return False
        pairs = _disagreeing_neighbours(
            [tally for other, tally in tallies.items() if not self.is_control(other.launcher)]
        )
        undecided = any(not _differ(shows, clear) for shows, clear in pairs if own is shows or own is clear)
        least = {"shows": self.least_showing_trials, "clear": self.least_clear_trials, "other_failure": FAILING_TRIALS}
        if examination.evidence[-1][0].finished:  # one noisy timing should not leave it unsure
            least["unsure"] = self.least_showing_trials
        return undecided or count < least.get(own.worst.outcome, 1)


def _differ(showing: Tally, clear: Tally) -> bool:
    """Says whether the counts really differ, or will once the clear build has had its least number of trials."""
    level = SIGNIFICANT if showing.shown == showing.trials else SIGNIFICANT_IF_FLAKY
    return fisher_p(showing.shown, showing.trials, 0, max(clear.trials, CLEAR_TRIALS)) < level


def _shows(finding: TrialOutcome | None) -> bool:
    return finding is not None and finding.outcome == "shows"


def _disagreeing_neighbours(tallies: list[Tally]) -> list[tuple[Tally, Tally]]:
    """Each clear build with the nearest showing build on either side: the pairs that a verdict rests on."""
    pairs = []
    for direction in (tallies, tallies[::-1]):
        nearest = None
        for tally in direction:
            if tally.worst.outcome == "shows":
                nearest = tally
            elif nearest and tally.worst.outcome == "clear":
                pairs.append((nearest, tally))
    return pairs
