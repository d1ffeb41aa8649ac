"""The words for what a verdict learnt about the one call that has the bug, and about that call's neighbours."""

from collections.abc import Iterator, Sequence

from repro_runner.records.evidence import Neighbour
from triagebot.answer.model import Listing
from triagebot.answer.text import NAMED_IN_A_LIST, Text, joined, prose
from triagebot.verdict import History

LONGEST_ISOLATED_PROGRAM = 2500  # characters


def isolated_program(history: History) -> list[Listing]:
    """List the newest isolated call that is short and needs no files beside it, if there is one."""
    for build in reversed(history.showing):
        call = build.isolated
        if call and not call.files and len(call.program) <= LONGEST_ISOLATED_PROGRAM:
            return [Listing(call.program, Text("This call alone shows the bug on {}", build.name))]
    return []


def by_op(neighbours: Sequence[Neighbour], history: History) -> dict[str, list[Neighbour]]:
    varied = [build.neighbours_of for build in history.since_last_shown if build.neighbours_of]
    groups: dict[str, list[Neighbour]] = {}
    for neighbour in neighbours:
        groups.setdefault(neighbour.op or (varied[-1] if varied else "the call"), []).append(neighbour)
    return groups


def changes_of(neighbours: Sequence[Neighbour]) -> Text:
    changes = [prose(neighbour.change) for neighbour in neighbours]
    if len(changes) <= NAMED_IN_A_LIST + 1:
        return joined(changes)
    return Text("{}, and in {} other variations", joined(changes[:NAMED_IN_A_LIST]), len(changes) - NAMED_IN_A_LIST)


def isolation_notes(history: History) -> Iterator[Text]:
    why_no_op = ""
    if history.showing and not any(build.leaking_op for build in history.showing):
        why_no_op = history.showing[-1].isolation_note
    if not why_no_op:
        yield from _on_the_neighbours(history)
        return
    note = Text("No leaking op is named, because {:prose}.", why_no_op)
    if any(build.neighbours for build in history.since_last_shown):
        yield from _on_the_neighbours(history)
    elif history.is_fixed():  # the neighbours' own note would only repeat that there is no op
        note += Text(" So other dtypes, layouts and sizes were not tried.")
    yield note


def _on_the_neighbours(history: History) -> Iterator[Text]:
    if not history.is_fixed():
        return
    later = history.since_last_shown
    for op, (neighbour, *_) in by_op(history.failing_neighbours[:1], history).items():
        evidence = Text(": {:prose}", neighbour.detail) if neighbour.detail else Text()
        yield Text(
            "{} fails {:prose} on the older build too, so the fix is incomplete{}.", op, neighbour.change, evidence
        )
    tried = [build for build in later if build.neighbours]
    for build in tried[-1:]:
        passing = by_op([neighbour for neighbour in build.neighbours if neighbour.outcome == "clear"], history)
        for op, neighbours in list(passing.items())[:NAMED_IN_A_LIST]:
            yield Text("On {}, {} also passes {}.", build.name, op, changes_of(neighbours))
    noted = [build for build in later if build.isolation_note or build.isolation_skipped]
    for build in noted[-1:]:
        which = Text("not all tried") if build.neighbours else Text("not tried")
        reason = build.isolation_note or "the time for them ran out"
        yield Text("Other dtypes, layouts and sizes were {} on {}, because {:prose}.", which, build.name, reason)
