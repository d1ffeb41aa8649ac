"""The headline and the notes under it, in fixed wording. They say what was measured, and guess no cause."""

from collections.abc import Iterator

from repro_runner.comparison import channel_of
from repro_runner.contract import BuildResult, Claim, Machine, Result
from triagebot.comment.text.units import figure, size
from triagebot.comment.words.cases import cases_not_run, cases_of, claim_about
from triagebot.comment.words.explanations import explanation_headline, explanation_notes
from triagebot.comment.words.rows import Quote, clean_up_note, first_wrong_op, plain_or_quoted
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, STILL_SHOWING, History, MachineVerdict, Verdict, VerdictKind

UNSTATED_SYMPTOM = "what goes wrong when the code runs, and what was expected"
NAMED_IN_A_HEADLINE = 3
NOTABLE_FACTOR = 2  # between our rate and the report's


def headline(spec: ReproSpec, verdict: Verdict, quote: Quote) -> str:
    if verdict.deciding:
        sentences = [machine_headline(verdict.deciding, quote)]
        if left_out := [quote(case.label) for case in cases_not_run(spec, verdict.deciding.result)]:
            sentences.append(f"Programs in the thread that were not run: {_first_few(left_out)}.")
        if len({machine.kind for machine in verdict.machines}) > 1:
            sentences.append(f"That is on {machine_name(verdict.deciding.result.machine, quote)}; the machines differ.")
        return " ".join(sentences)
    if verdict.kind == "out_of_scope":
        return "Out of scope: this is not an MPS bug report."
    if verdict.kind == "needs_info":
        return "More information is needed to reproduce this."
    return "This could not be run."


def _first_few(names: list[str]) -> str:
    rest = len(names) - NAMED_IN_A_HEADLINE
    return ", ".join(names[:NAMED_IN_A_HEADLINE]) + (f" and {rest} more" if rest > 0 else "")


def machine_name(machine: Machine, quote: Quote) -> str:
    return quote(f"{machine.chip}, {machine.system}")


def machine_headline(machine: MachineVerdict, quote: Quote) -> str:
    sentences = [_finding_on_all_programs(machine, quote)]
    leading = machine.leading
    if leading.control and leading.control.outcome == "shows" and machine.kind != "explained":
        sentences.append("It shows on the CPU too, so the cause is not specific to MPS.")
    if machine.kind in FIXED and any(
        History(one).ran and History(one).newest.other_divergences for one in machine.result.programs()
    ):
        sentences.append("Another op is wrong on both builds, as noted below.")
    absent = [quote(build.name) for build in leading.builds if build.outcome == "not_run"]
    if absent and machine.kind != "cannot_run":
        sentences.append(f"Not run: {', '.join(absent)}.")
    return " ".join(sentences)


def _finding_on_all_programs(machine: MachineVerdict, quote: Quote) -> str:
    cases = cases_of(machine.result, quote)
    if not machine.result.cases or machine.kind in ("not_reproduced", "cannot_run"):
        return _finding(machine.kind, machine.leading, quote)

    def titles(*kinds: VerdictKind) -> str:
        return " and ".join(case.name for case in cases if case.kind in kinds)

    if machine.kind == "partly_fixed":
        newest = History(machine.leading).newest
        version = quote(newest.version or newest.name)
        return (
            f"Partly fixed: on {version} it is gone in {titles(*FIXED)}, and still shows in {titles(*STILL_SHOWING)}."
        )
    finding = _finding(machine.kind, machine.leading, quote)
    if all(case.kind == machine.kind for case in cases):
        return f"{finding} That holds for all {len(cases)} cases."
    if not titles(machine.kind):
        return finding
    unseen = titles("not_reproduced")
    return f"{finding} That is for {titles(machine.kind)}" + (f"; no build showed {unseen}." if unseen else ".")


def _finding(kind: VerdictKind, result: Result, quote: Quote) -> str:
    def named(build: BuildResult | None) -> str:
        return quote(build.version or build.name) if build else ""

    history = History(result)
    if kind == "explained" and history.newest.explanation:
        return explanation_headline(history.newest.explanation, quote)
    newest, last_shown = (named(builds[-1]) if builds else "" for builds in (history.ran, history.showing))
    later = history.since_last_shown
    if kind == "fixed_in_stable":
        later = [build for build in later if channel_of(build.version) == "release"]
    fixed = f"it shows on {last_shown} and is gone in {named(later[0] if later else None)}."
    where = "a source build" if later and channel_of(later[0].version) == "source" else "nightly"
    other_way = "gives a wrong result" if history.ran and history.newest.divergence else "fails in another way"
    return {
        "regressed": f"Regressed: it shows on {newest}, and not on {named(history.stable)}.",
        "improved": f"Improved, not fixed: {newest} still leaks, at under half the rate of "
        f"{named(history.leakier) if history.ran else ''}.",
        "reproducible": f"Reproducible on {newest}.",
        "changed": f"Changed, not fixed: it shows on {last_shown}, and {newest} {other_way}.",
        "fixed_in_stable": f"Fixed in stable: {fixed}",
        "fixed_in_nightly": f"Fixed in {where}: {fixed}",
        "not_reproduced": "Not reproduced on any build that ran.",
        "cannot_run": "This could not be run on any build.",
    }.get(kind, "Inconclusive: these runs do not settle it.")


