"""The first line of a verdict, which has to be enough for a maintainer who reads no further."""

from collections.abc import Callable

from repro_runner.judge.comparison import channel_of
from repro_runner.probe.backends import BACKENDS
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.comment.text.prose import Quote
from triagebot.comment.text.units import factor, size
from triagebot.comment.words.cases import cases_not_run, cases_of
from triagebot.comment.words.explanations import explanation_headline
from triagebot.comment.words.isolation import changes_of, varied_op
from triagebot.comment.words.models import libraries_that_differ
from triagebot.comment.words.rows import first_few, machine_name
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, History, MachineVerdict, Verdict, VerdictKind, leak_rate

_WITHOUT_A_RUN: dict[VerdictKind, str] = {
    "out_of_scope": "Out of scope: this is not an MPS bug report.",
    "needs_info": "More information is needed to reproduce this.",
}


def headline(spec: ReproSpec, verdict: Verdict, quote: Quote) -> str:
    deciding = verdict.deciding
    if deciding is None:
        return _WITHOUT_A_RUN.get(verdict.kind, "This could not be run.")
    sentences = [machine_headline(deciding, quote)]
    if spec.is_drafted:
        sentences.append("That is with a program of our own.")
    left_out = [quote(case.label) for case in cases_not_run(spec, deciding.result)]
    if left_out:
        sentences.append(f"Programs in the thread that were not run: {first_few(left_out)}.")
    if len({machine.kind for machine in verdict.machines}) > 1:
        sentences.append(f"That is on {machine_name(deciding.result.machine, quote)}; the machines differ.")
    return " ".join(sentences)


def machine_headline(machine: MachineVerdict, quote: Quote) -> str:
    sentences = [_finding_on_all_programs(machine, quote)]
    leading = machine.leading
    leaking_ops = [build.leaking_op for build in History(leading).showing if build.leaking_op]
    if leaking_ops and machine.kind != "explained":
        sentences.append(f"The leak {'was' if machine.kind in FIXED else 'is'} in {quote(leaking_ops[-1])}.")
    if leading.control and leading.control.outcome == "shows" and machine.kind != "explained":
        device = BACKENDS[leading.device].title
        sentences.append(f"It shows on the CPU too, so the cause is not specific to {device}.")
    if machine.kind in FIXED and any(map(_has_another_wrong_op, machine.result.programs())):
        sentences.append("Another op is wrong on both builds, as noted below.")
    if machine.kind in FIXED and any(map(_has_skipped_neighbours, machine.result.programs())):
        sentences.append("There was no time to try it in all other dtypes, layouts and sizes.")
    differing = [quote(library) for library in libraries_that_differ(machine.result)]
    if differing and machine.kind in (*FIXED, "regressed"):
        sentences.append(f"The builds also differ in their version of {first_few(differing)}.")
    absent = [quote(build.name) for build in leading.builds if build.outcome == "not_run"]
    if absent and machine.kind != "cannot_run":
        sentences.append(f"Not run: {first_few(absent)}.")
    return " ".join(sentences)


def _has_another_wrong_op(program: Result) -> bool:
    history = History(program)
    return bool(history.ran and history.newest.other_divergences)


def _has_skipped_neighbours(program: Result) -> bool:
    return any(build.isolation_skipped for build in History(program).since_last_shown[-1:])


def _finding_on_all_programs(machine: MachineVerdict, quote: Quote) -> str:
    history, cases = History(machine.leading), cases_of(machine.result, quote)

    def cases_that_are(*kinds: VerdictKind) -> str:
        return " and ".join(case.name for case in cases if case.kind in kinds)

    if machine.kind == "partly_fixed" and history.newest.outcome == "shows":
        gone, showing = cases_that_are(*FIXED, "partly_fixed"), cases_that_are("reproducible", "improved")
        return f"Partly fixed: on {_named(history.newest, quote)} it is gone in {gone}, and still shows in {showing}."
    finding = _FINDINGS[machine.kind](history, quote)
    if len(cases) == 1 or machine.kind in ("not_reproduced", "cannot_run") or not cases_that_are(machine.kind):
        return finding
    if all(case.kind == machine.kind for case in cases):
        return f"{finding} That holds for all {len(cases)} cases."
    if unseen := cases_that_are("not_reproduced"):
        return f"{finding} That is for {cases_that_are(machine.kind)}; no build showed {unseen}."
    return f"{finding} That is for {cases_that_are(machine.kind)}."


def _named(build: BuildResult, quote: Quote) -> str:
    return quote(build.version or build.name)


def _regressed(history: History, quote: Quote) -> str:
    assert history.stable
    return f"Regressed: it shows on {_named(history.newest, quote)}, and not on {_named(history.stable, quote)}."


def _improved(history: History, quote: Quote) -> str:
    assert history.leakier
    before, now = leak_rate(history.leakier), leak_rate(history.newest)
    return (
        f"Improved, not fixed: the leak fell {factor(before / now)} times, from {size(before)} per iteration on "
        f"{_named(history.leakier, quote)} to {size(now)} on {_named(history.newest, quote)}."
    )


def _reproducible(history: History, quote: Quote) -> str:
    return f"Reproducible on {_named(history.newest, quote)}."


def _explained(history: History, quote: Quote) -> str:
    assert history.newest.explanation
    return explanation_headline(history.newest.explanation, quote)


def _changed(history: History, quote: Quote) -> str:
    last_shown, newest = _named(history.showing[-1], quote), _named(history.newest, quote)
    other_way = "gives a wrong result" if history.newest.divergence else "fails in another way"
    return f"Changed, not fixed: it shows on {last_shown}, and {newest} {other_way}."


def _fixed_but_for_a_neighbour(history: History, quote: Quote) -> str:
    op, changes = varied_op(history, quote), changes_of(history.failing_neighbours, quote)
    return f"Partly fixed: the program passes on {_named(history.newest, quote)}, but {op} still fails {changes}."


def _fixed_in_stable(history: History, quote: Quote) -> str:
    releases = [build for build in history.wholly_clear if channel_of(build.version) == "release"]
    return f"Fixed in stable: {_gone_in(releases[0], history, quote)}."


def _fixed_in_nightly(history: History, quote: Quote) -> str:
    first_clear = history.wholly_clear[0]
    where = "a source build" if channel_of(first_clear.version) == "source" else "nightly"
    return f"Fixed in {where}: {_gone_in(first_clear, history, quote)}."


def _gone_in(clear: BuildResult, history: History, quote: Quote) -> str:
    return f"it shows on {_named(history.showing[-1], quote)} and is gone in {_named(clear, quote)}"


def _always(sentence: str) -> Callable[[History, Quote], str]:
    return lambda history, quote: sentence


_FINDINGS: dict[VerdictKind, Callable[[History, Quote], str]] = {
    "regressed": _regressed,
    "improved": _improved,
    "reproducible": _reproducible,
    "explained": _explained,
    "changed": _changed,
    "partly_fixed": _fixed_but_for_a_neighbour,
    "fixed_in_stable": _fixed_in_stable,
    "fixed_in_nightly": _fixed_in_nightly,
    "not_reproduced": _always("Not reproduced on any build that ran."),
    "cannot_run": _always("This could not be run on any build."),
    "inconclusive": _always("Inconclusive: these runs do not settle it."),
}
