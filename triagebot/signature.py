"""What was measured of a bug, reduced to what another run of the same bug would measure too. No I/O.

Nothing here reads a report's title or prose. Where the measurements do not identify the bug, it has no signature.
"""

import ast
import re
from dataclasses import dataclass

from repro_runner.judge.output.messages import operator_in, telling_lines
from repro_runner.records.evidence import BuildResult, Conditions, Failure
from repro_runner.records.result import Result
from triagebot.report.spec import ReproSpec
from triagebot.verdict import History, Verdict, kind_of

LEAST_SPECIFIC_WORDS = 5
UNMEASURED = "needs not measured"  # a search by op finds such a leak, but it is nobody's duplicate
# Unrelated bugs end with each of these. They are matched against a message's words, in lower case.
_GENERIC_MESSAGE = re.compile(
    r"out of memory|invalid buffer size|placeholder|internal assert|unknown error|command buffer|mlir|"
    r"same device|but got|to be true|not close|not equal|must match|out of (range|bounds)|has no attribute|"
    r"is not defined|invalid for input|cannot be multiplied|t convert|cannot convert|scalar type"
)
_FRAME = re.compile(r'File "(?P<file>[^"]*)", line \d+ in (?P<function>\w+)')
# Calls that stand around the failing one in a statement: they make its inputs, or fetch its result.
_INCIDENTAL_CALLS = {
    *("print", "to", "cpu", "item", "numpy", "tolist", "detach", "synchronize", "backward", "forward", "step"),
    *("tensor", "rand", "randn", "randint", "ones", "zeros", "empty", "arange", "device"),
}


@dataclass(frozen=True)
class Signature:
    """Two signatures are of one bug if all their fields are equal. An `op` that one of them lacks does not count."""

    symptom: str
    op: str
    """Empty only beside a message that is specific enough to identify the bug alone."""
    conditions: str
    """The device, and then a leak's counter and cause or a wrong result's kind, and what the call needs."""
    message: str = ""
    """The words of the error, without its paths, numbers and boilerplate."""


def signatures_of(spec: ReproSpec, verdict: Verdict) -> list[Signature]:
    """One for each bug that a program showed, from the newest build that showed it."""
    found = []
    for machine in verdict.machines if verdict.deciding else []:
        for program, code in zip(machine.result.programs(), _sources(spec, machine.result), strict=True):
            showing = History(program).showing
            if showing and kind_of(program) != "explained":
                found.append(_signature(program, showing[-1], code))
    return list(dict.fromkeys(filter(None, found)))


def _sources(spec: ReproSpec, result: Result) -> list[str]:
    """The code of each of the result's programs, or nothing where it is not the reporter's."""
    by_label = {case.label: case.code for case in [*spec.cases, *spec.alternatives]}
    return [spec.code if spec.runnable else "", *(by_label.get(case.label, "") for case in result.cases)]


def _signature(program: Result, build: BuildResult, code: str) -> Signature | None:
    needs = _in_words(build.conditions) if build.conditions else []
    if build.leaking_op and build.memory and build.memory.counter:
        # `per_call` goes unsaid, so that signatures which were stored with no cause still match.
        cause = [build.leak_cause] if build.leak_cause and build.leak_cause != "per_call" else []
        if not cause and build.conditions is None:
            needs = [UNMEASURED]
        conditions = ", ".join([program.device, build.memory.counter, *cause, *needs])
        return Signature(program.symptom, _bare(build.leaking_op), conditions)
    if build.divergence:
        if build.conditions is None:
            return None  # one op often has several bugs, and nothing else tells them apart
        conditions = ", ".join([program.device, build.divergence.kind, *needs])
        return Signature(program.symptom, _bare(build.divergence.op), conditions)
    if build.failure:
        return _of_a_failure(program, build.failure, code)
    return None


def _bare(op: str) -> str:
    """Overloads and the in-place form are the same op."""
    return operator_in(op) or op.rpartition(".")[2].strip("_")


def _in_words(conditions: Conditions) -> list[str]:
    """Lists what the call needs. What could not be varied may be a need too, so it has to agree as well."""
    values = {"dtype": " ".join(sorted(conditions.dtypes)), "rank": min(conditions.ranks, default="")}
    needed = [f"needs {need} {values.get(need, '')}".strip() for need in conditions.needs]
    return needed + [f"may need {need} {values.get(need, '')}".strip() for need in conditions.untried]


def _of_a_failure(program: Result, failure: Failure, code: str) -> Signature | None:
    statement = _statement_at(code, failure.lines[-1]) if failure.lines else None
    if isinstance(statement, ast.Raise | ast.Assert) or failure.name == "AssertionError":
        return None  # the reporter chose these words
    words = _telling_words(failure)
    if not words:
        return None  # a bare signal or a stall says nothing of the conditions
    op = operator_in(failure.message) if program.symptom == "unsupported_op" else None
    op = op or _innermost_torch_function(failure.stack) or _only_call_in(statement)
    if not op and not _is_specific(failure, words):
        return None
    return Signature(program.symptom, op, program.device, " ".join(words))


def _telling_words(failure: Failure) -> list[str]:
    """An exception's first line, or the last that a dying process printed."""
    lines = telling_lines(failure.message)
    if not lines:
        return []
    return lines[0] if failure.kind == "exception" else lines[-1]


def _is_specific(failure: Failure, words: list[str]) -> bool:
    """Only an exception can be: Metal's assertions name its own rules, which many ops can break."""
    if failure.kind != "exception" or len(words) < LEAST_SPECIFIC_WORDS:
        return False
    return not _GENERIC_MESSAGE.search(" ".join(words))


def _innermost_torch_function(stack: str) -> str:
    """The function or layer of `torch.nn` in which a crash or a stall began. The stack's innermost frame is first."""
    frame = _FRAME.search(stack)
    if frame is None:
        return ""
    file = frame["file"].rpartition("/")[2]  # a trial keeps only the file's name
    if file == "functional.py":
        return frame["function"].strip("_")
    # The other files hold layers of several ops, which their frames do not tell apart.
    return file.removesuffix(".py") if file in ("conv.py", "linear.py", "rnn.py") else ""


def _statement_at(code: str, line: int) -> ast.stmt | None:
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    for node in nodes:
        if not isinstance(node, ast.stmt) or hasattr(node, "body"):
            continue
        if node.lineno <= line <= (node.end_lineno or 0):
            return node
    return None


def _only_call_in(statement: ast.stmt | None) -> str:
    """The torch function or tensor method that the statement calls, if no other call in it could have failed."""
    if statement is None or any(
        isinstance(node, ast.BinOp | ast.Subscript | ast.AugAssign) for node in ast.walk(statement)
    ):
        return ""  # an operator or an index is an op too
    called = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    suspects = [function for function in called if _last_name(function) not in _INCIDENTAL_CALLS]
    if len(suspects) != 1 or not isinstance(suspects[0], ast.Attribute):
        return ""  # a bare name, as in `model(x)`, is the reporter's own word
    owner = suspects[0].value
    if isinstance(owner, ast.Name) and owner.id == "self":
        return ""
    return suspects[0].attr.strip("_")


def _last_name(function: ast.expr) -> str:
    return getattr(function, "attr", None) or getattr(function, "id", "")
