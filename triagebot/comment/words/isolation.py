"""The words for what a verdict learnt about the one call that has the bug, and about that call's neighbours."""

from collections.abc import Iterator, Sequence

from repro_runner.records.evidence import BuildResult, Neighbour
from triagebot.comment.text.prose import Quote, prose
from triagebot.comment.words.rows import NAMED_IN_A_LIST
from triagebot.verdict import History

LONGEST_ISOLATED_PROGRAM = 2500  # characters


def build_with_isolated_program(history: History) -> BuildResult | None:
    """The newest build whose call can be shown as a program: a short one that needs no files beside it."""
    for build in reversed(history.showing):
        call = build.isolated
        if call and not call.files and len(call.program) <= LONGEST_ISOLATED_PROGRAM:
            return build
    return None


def varied_op(history: History, quote: Quote) -> str:
    ops = [build.neighbours_of for build in history.since_last_shown if build.neighbours_of]
    return quote(ops[-1]) if ops else "the same call"


def changes_of(neighbours: Sequence[Neighbour], quote: Quote) -> str:
    changes = [prose(neighbour.change, quote) for neighbour in neighbours]
    if len(changes) <= NAMED_IN_A_LIST + 1:
        return ", ".join(changes)
    return f"{', '.join(changes[:NAMED_IN_A_LIST])}, and in {len(changes) - NAMED_IN_A_LIST} other variations"


def isolation_notes(history: History, quote: Quote) -> Iterator[str]:
    yield from _on_the_neighbours(history, quote)
    if history.showing and not any(build.leaking_op for build in history.showing):
        reason = history.showing[-1].isolation_note
        if reason:
            yield f"No leaking op is named, because {prose(reason, quote)}."


def _on_the_neighbours(history: History, quote: Quote) -> Iterator[str]:
    if not history.is_fixed():
        return
    op, later = varied_op(history, quote), history.since_last_shown
    for neighbour in history.failing_neighbours[:1]:
        evidence = f": {prose(neighbour.detail, quote)}" if neighbour.detail else ""
        yield f"{op} fails {prose(neighbour.change, quote)} on the older build too, so the fix is incomplete{evidence}."
    tried = [build for build in later if build.neighbours]
    for build in tried[-1:]:
        passing = [neighbour for neighbour in build.neighbours if neighbour.outcome == "clear"]
        if passing:
            yield f"On {quote(build.name)}, {op} also passes {changes_of(passing, quote)}."
    noted = [build for build in later if build.isolation_note or build.isolation_skipped]
    for build in noted[-1:]:
        which = "not all tried" if build.neighbours else "not tried"
        reason = prose(build.isolation_note or "the time for them ran out", quote)
        yield f"Other dtypes, layouts and sizes were {which} on {quote(build.name)}, because {reason}."
