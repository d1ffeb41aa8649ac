"""The words of a table's rows."""

from collections.abc import Iterator

from repro_runner.records.base import Outcome
from repro_runner.records.evidence import BuildResult, Divergence, Failure, Memory, Timing
from repro_runner.records.result import Machine, Result
from triagebot.answer.model import Row
from triagebot.answer.text import Text, joined, prose, quoted
from triagebot.answer.units import size_unit
from triagebot.verdict import in_order

LONGEST_WORD = 36


def rows_of(result: Result) -> list[Row]:
    """Make a row for each build, oldest first, and one for the CPU control."""
    rows = build_rows(result)
    if result.control:
        rows.append(row_of(result.control, Text("CPU control")))
    return rows


def build_rows(result: Result) -> list[Row]:
    return [row_of(build, build.name) for build in in_order(result.builds)]


def row_of(build: BuildResult, title: Text | str) -> Row:
    version = quoted(build.version) if build.version else Text()
    count = Text("{} of {}", build.shown, build.trials) if build.trials else Text()
    evidence = joined(filter(None, _evidence(build)), "; ")
    if not evidence and build.outcome == "clear":
        evidence = Text("ran to its end")
    return Row(Text("{}", title), version, build.outcome, count, evidence)


def first_wrong_op(divergence: Divergence) -> str:
    """Name the op, with the function that called it if that has another name."""
    own_name = divergence.op.rpartition(":")[2].strip("_")
    if divergence.caller and divergence.caller.strip("_") != own_name:
        return f"{divergence.op} in {divergence.caller}"
    return divergence.op


def machine_name(machine: Machine) -> Text:
    return quoted(f"{machine.chip}, {machine.system}")


def at_line(line: int | None) -> Text:
    return Text(" at line {}", line) if line else Text()


def _evidence(build: BuildResult) -> Iterator[Text]:
    if build.reason:
        yield prose(build.reason)
    if build.memory:
        yield _memory(build.memory, build.outcome)
    if build.leaking_op:
        yield Text("in {}", build.leaking_op)
    if build.divergence:
        divergence = build.divergence
        yield Text("{}{}: {:prose}", first_wrong_op(divergence), at_line(divergence.line), divergence.error)
    if build.timing:
        yield _timing(build.timing)
    if build.failure:
        yield _failure(build.failure)
    if build.explanation and build.outcome == "shows":
        yield Text("gone in the experiment below")
    elif build.explanation:
        yield Text("the program's own mistake set aside")
    if build.outcome == "clear" and build.unchecked_ops:
        yield Text("not checked: {}", ", ".join(build.unchecked_ops))


def _memory(memory: Memory, outcome: Outcome) -> Text:
    length = Text("{:,} {:prose}s", memory.iterations, memory.unit)
    if memory.seconds_per_iteration:
        length += Text(" of {:duration}", memory.seconds_per_iteration)
    if memory.counter and memory.bytes_per_iteration:
        rate = Text("{:prose} +{:size} per {:prose}", memory.counter, memory.bytes_per_iteration, memory.unit)
        if memory.interval:
            rate += Text(" ({})", _size_range(*memory.interval))
        for counter, other in memory.rates.items():
            if counter != memory.counter:
                rate += Text(", {:prose} +{:size}", counter, other)
        end = Text(", until memory ran out") if memory.out_of_memory else Text()
        return Text("{} over {}{}", rate, length, end)
    if outcome == "clear":
        return Text("level over {}, to within {:size} per {:prose}", length, memory.highest_rate, memory.unit)
    return length if outcome == "unsure" else Text()


def _size_range(low: float, high: float) -> Text:
    unit, scale = size_unit(max(abs(low), abs(high)))
    return Text("{:figure} to {:figure} {:prose}", low / scale, high / scale, unit)


def _failure(failure: Failure) -> Text:
    what = Text("stalls") if failure.kind == "stall" else quoted(_one_line_of(failure))
    return what + at_line(failure.lines[-1] if failure.lines else None)


def _one_line_of(failure: Failure) -> str:
    """Pick an exception's first line, or the last that a dying process printed."""
    lines = failure.message.strip().splitlines()
    if not lines:
        return failure.name
    line = lines[-1] if failure.kind == "crash" else lines[0]
    return f"{failure.name}: {' '.join(map(_shortened, line.split()))}"


def _shortened(word: str) -> str:
    """Cut a long word from the left. Metal's paths and selectors would make the table scroll."""
    return word if len(word) <= LONGEST_WORD else "…" + word[1 - LONGEST_WORD :]


def _timing(timing: Timing) -> Text:
    return Text(
        "{ratio:figure} times as long as {baseline:prose} ({low:figure} to {high:figure}), {seconds:duration} in all",
        ratio=timing.ratio,
        baseline=timing.compared,
        low=timing.interval[0],
        high=timing.interval[1],
        seconds=timing.seconds,
    )
