"""Whether a cut program shows the bug that the original showed, and not another of the same symptom."""

import ast
import re

from repro_runner.judge.output.messages import same_message, shares_a_line, telling_lines
from repro_runner.records.evidence import BuildResult, Failure, Memory, Timing

# A cut may keep one of several layers that leak. A rate far below that is a lesser leak, and one above it a new one.
LEAK_RATES = (1 / 8, 2)
# Small tensors are slow on any GPU, so a slowdown that grows as sizes shrink is another one.
SLOWDOWNS = (1 / 2, 2)


def is_same_bug(original: BuildResult, cut: BuildResult) -> bool:
    if cut.outcome != "shows":
        return False
    if original.divergence or cut.divergence:
        return bool(original.divergence and cut.divergence and original.divergence.op == cut.divergence.op)
    if original.memory and original.memory.counter:
        return _same_leak(original.memory, cut.memory)
    if original.timing:
        return _same_slowdown(original.timing, cut.timing)
    if original.failure:
        return _same_failure(original.failure, cut.failure)
    return cut.failure is None and cut.reason == original.reason


def _same_leak(original: Memory, cut: Memory | None) -> bool:
    if cut is None or cut.counter != original.counter:
        return False
    return _is_within(LEAK_RATES, cut.bytes_per_iteration or 0, original.bytes_per_iteration or 0)


def _same_slowdown(original: Timing, cut: Timing | None) -> bool:
    return cut is not None and cut.compared == original.compared and _is_within(SLOWDOWNS, cut.ratio, original.ratio)


def _is_within(factors: tuple[float, float], value: float, original: float) -> bool:
    return factors[0] * original <= value <= factors[1] * original


def _same_failure(original: Failure, cut: Failure | None) -> bool:
    if cut is None or (cut.kind, cut.name) != (original.kind, original.name):
        return False
    if original.kind == "crash":
        return not telling_lines(original.message) or shares_a_line(original.message, cut.message)
    return same_message(original.message, cut.message)


def fails_in_the_same_place(original: BuildResult, original_program: str, cut: BuildResult, cut_program: str) -> bool:
    """Without a control, a failure has to come from the same calls. Their arguments may have been cut."""
    if not original.failure or not cut.failure or not original.failure.lines:
        return True
    before, after = _calls_at(original_program, original.failure), _calls_at(cut_program, cut.failure)
    return before[:1] == after[:1]


def _calls_at(program: str, failure: Failure) -> list[str]:
    """Those of the innermost simple statement on the stack, outermost first."""
    statements = [
        node
        for node in ast.walk(ast.parse(program))
        if isinstance(node, ast.stmt) and not hasattr(node, "body")
        for line in failure.lines[-1:]
        if node.lineno <= line <= (node.end_lineno or 0)
    ]
    calls = [node for statement in statements[:1] for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return [re.split(r"\W", ast.unparse(call.func))[-1] for call in calls]
