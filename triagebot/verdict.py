"""Result to Verdict, by the fixed rules in docs/verdicts.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from repro_runner.judge.comparison import SIGNIFICANT, build_order, channel_of, fisher_p
from repro_runner.records.base import Outcome
from repro_runner.records.checking import Record
from repro_runner.records.evidence import IMPROVED_FACTOR, BuildResult, Divergence, Neighbour
from repro_runner.records.result import Result
from triagebot.report.spec import OmittedCase, ReproSpec

VerdictKind = Literal[
    "out_of_scope",
    "needs_info",
    "cannot_run",
    "regressed",
    "improved",
    "reproducible",
    "partly_fixed",
    "explained",
    "changed",
    "fixed_in_stable",
    "fixed_in_nightly",
    "not_reproduced",
    "inconclusive",
]
FIXED: tuple[VerdictKind, ...] = ("fixed_in_stable", "fixed_in_nightly")
STILL_SHOWING: tuple[VerdictKind, ...] = ("regressed", "reproducible", "partly_fixed", "improved")
_WORST_FIRST: tuple[VerdictKind, ...] = (
    *STILL_SHOWING,
    *("changed", "inconclusive", "fixed_in_nightly", "fixed_in_stable", "explained", "not_reproduced", "cannot_run"),
)


class MachineVerdict(Record):
    kind: VerdictKind
    result: Result
    omitted_cases: list[OmittedCase] = []
    """The thread's programs that were never given to this machine."""
    doubtful: list[int] = []
    """The positions, among the result's programs, of those that nobody says fail."""

    @property
    def cases_not_run(self) -> list[OmittedCase]:
        return _cases_that_failed_to_run(self.result) + self.omitted_cases

    @property
    def wrong_ops(self) -> list[Divergence]:
        """The ops that are wrong on the newest build, in any program, though the reported symptom is gone there."""
        return [divergence for program in self.result.programs() for divergence in History(program).wrong_ops]

    @property
    def is_fixed_as_far_as_it_ran(self) -> bool:
        return _of_programs(self.result) in FIXED

    @property
    def leading(self) -> Result:
        """The program that the verdict is about: the first that has it, or for a partial fix one that still shows."""
        wanted = STILL_SHOWING if self.kind == "partly_fixed" else (self.kind,)
        programs = self.result.programs()
        fitting = [program for program in programs if kind_of(program) in wanted]
        # A program that shows says more than one of which only a neighbour does.
        return min(fitting, key=lambda program: kind_of(program) == "partly_fixed", default=programs[0])


class Verdict(Record):
    kind: VerdictKind
    """The worst of the machines'."""
    machines: list[MachineVerdict] = []
    """Under `needs_info` they are the runs of our own draft, and none of them decides."""

    @property
    def deciding(self) -> MachineVerdict | None:
        return next((machine for machine in self.machines if machine.kind == self.kind), None)


def in_order(builds: Sequence[BuildResult]) -> list[BuildResult]:
    """Oldest first. One that could not be had has no version, and goes last."""
    return sorted(
        builds, key=lambda build: (build.version is None, build_order(build.name, build.version, build.position))
    )