def notes(spec: ReproSpec, verdict: Verdict, quote: Quote) -> list[str]:
    if verdict.deciding:
        return list(machine_notes(spec, verdict.deciding, quote))
    if verdict.kind == "out_of_scope":
        return [f"Why: {quote(spec.scope_reason)}"] if spec.scope_reason else []
    if verdict.kind == "needs_info":
        return [f"Missing: {quote(what)}" for what in spec.missing or [UNSTATED_SYMPTOM]]
    if spec.test:
        return ["A disabled test is run only on request."]
    return [f"Why: {quote(spec.obstacle)}"] if spec.obstacle else []


def machine_notes(spec: ReproSpec, machine: MachineVerdict, quote: Quote) -> Iterator[str]:
    result, history = machine.leading, History(machine.leading)
    claim = claim_about(result, machine.result, spec)
    if history.ran and history.newest.explanation:
        yield from explanation_notes(history, quote)
    if machine.kind == "not_reproduced":
        yield 'That is not the same as "fixed": no build showed it here, so there was nothing to compare.'
    if machine.kind in ("not_reproduced", *FIXED):
        yield from _machine_difference(spec, result, quote, always=machine.kind == "not_reproduced")
    if machine.kind == "fixed_in_nightly" and history.stable and history.stable.outcome == "shows":
        yield "Stable still has it, so the fix is a backport candidate."
    if machine.kind == "inconclusive" and history.since_last_shown and history.newest.outcome == "clear":
        yield "The newest build passed, but these counts do not rule out luck."
    yield from list(filter(None, (clean_up_note(build, quote) for build in history.showing)))[-1:]
    for build in history.showing[-1:]:
        yield from _unlike_the_report(claim, build, quote)
    yield from _other_wrong_ops(machine.result, quote)
    for case in cases_not_run(spec, machine.result):
        yield f"{quote(case.label)} was not run, because {plain_or_quoted(case.reason, quote)}."
    yield from (f"{quote(build.name)}: {quote(build.note)}" for build in result.builds if build.note)


def _other_wrong_ops(result: Result, quote: Quote) -> Iterator[str]:
    newest = [History(program).newest for program in result.programs() if History(program).ran]
    wrong = {divergence.op: (build, divergence) for build in newest for divergence in build.other_divergences}
    for build, divergence in list(wrong.values())[:3]:
        op, error = quote(first_wrong_op(divergence)), quote(divergence.error)
        yield f"Apart from what was reported, {op} is off on {quote(build.name)}: {error}."


def _machine_difference(spec: ReproSpec, result: Result, quote: Quote, always: bool) -> Iterator[str]:
    machine, reported = result.machine, spec.reported
    theirs = ", ".join(filter(None, [reported.chip, reported.macos and f"macOS {reported.macos}"]))
    is_same = reported.chip in (None, machine.chip) and reported.macos in (None, machine.macos)
    if theirs and not is_same:
        yield f"The report is from {quote(theirs)}; this ran on {machine_name(machine, quote)}."
    elif always and theirs:
        yield f"This ran on {machine_name(machine, quote)}, which matches the report."
    elif always:
        yield f"This ran on {machine_name(machine, quote)}. The report does not name its machine."


def _unlike_the_report(spec: Claim, build: BuildResult, quote: Quote) -> Iterator[str]:
    def is_far(ours: float | None, theirs: float | None) -> bool:
        return bool(ours and theirs and not 1 / NOTABLE_FACTOR <= ours / theirs <= NOTABLE_FACTOR)

    memory, timing = build.memory, build.timing
    if memory and memory.counter and spec.counter not in (None, memory.counter):
        yield f"The report is about the {spec.counter} counter; here the {memory.counter} counter grows."
    if memory and is_far(memory.bytes_per_iteration, spec.bytes_per_iteration):
        yield f"The report's rate is different: {size(spec.bytes_per_iteration or 0)} per iteration."
    if timing and is_far(timing.ratio, timing.reported_ratio):
        yield f"The report's ratio is different: {figure(timing.reported_ratio or 0)}."
    if build.divergence:
        op = first_wrong_op(build.divergence)
        yield f"Inputs of {quote(op)}: {', '.join(map(quote, build.divergence.inputs[:4])) or 'no tensors'}."
        names = [subject.rpartition(".")[2].replace("_", "") for subject in spec.subjects]
        if names and not any(name in op.lower().replace("_", "") for name in names):
            yield "The report does not name that op."
