"""The sentences under a verdict's table, most important first."""

from collections.abc import Iterator

from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult, Curve
from repro_runner.records.result import Result
from triagebot.answer.text import Text, first_few, joined
from triagebot.answer.words.cases import cases_of, claim_about
from triagebot.answer.words.explanations import explanation_notes
from triagebot.answer.words.isolation import isolation_notes
from triagebot.answer.words.kernels import where_to_look
from triagebot.answer.words.leaks import leak_notes
from triagebot.answer.words.models import model_notes
from triagebot.answer.words.next_steps import next_step
from triagebot.answer.words.rows import first_wrong_op, machine_name
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, STILL_SHOWING, History, MachineVerdict, Verdict, in_order

UNSTATED_SYMPTOM = "what goes wrong when the code runs, and what was expected"
NOTABLE_FACTOR = 2  # between our rate and the report's
MOST_OTHER_OPS = 3
MOST_INPUTS = 4
MOST_CITED_LINES = 3


def notes(spec: ReproSpec, verdict: Verdict) -> list[Text]:
    if verdict.deciding:
        return list(machine_notes(spec, verdict.deciding))
    if verdict.kind == "out_of_scope":
        return _why(spec.scope_reason)
    if verdict.kind == "needs_info":
        return list(_what_is_missing(spec, verdict))
    if spec.test:
        return [
            Text(
                "A {:prose} is run only on request.", "disabled test" if spec.test.is_disabled else "test of the suite"
            )
        ]
    return _why(spec.obstacle)


def _what_is_missing(spec: ReproSpec, verdict: Verdict) -> Iterator[Text]:
    if spec.obstacle and not spec.missing:
        yield Text("Missing: code that can run here. {:prose}", spec.obstacle)
    else:
        yield from (Text("Missing: {:prose}", what) for what in spec.missing or [UNSTATED_SYMPTOM])
    if spec.named_op and any(History(machine.result).ran for machine in verdict.machines):
        yield Text(
            "We tried {} on torch's own test samples, which did not show the bug. That proves nothing.", spec.named_op
        )


def _why(reason: str | None) -> list[Text]:
    return [Text("Why: {:prose}", reason)] if reason else []


def machine_notes(spec: ReproSpec, machine: MachineVerdict) -> Iterator[Text]:
    program = machine.leading
    history = History(program)
    if spec.is_drafted:
        yield Text(
            "The report has no code that runs, so the program is ours: it calls {op} on torch's own test samples, "
            "narrowed by what the report says.",
            op=spec.named_op or "",
        )
    yield from _on_other_readings(spec, machine)
    if machine.kind == "inconclusive":
        yield next_step(machine)
    if history.ran and history.newest.explanation:
        yield from explanation_notes(history)
    claim = claim_about(program, machine.result, spec)
    if history.showing:
        if not history.showing[-1].explanation:
            yield from leak_notes(history.showing[-1], program.device)
        yield from _on_the_wrong_op(claim, history.showing[-1])
        yield from _unlike_the_report(claim, history.showing[-1])
    if not (spec.is_drafted or spec.test):
        yield from _cited_lines(claim.code, history)
    yield from _on_the_verdict(spec, machine, history)
    yield from model_notes(spec, machine.result)
    yield from isolation_notes(history)
    if machine.kind != "explained":
        yield from where_to_look(program)
    yield from _other_wrong_ops(machine.result)
    for case in machine.cases_not_run or spec.omitted_cases:  # an older release stored those in the spec alone
        yield Text("{} was not run, because {:prose}.", case.label, case.reason)
    for build in program.builds:
        if build.note:
            yield Text("{}: {:prose}", build.name, build.note)


def _on_other_readings(spec: ReproSpec, machine: MachineVerdict) -> Iterator[Text]:
    first, *further = cases_of(machine.result)
    has_own_answer = first.kind in (*FIXED, *STILL_SHOWING)
    for case, stored in zip(further, machine.result.cases, strict=True):
        showing = History(case.result).showing
        if not stored.is_alternative or not showing:
            continue
        note = Text(
            "The report can also be read as {symptom}, and that shows on {build}, so it was run as {case}.",
            symptom=stored.symptom,
            build=showing[0].name,
            case=case.name,
        )
        if case.kind in FIXED and not has_own_answer:
            note += Text(" That reading is fixed, but it may not be the reported bug.")
            if any(reading.label == case.label and reading.code == spec.code for reading in spec.alternatives):
                note += Text(" A maintainer can confirm it with {}.", f"/repro as {stored.symptom}")
        yield note