class History:
    """The builds that ran on one machine, oldest first."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.device = result.device
        self.ran = [build for build in in_order(result.builds) if build.outcome != "not_run"]
        self.showing = [build for build in self.ran if build.outcome == "shows"]

    @property
    def newest(self) -> BuildResult:
        return self.ran[-1]

    @property
    def stable(self) -> BuildResult | None:
        named = [build for build in self._result.builds if build.name == "stable"]
        releases = [build for build in self.ran if channel_of(build.version) == "release"]
        return next(reversed(named or releases), None)

    @property
    def since_last_shown(self) -> list[BuildResult]:
        if not self.showing:
            return []
        return self.ran[self.ran.index(self.showing[-1]) + 1 :]

    @property
    def failing_neighbours(self) -> list[Neighbour]:
        """The variations of the bug's call that still show it on a clear build, and have not passed on a later one."""
        return _failing_neighbours(self.since_last_shown)

    @property
    def wrong_ops(self) -> list[Divergence]:
        """The ops that are certainly wrong on the newest build, if that is clear of the reported symptom."""
        if not self.ran or self.newest.outcome != "clear":
            return []
        return self.newest.other_divergences

    @property
    def wholly_clear(self) -> list[BuildResult]:
        """The builds since the last one that showed the bug, in the program or in a neighbour, or had a wrong op."""
        later = self.since_last_shown
        for count in range(len(later), 0, -1):
            if _failing_neighbours(later[:count]) or later[count - 1].other_divergences:
                return later[count:]
        return later

    @property
    def leakier(self) -> BuildResult | None:
        """An older build whose leak has fallen to under half on the newest."""
        faster = [build for build in self.showing if _has_fallen(build, self.newest)]
        faster = [build for build in faster if not self.other_suspects(build, self.newest)]
        return faster[-1] if faster else None

    def other_suspects(self, shows: BuildResult, later: BuildResult) -> list[str]:
        """List the model libraries that could account for a difference between two builds as well as torch could."""
        if any(neighbour.outcome == "clear" for neighbour in later.neighbours):
            return []  # the faulty call was run there by itself, in plain torch
        versions: dict[str, set[str]] = {}
        for entry in self._result.libraries:
            if entry.build in (shows.name, later.name):
                versions.setdefault(entry.library, set()).add(entry.version)
        return [library for library, its_versions in versions.items() if len(its_versions) > 1]

    def really_differ(self, shows: BuildResult, clear: BuildResult) -> bool:
        """The same wheel twice proves nothing, and neither do a few lucky passes."""
        is_known_by_version = shows.position is None and channel_of(shows.version) != "source"  # CI's go by commit
        is_same_wheel = is_known_by_version and shows.version == clear.version
        if clear.outcome != "clear" or is_same_wheel or shows.shown > shows.trials or self.other_suspects(shows, clear):
            return False
        return self._result.symptom == "leak" or fisher_p(shows.shown, shows.trials, 0, clear.trials) < SIGNIFICANT

    def is_regressed(self) -> bool:
        is_unreleased = self.newest.outcome == "shows" and channel_of(self.newest.version) != "release"
        return is_unreleased and self.stable is not None and self.really_differ(self.newest, self.stable)

    def is_explained(self) -> bool:
        """A mistake in the program shows on every build. Only rounding can differ between two healthy ones."""
        explanation = self.newest.explanation
        if self.newest.outcome != "shows" or explanation is None:
            return False
        return explanation.kind == "rounding" or all(build.outcome != "clear" for build in self.ran)

    def is_fixed(self) -> bool:
        later = self.since_last_shown
        return bool(later) and all(self.really_differ(self.showing[-1], build) for build in later)

    def is_fixed_in_a_release(self) -> bool:
        return self.is_fixed() and any(channel_of(build.version) == "release" for build in self.wholly_clear)

    def is_partly_fixed(self) -> bool:
        return self.is_fixed() and bool(self.failing_neighbours or self.wrong_ops)


def _failing_neighbours(builds: Sequence[BuildResult]) -> list[Neighbour]:
    failing: dict[tuple[str | None, str], Neighbour] = {}
    for build in builds:
        for neighbour in build.neighbours:
            key = (neighbour.op or build.neighbours_of, neighbour.change)
            if neighbour.still_shows:
                failing[key] = neighbour
            elif neighbour.outcome == "clear":
                failing.pop(key, None)
    return list(failing.values())


def leak_rate(build: BuildResult) -> float:
    """Bytes per iteration, or 0 for a build that shows no leak."""
    if build.outcome != "shows" or build.memory is None or build.memory.counter is None:
        return 0
    return build.memory.bytes_per_iteration or 0


def _has_fallen(before: BuildResult, now: BuildResult) -> bool:
    """Says whether both the fastest leak and the sum of all have fallen.

    Either alone could mislead: counters overlap on a Mac, and a leak may have moved to another counter or loop.
    """
    if not before.memory or not now.memory or now.memory.may_be_more:
        return False
    if not 0 < IMPROVED_FACTOR * leak_rate(now) < leak_rate(before):
        return False
    if before.memory.total_bytes is None or now.memory.total_bytes is None:
        return True  # an earlier release stored it, and measured only the one rate
    return IMPROVED_FACTOR * now.memory.total_bytes < before.memory.total_bytes


