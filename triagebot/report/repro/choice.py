"""Choosing the repro among all the code in a thread."""

from triagebot.report.patterns import phrase
from triagebot.report.repro.drafts import Draft, drafts
from triagebot.report.repro.page import Page
from triagebot.report.repro.program import Program, repaired
from triagebot.report.repro.topic import Topic

# Repairing is the costly step, so only the best few get it.
_DRAFTS_TRIED = 4
_PAGES_TRIED = 20
_BETTER_REPRO = phrase(
    r"\b(?:minimal|minimi[sz]ed|smaller|simpler|shorter|reduced|simplified|standalone|self-contained|narrowed)\b"
    r"|\b(?:better|updated|corrected|complete|full) (?:repro|example|script|code)",
    "a smaller repro",
    "a better result",
)


def choose_program(pages: list[Page], topic: Topic) -> Program:
    """The first page's, unless another has one that runs where that does not, or that its writer calls better."""
    first = _best_on(pages[0], topic)
    others = [page for page in pages[1:] if page.steps]
    offered = [page for page in others if _offers_better(page, pages[0], topic)]
    asked = None
    if not first.runnable:
        offered, asked = offered + others, pages[0].document.author
    programs = [_best_on(page, topic) for page in list(dict.fromkeys(offered))[:_PAGES_TRIED]]
    for program in programs:
        if program.runnable and program.draft and _is_a_repro(program.draft, topic, asked):
            return program
    for program in programs:
        if not first.draft and program.draft and program.draft.page.document.is_file:
            return program
    return first


def _offers_better(page: Page, first: Page, topic: Topic) -> bool:
    """Someone else's may be of another bug, so it must name what the title does."""
    if not _BETTER_REPRO.search(page.document.prose[:2000]):
        return False
    is_on_topic = any(topic.words & step.source.identifiers for step in page.steps)
    return is_on_topic or page.document.author == first.document.author


def _is_a_repro(draft: Draft, topic: Topic, asked: str | None) -> bool:
    """A comment's code may be a workaround, or a maintainer's "does this run for you?".

    `asked` is the reporter, if their report lacks a program: MPS code that they then post is the answer.
    """
    is_the_answer = asked is not None and draft.page.document.author == asked and draft.uses_mps
    if draft.page.document.is_file or (is_the_answer and not draft.is_control):
        return True
    is_on_topic = (
        _is_blamed(draft, topic) or _covered(draft, topic) or _BETTER_REPRO.search(draft.page.document.prose[:2000])
    )
    return not draft.is_control and (draft.uses_mps or draft.imports_torch) and bool(is_on_topic)


def _best_on(page: Page, topic: Topic) -> Program:
    candidates = [draft for draft in drafts(page, topic) if draft.does_work]
    if not candidates:
        return Program(missing=["code that reproduces the problem"])
    ranked = sorted(candidates, key=lambda draft: _rank(draft, topic), reverse=True)
    best, *others = ranked[:_DRAFTS_TRIED]
    first = repaired(best, topic)
    if first.runnable:
        return first
    for draft in others:
        if _is_whole(draft, topic) and not draft.is_control:
            program = repaired(draft, topic)
            if program.runnable:
                return program
    return first


def _is_whole(draft: Draft, topic: Topic) -> bool:
    """A line that illustrates a point often resolves too, once torch is imported for it."""
    is_meant_to_run = draft.imports_torch or draft.uses_mps or not topic.is_mps
    return draft.resolves and is_meant_to_run and not draft.is_only_set_up


def _is_blamed(draft: Draft, topic: Topic) -> bool:
    return draft.is_blamed or any(topic.fits(step.failure) for step in draft.steps)


def _covered(draft: Draft, topic: Topic) -> set[str]:
    return {word for source in draft.sources for word in topic.words & source.identifiers}


def _rank(draft: Draft, topic: Topic) -> tuple[int, ...]:
    """Earlier keys decide first, and of equals the first in the document wins."""
    is_a_block = not draft.steps[0].snippet.block.inline
    return (
        _is_whole(draft, topic) and not draft.is_control,
        is_a_block and (draft.uses_mps or not topic.is_mps),
        _blame(draft, topic),
        len(_covered(draft, topic)),
    )


def _blame(draft: Draft, topic: Topic) -> int:
    """The grade of the best evidence that this is the code that fails."""
    statement = topic.failure.statement if topic.failure and topic.fits(topic.failure) else None
    if statement and draft.holds(statement):
        return 3
    if any(topic.fits(step.failure) for step in draft.steps):
        return 2
    return draft.is_blamed and not draft.steps[-1].fails_too
