"""Which of the failures in a thread is the reported one."""

from dataclasses import dataclass, replace

from triagebot.report.blocks.failure import PastedFailure, failure_in_output, failure_in_prose
from triagebot.report.patterns import phrase
from triagebot.report.prose.wording import MPS, OTHER_DEVICE, clause_around, names_another_device
from triagebot.report.repro.page import Page
from triagebot.report.repro.program import Program

_HYPOTHETICAL = phrase(
    r"\b(?:should|expect\w*|used to|raised|would|instead of|if that|catch\w*|except|rather than|no|without)\b",
    "it should raise ",
    "it raises ",
)


@dataclass(frozen=True)
class Shown:
    failure: PastedFailure
    place: str
    is_pasted: bool = True
    """False if it is only quoted in a sentence."""
    is_another_programs: bool = False
    """It follows code that is not the repro, or the repro has an output of its own."""


def reported_failure(title: str, body: Page, program: Program, misses_an_error: bool = False) -> Shown | None:
    """The failure that the report is about. Where it misses an error, the one that it shows is the CPU's."""
    shown = _likeliest_failure(title, body, program)
    if shown and program.source and not shown.failure.statement and "assert" not in program.source.text.lower():
        shown = replace(shown, failure=replace(shown.failure, in_library=True))  # it cannot be the reporter's check
    is_on_mps = any(step.beside_mps for step in program.steps)
    if shown and misses_an_error and _is_a_refusal(shown.failure) and (is_on_mps or not _is_its_end(shown, program)):
        return None
    return shown


def _is_its_end(shown: Shown, program: Program) -> bool:
    """Say whether the failure was pasted as output, or as a comment on the program's last statement."""
    ending = "\n".join(program.code.text.rstrip().split("\n")[-2:])
    return shown.is_pasted or bool(shown.failure.message and shown.failure.message in ending)


def _likeliest_failure(title: str, body: Page, program: Program) -> Shown | None:
    steps, page = program.steps, program.draft.page if program.draft else body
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
    """The first failure on the page, apart from those that another device gives or that are labelled as expected."""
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
        for text in texts:
            failure = failure_in_prose(text)
            if failure and not _is_hypothetical(text, failure):
                quoted.append(Shown(failure, place, is_pasted=False))
    return max(quoted, key=lambda each: len(each.failure.message or ""), default=None)


def _remarks_on_mps(code: str) -> list[str]:
    """The comments in the code, without those beside statements that run before it first names MPS."""
    remarks, is_on_mps = [], not MPS.search(code)
    for line in code.split("\n"):
        statement, _, remark = line.partition("#")
        is_on_mps = is_on_mps or bool(MPS.search(line))
        if remark and (is_on_mps or not statement.strip()):
            remarks.append(remark[:1000])
    return remarks[:300]


def _is_hypothetical(text: str, failure: PastedFailure) -> bool:
    """As in "it should raise ValueError", "the CPU raises IndexError" and "2.7 raised RuntimeError"."""
    if not failure.error_type or failure.error_type not in text:
        return False
    before = clause_around(text, failure.error_type).partition("\0")[0]
    return bool(_HYPOTHETICAL.search(before) or (OTHER_DEVICE.search(before) and not MPS.search(before)))
