"""Which kind of bug a report describes.

Evidence comes in grades: what was pasted, what the code does, and then the words. The best grade that says anything
gives the candidates, and each later one can only choose among them. So no number of words outweighs a traceback.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from repro_runner.records.base import Symptom
from triagebot.report.claims.shown import Shown
from triagebot.report.prose.cues import HINTS, hinted_in, named_in, with_performance_explained
from triagebot.report.prose.wording import MPS, OTHER_DEVICE, tone
from triagebot.report.repro.program import Program

_MEASURING_NAMES: dict[Symptom, set[str]] = {
    "leak": {"currentallocatedmemory", "driverallocatedmemory", "memoryinfo", "rumaxrss", "tracemalloc"},
    "slow": {"perfcounter", "timeit", "timer", "monotonic", "time"},
    "wrong_result": {"allclose", "assertclose", "assertallclose", "equal", "isclose", "assertequal"},
}
ENDS_THE_PROGRAM: set[Symptom] = {"exception", "unsupported_op", "crash"}

Grade = tuple[str, list[Symptom]]
"""Where a piece of evidence is, and the symptoms that it allows."""


@dataclass(frozen=True)
class SymptomReading:
    symptom: Symptom | None = None
    place: str = ""
    """The evidence that decided."""
    is_stated: bool = False
    """False where only the code speaks, or the symptom is a guess."""
    alternatives: list[Symptom] = field(default_factory=list)
    """Other symptoms that the report may mean, between which only a run can choose."""


def read_symptom(
    said: list[str], shown: Shown | None, program: Program, misses_an_error: bool = False
) -> SymptomReading:
    """`said` is the title, and then the sentences."""
    said = with_performance_explained(said)
    ruled_out = _ruled_out(shown, program, misses_an_error)
    titled = [symptom for symptom in named_in(said[0]) if symptom not in ruled_out]
    pasted = _from_the_paste(shown, titled, said, program)
    worded = list(_from_the_words(said, misses_an_error and not shown))
    grades = [("what was pasted", pasted), ("the code", _from_the_code(program, said[0], titled)), *worded]
    grades += [("a guess from the code", _measured(program)), ("a guess from the output", hinted_in(program.printed))]
    place, remaining = _narrow(grades, ruled_out)
    if not remaining:
        return _last_resort(said, program)

    symptom = remaining[0]
    first_words = next((symptoms for _, symptoms in worded if symptoms), [])
    others = list(titled) if shown else [*first_words, *remaining]
    if symptom in _MEASURING_NAMES:  # the program runs on, so it can have a second symptom
        for text in [*said, program.printed]:
            others += [each for each in named_in(text) if _may_be_a_second_symptom(each, text, program)]
    if shown and shown.is_pasted and symptom == "leak" and shown.failure.symptom in ENDS_THE_PROGRAM:
        others.append(shown.failure.symptom)
    if not shown and symptom == "crash":
        others.append("exception")  # people call any traceback a crash
    if symptom == "exception" and not (shown and shown.is_pasted) and "exception" not in titled:
        others.append("wrong_result")  # they quote errors in passing
    is_stated = shown is not None or any(symptoms for _, symptoms in worded)
    return SymptomReading(symptom, place, is_stated, _worth_a_run(others, symptom, ruled_out, shown, program))


def _narrow(grades: list[Grade], ruled_out: set[Symptom]) -> Grade:
    decided_by = ""
    remaining: list[Symptom] = []
    for place, symptoms in grades:
        allowed = [symptom for symptom in remaining or symptoms if symptom in symptoms and symptom not in ruled_out]
        if allowed and allowed != remaining:
            decided_by, remaining = place, allowed
    return decided_by, remaining


def _ruled_out(shown: Shown | None, program: Program, misses_an_error: bool) -> set[Symptom]:
    if shown:
        return set()
    if _printed_its_last_value(program):
        return {"exception", "hang"}
    if misses_an_error:
        return {"exception"}
    return set()


def _from_the_paste(shown: Shown | None, titled: list[Symptom], said: list[str], program: Program) -> list[Symptom]:
    """A failure decides, unless it may be beside the point and the title names what the point is."""
    measured = _measured(program)
    if shown is None:
        sizes = list(filter(HINTS["leak"].search, program.printed.split("\n")))
        is_a_memory_log = "leak" in measured and len(sizes) > 1 and "tensor(" not in program.printed
        return ["leak"] if is_a_memory_log else []

    failure = shown.failure
    if failure.is_oversize:
        may_loop = not program.runnable or _loops(program)
        return ["leak" if may_loop and any("leak" in named_in(sentence) for sentence in said) else "exception"]
    if failure.is_failed_check:  # of values, memory or time
        return ["wrong_result", *measured, *(symptom for symptom in titled if symptom not in ENDS_THE_PROGRAM)]
    if "leak" in titled and ENDS_THE_PROGRAM.isdisjoint(titled) and (_loops(program) or "leak" in measured):
        return ["leak"]  # a long run's log has all sorts of lines. The failure stays as an alternative
    is_an_aside = shown.is_another_programs or not shown.is_pasted or failure.symptom == "hang"
    if is_an_aside and titled and ENDS_THE_PROGRAM.isdisjoint(titled):
        return [failure.symptom, *titled]
    return [failure.symptom]


def _from_the_code(program: Program, title: str, titled: list[Symptom]) -> list[Symptom]:
    """Code is about what it measures, or else about what the title names and the code could show."""
    measured = _measured(program)
    if not measured:
        return []
    possible = [symptom for symptom in titled if symptom != "leak" or _loops(program) or measured == ["slow"]]
    if measured != ["slow"]:
        return [*measured, *possible]
    # A clock says less than a memory counter or a comparison, as a training script prints how long it took.
    if "loss" in program.code.identifiers:
        return []
    return ["slow", *possible, *(symptom for symptom in hinted_in(title) if symptom in _MEASURING_NAMES)]


def _from_the_words(said: list[str], misses_an_error: bool) -> Iterator[Grade]:
    """The title comes before the sentences, an earlier sentence before a later one, and any name before a hint."""
    title, *sentences = said
    yield "the title", named_in(title)
    if misses_an_error:
        yield "the missing error", ["wrong_result"]
    for sentence in sentences:
        yield "the prose", named_in(sentence)
    yield "the title", hinted_in(title)
    for sentence in sentences:
        yield "the prose", hinted_in(sentence)


def _last_resort(said: list[str], program: Program) -> SymptomReading:
    """Wrong values, since people name every other symptom, and checking ops needs no word from them."""
    if program.runnable:
        is_silent = not program.code.identifiers & {"print", "displayhook"} and not program.code.all(ast.Assert)
        return SymptomReading("leak" if is_silent and _loops(program) else "wrong_result", "a guess from the code")
    if any(tone(each) == "fails" or MPS.search(each) or OTHER_DEVICE.search(each) for each in said):
        return SymptomReading("wrong_result", "a guess from the prose")
    return SymptomReading()


def _may_be_a_second_symptom(symptom: Symptom, text: str, program: Program) -> bool:
    """A leak takes a loop. Slowness takes a comparison, since any GPU loses to the CPU on a small program."""
    if symptom == "slow":
        return bool(OTHER_DEVICE.search(text)) or "than" in text.split()
    return symptom == "wrong_result" or (symptom == "leak" and _loops(program))


def _worth_a_run(
    others: list[Symptom], chosen: Symptom, ruled_out: set[Symptom], shown: Shown | None, program: Program
) -> list[Symptom]:
    needless = {chosen, *ruled_out}
    if "slow" not in _measured(program):
        needless.add("slow")  # there is nothing to time
    if program.code.all(ast.Try):
        needless.add("exception")  # an error that it catches on purpose would pass for the bug
    if shown:
        needless.update(ENDS_THE_PROGRAM - {shown.failure.symptom})  # the paste says how it ends
    return [symptom for symptom in dict.fromkeys(others) if symptom not in needless]


def _measured(program: Program) -> list[Symptom]:
    return [symptom for symptom, names in _MEASURING_NAMES.items() if names & program.code.identifiers]


def _printed_its_last_value(program: Program) -> bool:
    """The program ends in a print, and a tensor is pasted for each of its prints."""
    if not program.runnable:
        return False
    prints = [call for name, call in program.code.calls if name in ("print", "sys.displayhook")]
    last = program.code.tree.body[-1]
    step = program.steps[-1]
    tensors = step.snippet.printed.count("tensor(")
    if step.outputs and not step.is_aside(step.outputs[0]):
        tensors += step.outputs[0].printed.count("tensor(")
    return isinstance(last, ast.Expr) and last.value in prints and tensors >= len(prints)


def _loops(program: Program) -> bool:
    return bool(program.code.all(ast.For) or program.code.all(ast.While))
