"""Which kind of bug a report describes.

Evidence comes in grades: what was pasted, what the code does, and then the words. The best grade that says anything
gives the candidates, and each later one can only choose among them. So no number of words outweighs a traceback.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from repro_runner.records.base import Symptom
from triagebot.report.blocks.failure import PastedFailure, failure_in_output, failure_in_prose
from triagebot.report.claims.versions import may_be_an_older_release
from triagebot.report.patterns import phrase
from triagebot.report.prose.cues import HINTS, calls_values_wrong, hinted_in, named_in, with_performance_explained
from triagebot.report.prose.wording import MPS, OTHER_DEVICE, clause_around, names_another_device, tone, with_headings
from triagebot.report.repro.page import Page
from triagebot.report.repro.program import Program

_HYPOTHETICAL = phrase(
    r"\b(?:should|expect\w*|used to|raised|would|instead of|if that|catch\w*|except|rather than|no|without)\b",
    "it should raise ",
    "it raises ",
)

_MEASURING_NAMES: dict[Symptom, set[str]] = {
    "leak": {"currentallocatedmemory", "driverallocatedmemory", "memoryinfo", "rumaxrss", "tracemalloc"},
    "slow": {"perfcounter", "timeit", "timer", "monotonic", "time"},
    "wrong_result": {"allclose", "assertclose", "assertallclose", "equal", "isclose", "assertequal"},
}
_FORMS_HEADING = "### Error logs"  # PyTorch's issue form puts it above any output
ENDS_THE_PROGRAM: set[Symptom] = {"exception", "unsupported_op", "crash"}

Grade = tuple[str, list[Symptom]]
"""Where a piece of evidence is, and the symptoms that it allows."""


@dataclass(frozen=True)
class Shown:
    failure: PastedFailure
    place: str
    is_pasted: bool = True
    """False if it is only quoted in a sentence."""
    is_another_programs: bool = False
    """It follows code that is not the repro, or the repro has an output of its own."""


def reported_failure(
    title: str, body: Page, program: Program, misses_an_error: bool = False, torch: str | None = None
) -> Shown | None:
    """Find the failure that the report is about.

    A report that misses an error shows only the CPU's or an older release's, so it has none.
    """
    shown = _likeliest_failure(title, body, program)
    if shown and program.source and not shown.failure.statement and "assert" not in program.source.text.lower():
        shown = replace(shown, failure=replace(shown.failure, in_library=True))  # it cannot be the reporter's check
    if shown and misses_an_error and _was_raised_only_before(shown.failure, program, body.document.sentences, torch):
        return None
    is_on_mps = any(step.beside_mps for step in program.steps)
    if shown and misses_an_error and _is_a_refusal(shown.failure) and (is_on_mps or not _is_its_end(shown, program)):
        return None
    return shown


def _was_raised_only_before(failure: PastedFailure, program: Program, sentences: list[str], torch: str | None) -> bool:
    """Say whether it is the error of an older release. A crash is the bug on any, and so is an assertion as a rule."""
    is_silent_now = failure.symptom == "exception" and any("silent" in sentence.lower() for sentence in sentences)
    if not _is_a_refusal(failure) and not is_silent_now:
        return False
    leads = [each.block.lead for step in program.steps for each in step.outputs if failure_in_output(each.printed)]
    return bool(leads) and all(may_be_an_older_release(lead, sentences, torch) for lead in leads)


def _is_its_end(shown: Shown, program: Program) -> bool:
    """Say whether the failure was pasted as output, or as a comment on the program's last statement."""
    ending = "\n".join(program.code.text.rstrip().split("\n")[-2:])
    return shown.is_pasted or bool(shown.failure.message and shown.failure.message in ending)


def _likeliest_failure(title: str, body: Page, program: Program) -> Shown | None:
    steps, page = program.steps, program.chain.page if program.chain else body
    failed = [Shown(step.failure, f"the output of {step.snippet.block.place}") for step in steps if step.failure]
    pasted = failed[0] if failed else pasted_failure(body) or pasted_failure(page)
    if pasted and program.runnable and not failed:
        follows_other_code = any(each.failure == pasted.failure for each in body.steps)
        ran_to_its_end = any(each.printed for step in steps[-1:] for each in [step.snippet, *step.outputs])
        return replace(pasted, is_another_programs=follows_other_code or ran_to_its_end)
    sentences = [*body.document.sentences, *page.document.sentences]
    return pasted or _quoted(title, sentences, program)


