"""The sentences under a verdict's table, most important first."""

from collections.abc import Iterator

from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult, Curve
from repro_runner.records.result import Result
from triagebot.comment.text.prose import Quote, prose
from triagebot.comment.text.units import figure, size
from triagebot.comment.words.cases import cases_not_run, cases_of, claim_about
from triagebot.comment.words.explanations import explanation_notes
from triagebot.comment.words.isolation import isolation_notes
from triagebot.comment.words.kernels import where_to_look
from triagebot.comment.words.models import model_notes
from triagebot.comment.words.rows import clean_up_note, first_few, first_wrong_op, machine_name
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, STILL_SHOWING, History, MachineVerdict, Verdict, in_order

UNSTATED_SYMPTOM = "what goes wrong when the code runs, and what was expected"
NOTABLE_FACTOR = 2  # between our rate and the report's
MOST_OTHER_OPS = 3
MOST_INPUTS = 4


def notes(spec: ReproSpec, verdict: Verdict, quote: Quote) -> list[str]:
    if verdict.deciding:
        return list(machine_notes(spec, verdict.deciding, quote))
    if verdict.kind == "out_of_scope":
        return _why(spec.scope_reason, quote)
    if verdict.kind == "needs_info":
        return list(_what_is_missing(spec, verdict, quote))
    if spec.test:
        return [f"A {'disabled test' if spec.test.is_disabled else 'test of the suite'} is run only on request."]
    return _why(spec.obstacle, quote)


def _what_is_missing(spec: ReproSpec, verdict: Verdict, quote: Quote) -> Iterator[str]:
    if spec.obstacle and not spec.missing:
        yield f"Missing: code that can run here. {prose(spec.obstacle, quote)}"
    else:
        yield from (f"Missing: {prose(what, quote)}" for what in spec.missing or [UNSTATED_SYMPTOM])
    if spec.named_op and any(History(machine.result).ran for machine in verdict.machines):
        op = quote(spec.named_op)
        yield f"We tried {op} on torch's own test samples, which did not show the bug. That proves nothing."


def _why(reason: str | None, quote: Quote) -> list[str]:
    return [f"Why: {prose(reason, quote)}"] if reason else []


def machine_notes(spec: ReproSpec, machine: MachineVerdict, quote: Quote) -> Iterator[str]:
    program = machine.leading
    history = History(program)
    if spec.is_drafted:
        yield (
            f"The report has no code that runs, so the program is ours: it calls {quote(spec.named_op or '')} on "
            "torch's own test samples, narrowed by what the report says."
        )
    yield from _on_other_readings(spec, machine, quote)
    if history.ran and history.newest.explanation:
        yield from explanation_notes(history, quote)
    yield from _on_the_verdict(spec, machine, history, quote)
    yield from model_notes(spec, machine.result, quote)
    yield from isolation_notes(history, quote)
    yield from _on_the_newest_leak(history, quote)
    if history.showing:
        claim = claim_about(program, machine.result, spec)
        yield from _unlike_the_report(claim, history.showing[-1])
        yield from _on_the_wrong_op(claim, history.showing[-1], quote)
    if machine.kind != "explained":
        yield from where_to_look(program, quote)
    yield from _other_wrong_ops(machine.result, quote)
    for case in cases_not_run(spec, machine.result):
        yield f"{quote(case.label)} was not run, because {prose(case.reason, quote)}."
    for build in program.builds:
        if build.note:
            yield f"{quote(build.name)}: {prose(build.note, quote)}"


def _on_other_readings(spec: ReproSpec, machine: MachineVerdict, quote: Quote) -> Iterator[str]:
    first, *further = cases_of(machine.result, quote)
    has_own_answer = first.kind in (*FIXED, *STILL_SHOWING)
    for case, stored in zip(further, machine.result.cases, strict=True):
        showing = History(case.result).showing
        if not stored.is_alternative or not showing:
            continue
        note = (
            f"The report can also be read as {quote(stored.symptom)}, and that shows on {quote(showing[0].name)}, "
            f"so it was run as {case.name}."
        )
        if case.kind in FIXED and not has_own_answer:
            note += " That reading is fixed, but it may not be the reported bug."
            if any(reading.label == case.label and reading.code == spec.code for reading in spec.alternatives):
                note += f" A maintainer can confirm it with {quote(f'/repro as {stored.symptom}')}."
        yield note


