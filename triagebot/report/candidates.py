"""Which code in a thread, besides the chosen program, claims a failure.

Code that is missed can lead to a false "fixed", and a control that is taken only costs a run. So a whole program is
taken unless its writer says otherwise. A fragment is taken only if its writer blames it.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from triagebot.report.drafts import Draft, drafts
from triagebot.report.page import Page, Step, is_idle
from triagebot.report.setups import borrowed_set_up
from triagebot.report.source import Source
from triagebot.report.topic import Topic
from triagebot.report.wording import ASIDE, any_of, names_another_device

_MOST_LENDERS = 20  # blocks; it keeps a report of thousands of them linear
_NOT_A_CLAIM = any_of(
    r"\?\W*$|\b(?:can|could|would) you\b|^\W*(?:please |just )?(?:try|use)\b|\byou (?:can|could)\b",
    r"(?:not|n't|unable to) (?:\w+ )?repro",
    ASIDE,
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
        if self.is_whole:
            return Draft(page, self.steps, resolves=True)
        above = self.page.steps[max(0, self.position - _MOST_LENDERS) : self.position]
        controls = [step for step in above if step.is_control]
        others = [step for step in above if not step.is_control]
        chosen = [step for step in first.steps[-_MOST_LENDERS:] if first.page is not self.page]
        set_up = borrowed_set_up(self.steps[0], [*chosen, *controls, *others])
        return Draft(page, [*set_up, *self.steps], resolves=True)


def find_candidates(pages: list[Page], first: Draft, topic: Topic) -> list[Candidate]:
    """In the order of the thread, without copies."""
    found = []
    taken = {_fingerprints(first.steps)}
    dismissed = set()
    known_lines = {line for step in first.steps for line in step.lines}
    for page in pages:
        for candidate in sorted(_on_page(page, first, topic), key=lambda each: each.position):
            code = _fingerprints(candidate.steps)
            lines = {line for step in candidate.steps for line in step.lines}
            is_an_excerpt = not candidate.is_whole and lines <= known_lines
            if code in taken or is_an_excerpt:
                continue
            if _is_blamed(candidate, topic) or (code not in dismissed and _is_offered(candidate, first)):
                found.append(candidate)
                taken.add(code)
                known_lines |= lines
            else:
                dismissed.add(code)
    return found


def fingerprint(source: Source) -> tuple[str, ...]:
    """Equal for two programs that differ only in layout and comments."""
    marks = []
    for node in source.nodes:
        marks.append(type(node).__name__)
        for _, value in ast.iter_fields(node):
            if isinstance(value, list):
                marks.append(str(len(value)))
            elif isinstance(value, int):
                marks.append(hex(value))  # Python refuses to write a very long integer in decimal
            elif not isinstance(value, ast.AST):
                marks.append(repr(value))
    return tuple(marks)


def _fingerprints(steps: list[Step]) -> tuple[str, ...]:
    marks: list[str] = []
    for snippet in (step.snippet for step in steps):
        marks += fingerprint(snippet.source) if snippet.source else [snippet.block.text]
    return tuple(marks)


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


def _is_blamed(candidate: Candidate, topic: Topic) -> bool:
    """A failure is pasted after it, or the words beside it say that it fails."""
    for step in candidate.steps:
        if step.failure:
            return True
        block = step.snippet.block
        if step.is_elsewhere or (topic.is_mps and not step.uses_mps and names_another_device(block.lead)):
            continue
        if step.fails_too or (topic.misses_an_error and step.is_said_to_pass):
            return True
        if (step.tone == "fails" or step.remarks_a_failure) and not _NOT_A_CLAIM.search(block.lead):
            return True
    return False


def _only_tries_the_device(draft: Draft) -> bool:
    """Such as printing `is_available()` and one new tensor."""
    calls = [call for source in draft.sources for _, call in source.calls if not is_idle(call)]
    return len(calls) <= 1 and any("isavailable" in source.identifiers for source in draft.sources)


def _is_offered(candidate: Candidate, first: Draft) -> bool:
    """A whole program with no word against it is one more repro."""
    draft = Draft(candidate.page, candidate.steps, candidate.is_whole)
    block = candidate.steps[-1].snippet.block
    if not candidate.is_whole or block.inline or draft.is_control or _only_tries_the_device(draft):
        return False
    is_on_the_device = draft.uses_mps or (draft.imports_torch and not first.uses_mps)
    return is_on_the_device and not any(map(_NOT_A_CLAIM.search, [*block.before, *block.after[:1]]))