_RULES: dict[VerdictKind, Callable[[History], object]] = {
    "cannot_run": lambda history: not history.ran,
    "explained": History.is_explained,
    "regressed": History.is_regressed,
    "improved": lambda history: history.leakier,
    "reproducible": lambda history: history.newest.outcome == "shows",
    "changed": lambda history: history.showing and history.newest.outcome == "other_failure",
    "partly_fixed": History.is_partly_fixed,
    "fixed_in_stable": History.is_fixed_in_a_release,
    "fixed_in_nightly": History.is_fixed,
    "not_reproduced": lambda history: all(build.outcome == "clear" for build in history.ran),
}


def kind_of(program: Result) -> VerdictKind:
    """The verdict on one program by itself."""
    history = History(program)
    return next((kind for kind, fits in _RULES.items() if fits(history)), "inconclusive")


def _of_programs(result: Result) -> VerdictKind:
    """The worst verdict among the thread's programs, or `partly_fixed` where one is fixed and another still shows."""
    first, *further = result.programs()
    first_kind = kind_of(first)
    kinds = [first_kind]
    for case, program in zip(result.cases, further, strict=True):
        kind = kind_of(program)
        if case.is_alternative and kind in FIXED:
            # Another reading never grants "fixed": what it showed may not be the reported bug.
            if first_kind not in (*FIXED, *STILL_SHOWING):
                kinds.append("inconclusive")
        elif _bears_on_the_verdict(program):
            kinds.append(kind)
    worst = min(kinds, key=_WORST_FIRST.index)
    if worst in ("reproducible", "improved") and any(kind in (*FIXED, "partly_fixed") for kind in kinds):
        return "partly_fixed"
    # The report's own program has to have run before it is called fixed, and only its own mistake explains it.
    if worst in FIXED and first_kind == "cannot_run":
        return "inconclusive"
    if worst in FIXED and any(History(program).wrong_ops for program in further):
        return "partly_fixed"
    return first_kind if worst == "explained" else worst


def _bears_on_the_verdict(case: Result) -> bool:
    """A further case counts if it showed on some build, or does not pass on the newest. The others are only named."""
    history = History(case)
    return bool(history.showing) or (bool(history.ran) and history.newest.outcome != "clear")


def newest_outcome(result: Result) -> Outcome:
    """The worst that any of the thread's programs did on the newest build. A further case may not have run."""
    first, *further = [in_order(program.builds)[-1] for program in result.programs()]
    builds = [first, *(build for build in further if build.outcome != "not_run")]
    outcomes = [build.outcome for build in builds]
    if "shows" in outcomes or any(History(program).failing_neighbours for program in result.programs()):
        return "shows"
    if any(build.other_divergences for build in builds):
        return "other_failure"
    return next((outcome for outcome in outcomes if outcome != "clear"), "clear")


def _cases_that_failed_to_run(result: Result) -> list[OmittedCase]:
    """Returns the further cases that did not run on the first program's newest build."""
    first, *further = map(History, result.programs())
    failed = []
    for case, history in zip(result.cases, further, strict=True):
        if not case.is_alternative and first.ran and all(build.name != first.newest.name for build in history.ran):
            reasons = [build.reason for build in case.builds if build.name == first.newest.name and build.reason]
            failed.append(OmittedCase(label=case.label, reason=reasons[0] if reasons else "no build could run it"))
    return failed


def _cases_left_out(spec: ReproSpec, result: Result) -> list[OmittedCase]:
    answered = sum(not case.is_alternative for case in result.cases)
    reason = "this runner is too old to run further cases"
    return [OmittedCase(label=case.label, reason=reason) for case in spec.cases[answered:]] + spec.omitted_cases