def _on_the_verdict(spec: ReproSpec, machine: MachineVerdict, history: History) -> Iterator[Text]:
    reported, ours = spec.reported, machine.result.machine
    theirs = ", ".join(filter(None, [reported.chip, reported.macos and f"macOS {reported.macos}"]))
    is_same_machine = reported.chip in (None, ours.chip) and reported.macos in (None, ours.macos)
    if machine.kind == "not_reproduced":
        yield Text('That is not the same as "fixed": no build showed it here, so there was nothing to compare.')
    if machine.kind in ("not_reproduced", *FIXED) and not is_same_machine:
        yield Text("The report is from {}; this ran on {}.", theirs, machine_name(ours))
    elif machine.kind == "not_reproduced" and theirs:
        yield Text("This ran on {}, which matches the report.", machine_name(ours))
    elif machine.kind == "not_reproduced":
        yield Text("This ran on {}. The report does not name its machine.", machine_name(ours))
    if machine.kind == "fixed_in_nightly" and history.stable and history.stable.outcome == "shows":
        yield Text("Stable still has it, so the fix is a backport candidate.")


def _cited_lines(code: str, history: History) -> Iterator[Text]:
    """Quote the lines that the table and the notes name, since the program is folded away or left out."""
    numbers: list[int | None] = []
    for build in [*history.showing[-1:], *history.ran[-1:]]:
        numbers += [fact.line for fact in (build.explanation, build.divergence, *build.leaking_ops) if fact]
        numbers += build.failure.lines[-1:] if build.failure else []
        numbers += build.memory.leaking_lines[1:2] if build.memory else []
    lines = dict(enumerate(code.split("\n"), 1))
    cited = [Text("Line {} is {}.", n, lines[n]) for n in dict.fromkeys(numbers) if n and lines.get(n, "").strip()]
    if cited:
        yield joined(cited[:MOST_CITED_LINES], " ")


def _is_far(ours: float | None, theirs: float | None) -> bool:
    if not ours or not theirs:
        return False
    return not 1 / NOTABLE_FACTOR <= ours / theirs <= NOTABLE_FACTOR


def _unlike_the_report(claim: Claim, build: BuildResult) -> Iterator[Text]:
    memory, timing = build.memory, build.timing
    if memory and memory.counter and claim.counter and claim.counter != memory.counter:
        yield Text(
            "The report is about the {:prose} counter; here the {:prose} counter grows.", claim.counter, memory.counter
        )
    if memory and memory.leaking_lines[1:] and all(memory.leaking_lines):
        yield Text("Memory also grows in the loop at line {}.", memory.leaking_lines[1])
    if memory and _is_far(memory.bytes_per_iteration, claim.bytes_per_iteration):
        yield Text("The report's rate is different: {:size} per iteration.", claim.bytes_per_iteration or 0)
    if timing and _is_far(timing.ratio, timing.reported_ratio):
        yield Text("The report's ratio is different: {:figure}.", timing.reported_ratio or 0)


def _on_the_wrong_op(claim: Claim, build: BuildResult) -> Iterator[Text]:
    if build.divergence is None:
        return
    op = first_wrong_op(build.divergence)
    inputs = joined(build.divergence.inputs[:MOST_INPUTS]) or Text("no tensors")
    yield Text("Inputs of {}: {}.", op, inputs)
    names = [subject.rpartition(".")[2].replace("_", "") for subject in claim.subjects]
    if names and not any(name in op.lower().replace("_", "") for name in names):
        yield Text("The report does not name that op.")


def _other_wrong_ops(result: Result) -> Iterator[Text]:
    sentences: dict[str, Text] = {}
    for history in map(History, result.programs()):
        for build in history.ran[-1:]:
            for divergence in build.other_divergences:
                sentences[divergence.op] = Text(
                    "Apart from what was reported, {op} is off on {build}: {error:prose}.",
                    op=first_wrong_op(divergence),
                    build=build.name,
                    error=divergence.error,
                )
    yield from list(sentences.values())[:MOST_OTHER_OPS]


def loop_notes(result: Result) -> list[Text]:
    """Say which loop each curve is of. Builds that measured the same one share a sentence."""
    builds_by_loop: dict[Text, list[str]] = {}
    for build in in_order(result.builds):
        if build.memory and build.memory.curve:
            builds_by_loop.setdefault(_loop_of(build.memory.curve), []).append(build.name)
    return [Text("On {}, {}.", first_few(names), loop) for loop, names in builds_by_loop.items()]


def _loop_of(curve: Curve) -> Text:
    if curve.line == 0:
        return Text("the whole program was repeated")
    loop = Text("the curve is of the loop at line {}", curve.line)
    if curve.repeated_from:
        loop += Text(", repeated after its own {} iterations", curve.repeated_from)
    return loop
