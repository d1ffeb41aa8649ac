"""Which kind of bug a report describes. What was pasted weighs most, then the title, then the prose and the code."""

import ast
from collections import defaultdict
from dataclasses import dataclass

from repro_runner.contract import Symptom
from triagebot.report.claims.shown import Shown
from triagebot.report.prose.cues import CUES, GROWTH, HINTS, LOOSE, RANDOM_NUMBERS, SYSTEM_HANG, says
from triagebot.report.prose.wording import MPS, OTHER_DEVICE, tone
from triagebot.report.python.source import Source
from triagebot.report.repro.program import Program

# A pasted failure outweighs a title with all the prose behind it, and the title outweighs the prose.
_PASTED, _QUOTED, _TITLE, _MOST_FROM_PROSE, _SENTENCE, _MEASURED, _HINT, _GUESS = 9, 4.5, 4, 3, 1, 1.5, 0.8, 0.1
_VAGUE = (
    0.24  # the share that loose words get, as all those for an exception are: every report says "error" and "fails"
)
_MEASURES: dict[Symptom, set[str]] = {
    "leak": {"currentallocatedmemory", "driverallocatedmemory", "memoryinfo", "rumaxrss", "tracemalloc"},
    "wrong_result": {"allclose", "assertclose", "assertallclose", "equal", "isnan", "isclose", "assertequal"},
    "slow": {"perfcounter", "timeit", "timer", "monotonic", "time"},
}

Weights = defaultdict[Symptom, dict[str, float]]


@dataclass(frozen=True)
class SymptomReading:
    symptom: Symptom | None = None
    place: str = ""
    """The strongest evidence."""
    is_stated: bool = False
    """False for a guess from the code."""


def read_symptom(
    said: list[str], shown: Shown | None, program: Program, misses_an_error: bool = False
) -> SymptomReading:
    """`said` is the title, and then the sentences."""
    weights = _from_words(said[0], said[1:])
    if shown and shown.failure.is_oversize and not _grows(said, program):
        weights["leak"] = {"the prose": 0}
    if shown:
        _weigh_failure(weights, shown)
    else:
        _weigh_lack_of_failure(weights, said[0], program, misses_an_error)
    is_stated = any(any(places.values()) for places in weights.values())
    if program.source:
        _weigh_code(weights, program.source, is_runnable=program.runnable)
    if program.draft and not shown:
        printed = "\n".join(
            each.printed[:2000] for step in program.draft.steps for each in [step.snippet, *step.outputs]
        )
        if hinted := next((symptom for symptom, hint in HINTS.items() if hint.search(printed)), None):
            is_a_memory_log = hinted == "leak" and "the code" in weights["leak"]
            weights[hinted]["the output"] = _QUOTED if is_a_memory_log else _MEASURED
    if not any(any(places.values()) for places in weights.values()) and any(map(_is_a_complaint, said)):
        weights["wrong_result"]["a guess from the prose"] = _GUESS  # people name every other symptom
    best = max(weights, key=lambda symptom: sum(weights[symptom].values()))
    if not any(weights[best].values()):
        return SymptomReading()
    return SymptomReading(best, max(weights[best], key=weights[best].__getitem__), is_stated)


def warns_of_system_hang(said: list[str]) -> bool:
    return any(map(SYSTEM_HANG.search, said))


def _is_a_complaint(sentence: str) -> bool:
    return tone(sentence) == "fails" or bool(MPS.search(sentence) or OTHER_DEVICE.search(sentence))


def _from_words(title: str, sentences: list[str]) -> Weights:
    weights: Weights = defaultdict(dict)
    for symptom in CUES:
        share = _VAGUE if symptom == "exception" else 1
        mentions = sum(says(sentence, symptom) for sentence in sentences)
        weights[symptom]["the title"] = share * _TITLE * says(title, symptom)
        weights[symptom]["the prose"] = share * min(_SENTENCE * mentions, _MOST_FROM_PROSE)
    for symptom, loose in LOOSE.items():
        weights[symptom]["the title"] = weights[symptom]["the title"] or _VAGUE * _TITLE * bool(loose.search(title))
        weights[symptom]["the prose"] += _VAGUE * any(map(loose.search, sentences))
    for symptom, hint in HINTS.items():
        weights[symptom]["the figures"] = _HINT * (bool(hint.search(title)) + any(map(hint.search, sentences)))
    return weights


def _weigh_failure(weights: Weights, shown: Shown) -> None:
    failure, symptom = shown.failure, shown.failure.symptom
    titled = {each for each, places in weights.items() if places.get("the title")}
    # Where the title is about memory or time alone, a pasted failure is how that ended or how it was checked.
    is_incidental = titled & {"leak", "slow", "hang"} and (failure.is_failed_check or not titled & {symptom, "crash"})
    if is_incidental or (shown.is_another_programs and titled - {symptom, "exception", "crash"}):
        weights[symptom]["the error"] = _MOST_FROM_PROSE
    else:
        weights[symptom]["the error"] = _PASTED if shown.is_pasted else _QUOTED if failure.message else _MOST_FROM_PROSE
    if symptom in ("exception", "unsupported_op"):
        weights["crash"].clear()  # people call any traceback a crash
    if symptom == "exception":
        weights["unsupported_op"].clear()  # "not implemented for 'Half'" is a RuntimeError


def _weigh_lack_of_failure(weights: Weights, title: str, program: Program, misses_an_error: bool) -> None:
    """People paste the exceptions that they get, so without one "fails" is said of the values."""
    if misses_an_error:
        weights["exception"].clear()
        weights["wrong_result"]["the missing error"] = _SENTENCE
    if program.runnable and RANDOM_NUMBERS.search(title):
        weights["wrong_result"]["the title"] = weights["wrong_result"]["the title"] or _TITLE / 2
    if program.runnable and _printed_its_last_value(program):
        weights["exception"].clear()
        weights["hang"].clear()
        weights["wrong_result"]["the last output"] = _GUESS


def _printed_its_last_value(program: Program) -> bool:
    """The program ends in a print, and a tensor is pasted for each of its prints."""
    if not program.draft or not program.source or not program.source.tree.body:
        return False
    prints = [call for name, call in program.source.calls if name in ("print", "sys.displayhook")]
    last = program.source.tree.body[-1]
    step = program.draft.steps[-1]
    pasted = [step.snippet, *(each for each in step.outputs[:1] if not step.is_aside(each))]
    tensors = sum(each.printed.count("tensor(") for each in pasted)
    return isinstance(last, ast.Expr) and last.value in prints and tensors >= len(prints)


def _grows(said: list[str], program: Program) -> bool:
    may_loop = not program.runnable or (program.source is not None and _loops(program.source))
    return may_loop and any(map(GROWTH.search, said))


def _loops(source: Source) -> bool:
    return any(isinstance(node, ast.For | ast.While) for node in source.nodes)


def _weigh_code(weights: Weights, source: Source, is_runnable: bool) -> None:
    measured = [symptom for symptom, names in _MEASURES.items() if names & source.identifiers]
    if measured:
        weights[measured[0]]["the code"] = _MEASURED
    if not is_runnable:
        return
    loops = _loops(source)
    for symptom in ("leak", "slow"):
        if symptom not in measured and not loops:  # then words about memory or time are likely an aside
            weights[symptom]["the prose"] /= 2
    # Comparing each op with the CPU needs no word from the reporter, so it is the guess of last resort.
    is_silent = not source.identifiers & {"print", "displayhook"} and not source.all(ast.Assert)
    weights["leak" if loops and is_silent else "wrong_result"]["a guess from the code"] = _GUESS
