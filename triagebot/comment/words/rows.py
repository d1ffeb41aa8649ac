"""The words of the table's rows. `quote` makes a stranger's text safe where the words are going."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from repro_runner.records.base import LeakPattern, Outcome
from repro_runner.records.evidence import BuildResult, Divergence, Failure, Memory, Timing
from repro_runner.records.result import Machine, Result
from triagebot.comment.text.prose import Quote as Quote
from triagebot.comment.text.prose import prose
from triagebot.comment.text.units import duration, figure, size, size_range
from triagebot.verdict import in_order

LONGEST_WORD = 36
NAMED_IN_A_LIST = 3
OUTCOMES: dict[Outcome, str] = {
    "shows": "shows",
    "clear": "clear",
    "other_failure": "other failure",
    "unsure": "unsure",
    "not_run": "not run",
}
_PATTERNS: dict[LeakPattern, str] = {
    "live_tensors": "live tensors",
    "retained": "retained",
    "reclaimable": "reclaimable",
    "keyed_by_shape": "keyed by shape",
}


@dataclass(frozen=True)
class Row:
    build: str
    version: str
    outcome: Outcome
    count: str
    evidence: str


def rows_of(result: Result, quote: Quote) -> list[Row]:
    rows = [row_of(build, quote(build.name), quote) for build in in_order(result.builds)]
    if result.control:
        rows.append(row_of(result.control, "CPU control", quote))
    return rows


def row_of(build: BuildResult, title: str, quote: Quote) -> Row:
    version = quote(build.version) if build.version else ""
    count = f"{build.shown} of {build.trials}" if build.trials else ""
    return Row(title, version, build.outcome, count, _evidence(build, quote))


def first_wrong_op(divergence: Divergence) -> str:
    """The op, with the function that called it if that has another name."""
    own_name = divergence.op.rpartition(":")[2].strip("_")
    if divergence.caller and divergence.caller.strip("_") != own_name:
        return f"{divergence.op} in {divergence.caller}"
    return divergence.op


def machine_name(machine: Machine, quote: Quote) -> str:
    return quote(f"{machine.chip}, {machine.system}")


def first_few(names: Sequence[str]) -> str:
    named, rest = ", ".join(names[:NAMED_IN_A_LIST]), len(names) - NAMED_IN_A_LIST
    return f"{named} and {rest} more" if rest > 0 else named


def _evidence(build: BuildResult, quote: Quote) -> str:
    evidence = "; ".join(filter(None, _pieces_of_evidence(build, quote)))
    if not evidence and build.outcome == "clear":
        return "ran to its end"
    return evidence


def _pieces_of_evidence(build: BuildResult, quote: Quote) -> Iterator[str]:
    if build.reason:
        yield prose(build.reason, quote)
    if build.memory:
        yield _memory(build.memory, build.outcome)
    if build.leaking_op:
        yield f"in {quote(build.leaking_op)}"
    if build.divergence:
        yield _divergence(build.divergence, quote)
    if build.timing:
        yield _timing(build.timing, quote)
    if build.failure:
        yield _failure(build.failure, quote)
    if build.explanation:
        yield "gone in a second experiment" if build.outcome == "shows" else "the program's own mistake set aside"
    if build.outcome == "clear" and build.unchecked_ops:
        yield f"not checked: {quote(', '.join(build.unchecked_ops))}"


def _memory(memory: Memory, outcome: Outcome) -> str:
    length = f"{memory.iterations:,} iterations"
    if memory.seconds_per_iteration:
        length += f" of {duration(memory.seconds_per_iteration)}"
    if memory.counter and memory.bytes_per_iteration:
        interval = f" ({size_range(*memory.interval)})" if memory.interval else ""
        end = ", until memory ran out" if memory.out_of_memory else ""
        return f"{memory.counter} +{size(memory.bytes_per_iteration)} per iteration{interval}, {length}{end}"
    if outcome == "clear":
        return f"level within the noise floor of {size(memory.noise_floor or 0)} per iteration, {length}"
    return length if outcome == "unsure" else ""


def clean_up_note(build: BuildResult, quote: Quote) -> str | None:
    memory = build.memory
    if not memory or not memory.pattern or not memory.grown_bytes:
        return None
    note = f"Pattern on {quote(build.name)}: {_PATTERNS[memory.pattern]}."
    if memory.pattern == "keyed_by_shape" and memory.curve and memory.curve.repeated_from:
        note += f" It levels off only after iteration {memory.curve.repeated_from:,}, where we repeat the loop."
    if memory.returned_bytes is None:
        return note
    return f"{note} Of {size(memory.grown_bytes)} gained, {size(memory.returned_bytes)} came back after clean-up."


def _failure(failure: Failure, quote: Quote) -> str:
    what = "stalls" if failure.kind == "stall" else quote(_one_line_of(failure))
    return f"{what} at line {failure.lines[-1]}" if failure.lines else what


def _one_line_of(failure: Failure) -> str:
    """An exception's first line, or the last that a dying process printed."""
    lines = failure.message.strip().splitlines()
    if not lines:
        return failure.name
    line = lines[-1] if failure.kind == "crash" else lines[0]
    return f"{failure.name}: {' '.join(map(_shortened, line.split()))}"


def _shortened(word: str) -> str:
    """Metal's paths and selectors are longer than the message, and would make the table scroll."""
    return word if len(word) <= LONGEST_WORD else "…" + word[1 - LONGEST_WORD :]


def _divergence(divergence: Divergence, quote: Quote) -> str:
    where = f" at line {divergence.line}" if divergence.line else ""
    return f"{quote(first_wrong_op(divergence))}{where}: {prose(divergence.error, quote)}"


def _timing(timing: Timing, quote: Quote) -> str:
    spread = " to ".join(map(figure, timing.interval))
    baseline = prose(timing.compared, quote)
    return f"{figure(timing.ratio)} times as long as {baseline} ({spread}), {duration(timing.seconds)} in all"
