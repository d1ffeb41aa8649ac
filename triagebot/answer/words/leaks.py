"""The words for why memory grows, where it was allocated, and what the reporter can do about it today."""

from collections.abc import Iterator

from repro_runner.records.base import Device, LeakCause
from repro_runner.records.evidence import BuildResult, LeakingOp
from triagebot.answer.text import Text, first_few, listed
from triagebot.answer.words.rows import at_line

WHEN: dict[LeakCause, Text] = {
    "per_call": Text("on each call"),
    "per_shape": Text("for each new input shape"),
    "per_scalar": Text("for each new value of a scalar argument"),
    "queued_work": Text("on each call, until something waits for the GPU"),
}
_MEANINGS: dict[LeakCause, Text] = {
    "per_call": Text("grows with the same inputs, so something is never released."),
    "per_shape": Text("is level on shapes that it has met, so this is a cache keyed by shape."),
    "per_scalar": Text("is level on values that it has met, so this is a cache keyed by a value."),
    "queued_work": Text("is level once the GPU is awaited, so queued work holds this memory."),
}


def cause_of(leak: LeakingOp, is_gone: bool = False, where: Text | None = None) -> Text:
    """Say what one op keeps, and when. A verdict that was stored before causes were told apart has only the op."""
    if leak.cause is None or leak.bytes_each is None:
        return Text("The leak {:prose} in {}.", "was" if is_gone else "is", leak.op)
    call = Text("{}{}", leak.op, where or Text())
    return Text("{} {:prose} {:size} {}.", call, "kept" if is_gone else "keeps", leak.bytes_each, WHEN[leak.cause])


def leak_headline(build: BuildResult, is_gone: bool) -> Text:
    """Name a build's leaking op and its cause, or each of several with its share."""
    if len(build.leaking_ops) == 1:
        return cause_of(build.leaking_ops[0], is_gone)
    shares = [Text("{} ({}%)", each.op, round(100 * each.share)) for each in build.leaking_ops]
    where = first_few(shares) if shares else build.leaking_op or ""
    return Text("The leak {:prose} in {}.", "was" if is_gone else "is", where)


def leak_notes(build: BuildResult, device: Device) -> Iterator[Text]:
    """Say what was learnt of the leak on a build that shows it."""
    known = [leak for leak in build.leaking_ops[:3] if leak.cause]
    if len(build.leaking_ops) > 1:
        yield from (cause_of(leak, where=at_line(leak.line)) for leak in known)
    elif known and known[0].cause:
        yield Text("Cause: alone in a loop, the call{} {}", at_line(known[0].line), _MEANINGS[known[0].cause])
    yield from filter(None, [relief_note(build, device), allocation_note(build), _clean_up_note(build)])


def relief_note(build: BuildResult, device: Device) -> Text | None:
    if build.relief is None or device == "cpu":
        return None
    if build.relief == "none":
        return Text("Relief: neither `synchronize` nor `empty_cache` helps on {}.", build.name)
    call = f"torch.{device}.{build.relief}()"
    return Text("Relief: with {} after each step, the program's memory stayed level on {}.", call, build.name)


def allocation_note(build: BuildResult) -> Text | None:
    piling_up = Text("Python objects of type {} pile up.", listed(build.piling_up)) if build.piling_up else None
    if build.allocated_in is None:
        return piling_up
    note = Text("Most of the leaked bytes were allocated in {}.", build.allocated_in)
    return Text("{} {}", note, piling_up) if piling_up else note


def _clean_up_note(build: BuildResult) -> Text | None:
    """Give what the curve alone says of the cause, where no experiment has said more."""
    memory = build.memory
    if build.leak_cause or not memory or not memory.grown_bytes:
        return None
    if memory.pattern == "keyed_by_shape" and memory.curve and memory.curve.repeated_from:
        return Text(
            "On {} it levels off only after iteration {:,}, where we repeat the loop, as a cache would.",
            build.name,
            memory.curve.repeated_from,
        )
    if memory.returned_bytes is None:
        return None
    return Text(
        "Of {:size} gained on {}, {:size} came back after clean-up.",
        memory.grown_bytes,
        build.name,
        memory.returned_bytes,
    )