def _on_the_verdict(spec: ReproSpec, machine: MachineVerdict, history: History, quote: Quote) -> Iterator[str]:
    reported, ours = spec.reported, machine.result.machine
    theirs = ", ".join(filter(None, [reported.chip, reported.macos and f"macOS {reported.macos}"]))
    is_same_machine = reported.chip in (None, ours.chip) and reported.macos in (None, ours.macos)
    if machine.kind == "not_reproduced":
        yield 'That is not the same as "fixed": no build showed it here, so there was nothing to compare.'
    if machine.kind in ("not_reproduced", *FIXED) and not is_same_machine:
        yield f"The report is from {quote(theirs)}; this ran on {machine_name(ours, quote)}."
    elif machine.kind == "not_reproduced" and theirs:
        yield f"This ran on {machine_name(ours, quote)}, which matches the report."
    elif machine.kind == "not_reproduced":
        yield f"This ran on {machine_name(ours, quote)}. The report does not name its machine."
    if machine.kind == "fixed_in_nightly" and history.stable and history.stable.outcome == "shows":
        yield "Stable still has it, so the fix is a backport candidate."
    if machine.kind == "inconclusive" and history.since_last_shown and history.newest.outcome == "clear":
        yield "The newest build passed, but these counts do not rule out luck."


def _on_the_newest_leak(history: History, quote: Quote) -> Iterator[str]:
    for build in reversed(history.showing):
        if note := clean_up_note(build, quote):
            yield note
            return


def _is_far(ours: float | None, theirs: float | None) -> bool:
    if not ours or not theirs:
        return False
    return not 1 / NOTABLE_FACTOR <= ours / theirs <= NOTABLE_FACTOR


def _unlike_the_report(claim: Claim, build: BuildResult) -> Iterator[str]:
    memory, timing = build.memory, build.timing
    if memory and memory.counter and claim.counter not in (None, memory.counter):
        yield f"The report is about the {claim.counter} counter; here the {memory.counter} counter grows."
    if memory and _is_far(memory.bytes_per_iteration, claim.bytes_per_iteration):
        yield f"The report's rate is different: {size(claim.bytes_per_iteration or 0)} per iteration."
    if timing and _is_far(timing.ratio, timing.reported_ratio):
        yield f"The report's ratio is different: {figure(timing.reported_ratio or 0)}."


def _on_the_wrong_op(claim: Claim, build: BuildResult, quote: Quote) -> Iterator[str]:
    if build.divergence is None:
        return
    op = first_wrong_op(build.divergence)
    inputs = ", ".join(map(quote, build.divergence.inputs[:MOST_INPUTS]))
    yield f"Inputs of {quote(op)}: {inputs or 'no tensors'}."
    names = [subject.rpartition(".")[2].replace("_", "") for subject in claim.subjects]
    if names and not any(name in op.lower().replace("_", "") for name in names):
        yield "The report does not name that op."


def _other_wrong_ops(result: Result, quote: Quote) -> Iterator[str]:
    sentences: dict[str, str] = {}
    for history in map(History, result.programs()):
        for build in history.ran[-1:]:
            for divergence in build.other_divergences:
                op, error = quote(first_wrong_op(divergence)), prose(divergence.error, quote)
                sentences[divergence.op] = f"Apart from what was reported, {op} is off on {quote(build.name)}: {error}."
    yield from list(sentences.values())[:MOST_OTHER_OPS]


def loop_notes(result: Result, quote: Quote) -> list[str]:
    """Which loop each curve is of. Builds that measured the same one share a sentence."""
    builds_by_loop: dict[str, list[str]] = {}
    for build in in_order(result.builds):
        if build.memory and build.memory.curve:
            builds_by_loop.setdefault(_loop_of(build.memory.curve), []).append(quote(build.name))
    return [f"On {first_few(names)}, {loop}." for loop, names in builds_by_loop.items()]


def _loop_of(curve: Curve) -> str:
    if curve.line == 0:
        return "the whole program was repeated"
    loop = f"the curve is of the loop at line {curve.line}"
    return f"{loop}, repeated after its own {curve.repeated_from} iterations" if curve.repeated_from else loop
