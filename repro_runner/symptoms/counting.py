"""Symptoms that a trial either shows or does not. Trials are added until the builds' counts really differ."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from repro_runner.bench import Bench
from repro_runner.comparison import SIGNIFICANT, build_order, fisher_p
from repro_runner.contract import BuildResult, Outcome
from repro_runner.symptoms.completion import doubt, never_started
from repro_runner.symptoms.examiner import Case, Examiner, Finding
from repro_runner.trial import Trial

Attempt = tuple[Trial, ...]
"""One counted trial: a run, and any companion run that it is compared with."""
Cases = Sequence[Case[Attempt]]

CLEAR_TRIALS = 5  # 4 of 4 against 0 of 5 is the least that reaches p < 0.01
FAILING_TRIALS = 2  # the other failure may be the intermittent one
# Stopping as soon as p is low flatters p, so a bug that comes and goes is held to a stricter level.
SIGNIFICANT_IF_FLAKY = SIGNIFICANT / 10
_WORST_FIRST: tuple[Outcome, ...] = ("shows", "not_run", "other_failure", "unsure", "clear")


@dataclass
class Tally:
    findings: list[Finding] = field(default_factory=list)

    @property
    def finding(self) -> Finding:
        return min(self.findings, key=lambda finding: _WORST_FIRST.index(finding.outcome))

    @property
    def shown(self) -> int:
        return sum(finding.outcome == "shows" for finding in self.findings)

    @property
    def trials(self) -> int:
        return sum(finding.outcome != "not_run" for finding in self.findings)

    def differs_from(self, clear_trials: int) -> bool:
        level = SIGNIFICANT if self.shown == self.trials else SIGNIFICANT_IF_FLAKY
        return fisher_p(self.shown, self.trials, 0, max(clear_trials, CLEAR_TRIALS)) < level


class CountingExaminer(Examiner[Attempt]):
    least_showing_trials = 1
    least_clear_trials = CLEAR_TRIALS

    @abstractmethod
    def symptom_in(self, attempt: Attempt, case: Case[Attempt], cases: Cases) -> Finding | None:
        """A `shows` finding, if the attempt has the reported symptom."""

    def attempt(self, bench: Bench, purpose: str) -> Attempt:
        return (bench.run(purpose, "--seconds", self.limits.seconds, seconds=self.limits.seconds),)

    def without_symptom(self, attempt: Attempt, case: Case[Attempt], cases: Cases, showing: list[Trial]) -> Finding:
        doubts = (doubt(trial, case.bench.program, showing) for trial in attempt)
        return next(filter(None, doubts), Finding("clear"))

    def details(self, case: Case[Attempt], cases: Cases) -> dict[str, object]:
        """Further fields of the BuildResult."""
        return {}

    def advance(self, case: Case[Attempt], cases: Cases) -> bool:
        if case.evidence and not self._needs_more(case, cases):
            return False
        case.evidence.append(self.attempt(case.bench, f"trial {len(case.evidence) + 1}"))
        case.identify(case.evidence[-1][0])
        return True

    def conclude(self, case: Case[Attempt], cases: Cases) -> BuildResult:
        tally = self._tallies(cases)[case]
        return case.result(tally.finding, shown=tally.shown, trials=tally.trials, **self.details(case, cases))

    def _tallies(self, cases: Cases) -> dict[Case[Attempt], Tally]:
        """In the builds' order. Findings are made anew each time, since they depend on the other builds."""
        tried = [case for case in cases if case.evidence]
        tried.sort(key=lambda case: build_order(case.bench.build.name, case.version))
        found = [
            (case, one, never_started(one[0]) or self.symptom_in(one, case, cases))
            for case in tried
            for one in case.evidence
        ]
        showing = [one[0] for _, one, finding in found if finding and finding.outcome == "shows"]
        tallies = {case: Tally() for case in tried}
        for case, one, finding in found:
            tallies[case].findings.append(finding or self.without_symptom(one, case, cases, showing))
        return tallies

    def _needs_more(self, case: Case[Attempt], cases: Cases) -> bool:
        tallies = self._tallies(cases)
        own, count = tallies[case], len(case.evidence)
        if count >= self.limits.trials or self.is_control(case.bench):
            return False
        pairs = _disagreeing_neighbours([tally for other, tally in tallies.items() if not self.is_control(other.bench)])
        undecided = any(not shows.differs_from(clear.trials) for shows, clear in pairs if own is shows or own is clear)
        least = {"shows": self.least_showing_trials, "clear": self.least_clear_trials, "other_failure": FAILING_TRIALS}
        if case.evidence[-1][0].finished:  # one noisy timing should not leave it unsure
            least["unsure"] = self.least_showing_trials
        return undecided or count < least.get(own.finding.outcome, 1)


def _disagreeing_neighbours(tallies: list[Tally]) -> list[tuple[Tally, Tally]]:
    """Each clear build with the nearest showing build on either side: the pairs that a verdict rests on."""
    pairs = []
    for direction in (tallies, tallies[::-1]):
        nearest = None
        for tally in direction:
            if tally.finding.outcome == "shows":
                nearest = tally
            elif nearest and tally.finding.outcome == "clear":
                pairs.append((nearest, tally))
    return pairs