def _is_a_refusal(failure: PastedFailure) -> bool:
    message = failure.message or ""
    return failure.symptom == "exception" and not MPS.search(message) and "INTERNAL ASSERT" not in message


def pasted_failure(page: Page) -> Shown | None:
    """Find the first failure on the page that is neither another device's nor labelled as expected."""
    aside = {each for step in page.steps for each in step.outputs if step.is_elsewhere or step.is_aside(each)}
    aside |= {step.snippet for step in page.steps if step.is_elsewhere}
    has_mps = any(step.beside_mps for step in page.steps)
    for snippet in page.snippets:
        lead = snippet.block.lead
        is_not_ours = snippet in aside or (has_mps and names_another_device(lead)) or snippet.block.is_wished_for
        failure = None if snippet.block.inline else failure_in_output(snippet.printed)
        if failure and (not is_not_ours or MPS.search(failure.message or "")):
            return Shown(failure, snippet.block.place)
    return None


def _quoted(title: str, sentences: list[str], program: Program) -> Shown | None:
    remarks = _remarks_on_mps(program.code.text)
    remarks += program.docstring[:10_000].split("\n")
    places = {"the title": [title], "a sentence": sentences, "a comment in the code": remarks}
    quoted = []
    for place, texts in places.items():
        for text, with_its_heading in zip(texts, with_headings(texts), strict=True):
            failure = failure_in_prose(text)
            if failure and not _is_hypothetical(text if failure.message else with_its_heading, failure):
                quoted.append(Shown(failure, place, is_pasted=False))
    return max(quoted, key=lambda each: len(each.failure.message or ""), default=None)


def _remarks_on_mps(code: str) -> list[str]:
    """List the code's comments, without those beside statements that run before it first names MPS."""
    remarks, is_on_mps = [], not MPS.search(code)
    for line in code.split("\n"):
        statement, _, remark = line.partition("#")
        is_on_mps = is_on_mps or bool(MPS.search(line))
        if remark and (is_on_mps or not statement.strip()):
            remarks.append(remark[:1000])
    return remarks[:300]


def _is_hypothetical(text: str, failure: PastedFailure) -> bool:
    """Say whether the error is not the reporter's own, as in "it should raise ValueError" or "the CPU raises it"."""
    if not failure.error_type or failure.error_type not in text:
        return False
    before = clause_around(text, failure.error_type).partition("\0")[0]
    return bool(_HYPOTHETICAL.search(before) or (OTHER_DEVICE.search(before) and not MPS.search(before)))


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
    """Choose the symptom, and the others that are worth a run. `said` is the title, and then the sentences."""
    said = with_performance_explained([said[0], *(each for each in said[1:] if each != _FORMS_HEADING)])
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
    if symptom in ("leak", "slow") and not any(map(calls_values_wrong, [*said, program.printed])):
        others = [each for each in others if each != "wrong_result"]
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
        return {"exception", "hang"} if "slow" in _measured(program) else {"exception", "hang", "slow"}
    if misses_an_error:
        return {"exception"}
    return set()


def _from_the_paste(shown: Shown | None, titled: list[Symptom], said: list[str], program: Program) -> list[Symptom]:
    """List the symptoms that the pasted output allows. A failure that may be a side remark allows the title's too."""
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
    """List the symptoms that the code measures, and those of the title that the code could show."""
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
    """Yield the symptoms in the words, best first: names before hints, and the title before each sentence."""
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
    """Guess the symptom of a report that states none. It is wrong values, since people name every other."""
    if program.runnable:
        is_silent = not program.code.identifiers & {"print", "displayhook"} and not program.code.all(ast.Assert)
        return SymptomReading("leak" if is_silent and _loops(program) else "wrong_result", "a guess from the code")
    if any(tone(each) == "fails" or MPS.search(each) or OTHER_DEVICE.search(each) for each in said):
        return SymptomReading("wrong_result", "a guess from the prose")
    return SymptomReading()


def _may_be_a_second_symptom(symptom: Symptom, text: str, program: Program) -> bool:
    """Say whether the program could show this too. A leak needs a loop, and slowness a comparison."""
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
    """Say whether the program ends in a print, and a tensor is pasted for each of its prints."""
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
