"""Which code in a thread, besides the chosen program, claims a failure.

Code that is missed can lead to a false "fixed", and a control that is taken only costs a run. So a whole program is
taken unless its writer says otherwise. A fragment is taken if its writer blames it or pastes its result from MPS.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from triagebot.report.drafts import Draft, drafts
from triagebot.report.page import Page, Step, is_idle
from triagebot.report.refusals import GOES_THROUGH
from triagebot.report.repairs.device import can_define
from triagebot.report.setups import borrowed_set_up, substituted
from triagebot.report.topic import Topic
from triagebot.report.wording import ASIDE, MPS, any_of, clauses, names_another_device, tone

_MOST_LENDERS = 20  # blocks; it keeps a report of thousands of them linear
_DISOWNS = any_of(ASIDE, r"(?:not|n't|unable to) (?:\w+ )?repro|\byou (?:can|could)\b")
_ASKS_TO_RUN = any_of(
    r"\b(?:for you|on your \w+)\b|\byou (?:\w+ )?(?:try|run|check|test|confirm)\b|^\W*(?:please |just )?(?:try|use)\b"
)


@dataclass(frozen=True, eq=False)
class Candidate:
    page: Page
    steps: list[Step]
    position: int
    """Of its last step among the page's steps."""
    is_whole: bool

    def draft(self, page: Page, first: Draft) -> Draft:
        """A fragment carries on from the blocks above it, or else from the chosen program."""
        if len(self.steps) == 1 and (variant := substituted(self.steps[0], first.steps)):
            return Draft(page, [variant], resolves=True)
        if self.is_whole:
            return Draft(page, self.steps, resolves=True)
        above = self.page.steps[max(0, self.position - _MOST_LENDERS) : self.position]
        controls = [step for step in above if step.is_control]
        others = [step for step in above if not step.is_control]
        chosen = [step for step in first.steps[-_MOST_LENDERS:] if first.page is not self.page]
        set_up = borrowed_set_up(self.steps[0], [*chosen, *controls, *others])
        return Draft(page, [*set_up, *self.steps], resolves=True)


def find_candidates(pages: list[Page], first: Draft, topic: Topic) -> list[Candidate]:
    """In the order of the thread, without copies. The body is the first page."""
    reporter = pages[0].document.author
    found = []
    taken = {_fingerprints(first.steps)}
    dismissed = set()
    known_lines = {line for step in first.steps for line in step.lines}
    titled_elsewhere = topic.words - {name for step in first.steps for name in step.operations}
    for page in pages:
        for candidate in sorted(_on_page(page, first, topic), key=lambda each: each.position):
            code = _fingerprints(candidate.steps)
            lines = {line for step in candidate.steps for line in step.lines}
            is_an_excerpt = not candidate.is_whole and lines <= known_lines
            is_a_request = page.document.author != reporter and _is_a_request(candidate)
            if code in taken or is_an_excerpt or is_a_request or _is_for_another_device(candidate, topic):
                continue
            last = candidate.steps[-1]
            is_titled = bool(last.operations & titled_elsewhere) and last.shows_something and not last.is_control
            is_blamed = any(_is_blamed(step, topic) for step in candidate.steps) or (is_titled and page is first.page)
            if is_blamed or (code not in dismissed and _is_offered(candidate, first)):
                found.append(candidate)
                taken.add(code)
                known_lines |= lines
            else:
                dismissed.add(code)
    return found


def _fingerprints(steps: list[Step]) -> tuple[str, ...]:
    snippets = [step.snippet for step in steps]
    return tuple(each.source.fingerprint if each.source else each.block.text for each in snippets)


def _on_page(page: Page, first: Draft, topic: Topic) -> Iterator[Candidate]:
    """Each program that resolves, and then each block that none of them holds."""
    chosen = set(first.steps)
    if chosen.issuperset(page.steps):
        return
    positions = {step: position for position, step in enumerate(page.steps)}
    placed = set(chosen)
    for draft in drafts(page, topic):
        if draft.resolves and draft.does_work and not draft.is_only_set_up and draft.steps[-1] not in chosen:
            placed.update(draft.steps)
            yield Candidate(page, draft.steps, positions.get(draft.steps[-1], 0), is_whole=True)
    for step, position in positions.items():
        if step not in placed and Draft(page, [step], resolves=False).does_work:
            yield Candidate(page, [step], position, is_whole=False)


def _is_blamed(step: Step, topic: Topic) -> bool:
    """What is pasted after it, or the words beside it, say that it fails."""
    block = step.snippet.block
    if step.failure or step.fails_too or (step.remarks_a_failure and not step.is_control):
        return True
    if step.shows_something and block.is_numbered and not step.is_control:
        return True
    if topic.misses_an_error and GOES_THROUGH.search(f"{block.lead}\n{block.trail}"):
        return True
    ending = clauses(block.lead)[-1].strip()
    is_turned = ending.startswith("not ") or (tone(ending) == "fails" and not names_another_device(ending))
    return is_turned or (step.tone == "fails" and not _DISOWNS.search(block.lead))


def _is_for_another_device(candidate: Candidate, topic: Topic) -> bool:
    """It has no MPS in it, and either its writer names another device or has MPS in the code beside it."""
    step = candidate.steps[-1]
    lead = step.snippet.block.lead
    if not topic.is_mps or MPS.search(lead) or any(each.uses_mps for each in candidate.steps):
        return False
    return names_another_device(lead) or (candidate.is_whole and step.beside_mps and not step.fails_too)


def _is_a_request(candidate: Candidate) -> bool:
    """Someone asks the reporter to run it, and shows no result of their own."""
    step = candidate.steps[-1]
    block = step.snippet.block
    is_a_question = block.lead.endswith("?") and step.tone != "fails"
    return not step.has_output and not step.fails_too and (is_a_question or bool(_ASKS_TO_RUN.search(block.lead)))


def _only_tries_the_device(draft: Draft) -> bool:
    """Such as printing `is_available()` and one new tensor."""
    calls = [call for source in draft.sources for _, call in source.calls if not is_idle(call)]
    return len(calls) <= 1 and any("isavailable" in source.identifiers for source in draft.sources)


def _is_offered(candidate: Candidate, first: Draft) -> bool:
    """With no word against it, a whole program is one more repro, and so is a fragment that prints an MPS tensor."""
    draft = Draft(candidate.page, candidate.steps, candidate.is_whole)
    step = candidate.steps[-1]
    block = step.snippet.block
    if block.inline or draft.is_control or any(map(_DISOWNS.search, [*block.before, *block.after[:1]])):
        return False
    if not candidate.is_whole:
        return any("mps:0" in each.printed for each in [step.snippet, *step.outputs])
    leaves_the_device_open = any(map(can_define, step.needs))
    is_on_the_device = draft.uses_mps or leaves_the_device_open or (draft.imports_torch and not first.uses_mps)
    return is_on_the_device and not _only_tries_the_device(draft)