def _of_a_machine(result: Result, omitted: list[OmittedCase], doubtful: list[int]) -> MachineVerdict:
    """Decides on one machine. A case that was not run may still fail, so the issue is then partly fixed at best."""
    kind = _of_programs(result)
    claimed = [program for position, program in enumerate(result.programs()) if position not in doubtful]
    if kind in FIXED and not any(kind_of(program) in FIXED for program in claimed):
        kind = "inconclusive"
    if kind in FIXED and (omitted or _cases_that_failed_to_run(result)):
        kind = "partly_fixed"
    return MachineVerdict(kind=kind, result=result, omitted_cases=omitted, doubtful=doubtful)


def _of_machines(machines: list[MachineVerdict]) -> Verdict:
    kinds: list[VerdictKind] = [machine.kind for machine in machines] or ["cannot_run"]
    return Verdict(kind=min(kinds, key=_WORST_FIRST.index), machines=machines)


def verdict_without_running(spec: ReproSpec, *, forced: bool = False) -> Verdict | None:
    """None if there is something to run. `forced` is a person's explicit request, which overrides the scope."""
    if not spec.in_scope and not forced:
        return Verdict(kind="out_of_scope")
    if spec.test:
        return None if forced else Verdict(kind="cannot_run")
    if spec.is_drafted or (spec.runnable and spec.symptom):
        return None
    if spec.obstacle and not spec.missing:
        return Verdict(kind="cannot_run")
    return Verdict(kind="needs_info")


def decide(spec: ReproSpec, results: Sequence[Result], *, forced: bool = False) -> Verdict:
    """`results` has one Result for each machine."""
    without_running = verdict_without_running(spec, forced=forced)
    if without_running:
        return without_running
    doubtful = [position for position, case in enumerate(spec.cases, 1) if case.is_doubtful]
    verdict = _of_machines([_of_a_machine(result, _cases_left_out(spec, result), doubtful) for result in results])
    if spec.is_drafted and not _shows_a_bug(verdict):
        # The program is our guess at the reporter's, so that it passes proves nothing.
        return Verdict(kind="needs_info", machines=verdict.machines)
    return verdict


def _shows_a_bug(verdict: Verdict) -> bool:
    return verdict.kind != "explained" and any(History(machine.result).showing for machine in verdict.machines)


def is_news(before: Verdict, after: Verdict) -> bool:
    """Whether the verdict changed, and not only because a build, a neighbour or a machine gave no answer this time."""
    if after.kind in (before.kind, "cannot_run", "inconclusive"):
        return False
    if after.deciding is None:
        return True
    earlier = {_machine_key(machine.result): machine for machine in before.machines}
    machines = []
    for now in after.machines:
        then = earlier.pop(_machine_key(now.result), None)
        filled = _with_gaps_filled(now.result, then.result if then else None)
        machines.append(_of_a_machine(filled, now.omitted_cases, now.doubtful))
    if len(after.machines) < len(before.machines):
        machines += earlier.values()
    return _of_machines(machines).kind != before.kind


def _machine_key(result: Result) -> tuple[str, str]:
    return result.machine.chip, result.machine.system


def _with_gaps_filled(result: Result, earlier: Result | None) -> Result:
    if earlier is None:
        return result
    earlier_cases = {case.label: case.builds for case in earlier.cases}
    cases = [
        case.model_copy(update={"builds": _filled(case.builds, earlier_cases.get(case.label, []))})
        for case in result.cases
    ]
    return result.model_copy(update={"builds": _filled(result.builds, earlier.builds), "cases": cases})


def _filled(builds: list[BuildResult], earlier: list[BuildResult]) -> list[BuildResult]:
    known = {build.name: build for build in earlier}
    return [_with_earlier_answers(now, known.get(now.name, now)) for now in builds]


def _with_earlier_answers(now: BuildResult, earlier: BuildResult) -> BuildResult:
    """The earlier row if this one has no answer, and otherwise the earlier neighbours that have none this time."""
    if now.outcome in ("not_run", "unsure"):
        return earlier
    answered = {
        (each.op or now.neighbours_of, each.change) for each in now.neighbours if each.outcome in ("clear", "not_run")
    }
    unanswered = [
        each for each in earlier.neighbours if (each.op or earlier.neighbours_of, each.change) not in answered
    ]
    return replace(now, neighbours=[*unanswered, *now.neighbours])
