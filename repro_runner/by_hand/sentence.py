"""The sentence that ends a run by hand, for a person to paste into the issue."""

from __future__ import annotations

import platform

from repro_runner.by_hand.watching import size_in_words
from repro_runner.probe.main import chip_name, macos_version
from repro_runner.records.evidence import BuildResult, Divergence, Failure, Memory
from repro_runner.records.repro import StandaloneJob

OPENINGS = {"shows": "The bug shows", "clear": "The repro is clear"}


def closing_sentence(result: BuildResult, job: StandaloneJob) -> str:
    torch = f"torch {result.version}" if result.version else "an unknown torch"
    macos = macos_version()
    system = f"macOS {macos}" if macos else platform.system()
    setting = f"{torch} (device {job.device}, {chip_name()}, {system})"
    drafted = ", in triagebot's own draft of the code" if job.claim.named_op else ""
    return f"{OPENINGS.get(result.outcome, 'The repro is unsure')} on {setting}{drafted}: {grounds_of(result)}."


def grounds_of(result: BuildResult) -> str:
    clauses = [result.reason.rstrip(". ")]
    if result.memory and result.outcome in OPENINGS:
        clauses.append(memory_in_words(result.memory, grows=result.outcome == "shows"))
    if result.timing:
        clauses.append(f"it takes {result.timing.ratio:.3g} times as long as {result.timing.compared}")
    if result.divergence:
        clauses.append(divergence_in_words(result.divergence))
    if result.failure:
        clauses.append(failure_in_words(result.failure))
    if result.outcome == "clear" and not result.memory:
        clauses.append(f"the symptom was in none of {result.trials} runs")
    if result.outcome == "shows" and result.trials > 1 and not result.memory:
        clauses.append(f"the symptom was in {result.shown} of {result.trials} runs")
    return " ".join("; ".join(filter(None, clauses)).split())


def memory_in_words(memory: Memory, grows: bool) -> str:
    if not grows:
        bound = size_in_words(memory.highest_rate)
        return f"memory is level over {memory.iterations:,} {memory.unit}s, to within {bound} per {memory.unit}"
    if memory.counter is None or memory.bytes_per_iteration is None:
        return ""
    return f"{memory.counter} memory grows by {size_in_words(memory.bytes_per_iteration)} per {memory.unit}"


def divergence_in_words(divergence: Divergence) -> str:
    return f"the result of {as_code(divergence.op)} is off ({as_code(divergence.error.partition(';')[0])})"


def failure_in_words(failure: Failure) -> str:
    place = f" at line {failure.lines[-1]} of the program" if failure.lines else ""
    lines = failure.message.strip().splitlines()
    if failure.kind == "stall":
        return f"it stalls{place}"
    if failure.kind == "crash":
        return f"it crashes with {failure.name}{place}" + (f", after {as_code(lines[-1])}" if lines else "")
    return f"it raises {as_code(': '.join([failure.name, *lines[:1]]))}{place}"


def as_code(text: str) -> str:
    """The program chose this text, and it must stay text where the sentence is pasted."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "`" + printable.replace("`", "'")[:160].strip() + "`"
