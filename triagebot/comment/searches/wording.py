"""The headline of a finding and the notes under it, in fixed wording."""

from collections.abc import Iterator
from itertools import groupby

from repro_runner.contract import Bisected, Drafted, DraftRuns, Minimized, Result, Swept
from repro_runner.searches.grid import GridLine, lines_of, name_of, whole_number
from triagebot.comment.searches.links import build_named, version_of
from triagebot.comment.words.rows import Quote, Row, row_of
from triagebot.verdict import in_order

MAX_BOUNDARIES = 12  # more than this is no boundary, and the table says it better
ENDINGS = {
    "out_of_time": "The time budget ended first. This is what had been found by then.",
    "interrupted": "The search was stopped. This is what had been found by then.",
}


def sentences(result: Result, quote: Quote) -> list[str]:
    """The headline, then the notes."""
    match finding := result.finding:
        case Bisected():
            said = _bisected(finding, result, quote)
        case Swept():
            said = _swept(finding, result, quote)
        case Minimized():
            said = _minimized(finding, result, quote)
        case Drafted():
            said = _drafted(finding, result, quote)
        case _:
            return ["The runner did not search. It may be too old for this command."]
    headline, *notes = said
    return [headline, *filter(None, [ENDINGS.get(finding.ending)]), *notes]


def build_rows(result: Result, quote: Quote) -> list[Row]:
    return [row_of(build, quote(build.name), quote) for build in in_order(result.builds)]


def point_rows(finding: Swept, quote: Quote) -> list[Row]:
    return [row_of(point.result, quote(name_of(point.values)), quote) for point in finding.points]


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _bisected(finding: Bisected, result: Result, quote: Quote) -> Iterator[str]:
    def named(name: str | None) -> str:
        return quote(version_of(result, name) or "")

    outcomes = [build.outcome for build in result.builds if build.outcome in ("shows", "clear")]
    if finding.change != "none":
        how = "" if finding.confirmed else ", not confirmed"
        yield f"{finding.change.capitalize()} between {named(finding.before)} and {named(finding.after)}{how}."
        if not finding.confirmed:
            yield "Retests have not ruled out luck, so the change may lie outside this range."
    elif not finding.confirmed:
        yield "No change found, not confirmed: too few builds gave an answer."
    elif "shows" in outcomes:
        yield "No change found: it shows on both the oldest and the newest build that work."
    else:
        yield "No change found: it shows on none of the builds tried."
        yield 'That is not the same as "fixed": there was nothing to compare.'
    if finding.unresolved:
        yield f"This is a range: {counted(finding.unresolved, 'build')} in it gave no answer or went untried."
    if finding.releases and finding.releases != (finding.before, finding.after):
        yield f"Among releases, the change is between {named(finding.releases[0])} and {named(finding.releases[1])}."
    if finding.left_out:
        yield f"Part of the history is left out: {quote(finding.left_out)}"


def _swept(finding: Swept, result: Result, quote: Quote) -> Iterator[str]:
    if not finding.points:
        yield "Nothing was swept: no build ran it." if finding.ending == "finished" else "No point has run."
        return
    where = quote(version_of(result, finding.build) or "")
    showing = sum(point.result.outcome == "shows" for point in finding.points)
    yield f"On {where} it shows at {showing} of {counted(len(finding.points), 'point')}."
    if len(finding.points) < finding.planned:
        yield f"Not run: {finding.planned - len(finding.points)} of {finding.planned} points."
    if (build := build_named(result, finding.build)) and build.outcome != "shows":
        yield "With the report's own values it showed on no build, so this is the newest that ran."
    lines = [line for line in lines_of(finding.points) if line.edges]
    yield from (_boundary(line, quote) for line in lines[:MAX_BOUNDARIES])
    if not lines:
        yield "There is no boundary among these values."


def _boundary(line: GridLine, quote: Quote) -> str:
    working = [point for point in line.points if point.result.outcome in ("shows", "clear")]
    stretches = []
    for outcome, points in groupby(working, lambda point: point.result.outcome):
        values = [point.values[line.variable] for point in points]
        numbers = [number for number in map(whole_number, values) if number is not None]
        is_range = len(values) == len(numbers) > 2 and numbers[-1] - numbers[0] == len(values) - 1
        listed = f"{values[0]}..{values[-1]}" if is_range else ",".join(values)
        stretches.append(f"{outcome} at {quote(f'{line.variable}={listed}')}")
    return f"Boundary{f' with {quote(name_of(line.fixed))}' if line.fixed else ''}: {'; '.join(stretches[:8])}."


def _minimized(finding: Minimized, result: Result, quote: Quote) -> Iterator[str]:
    where = quote(version_of(result, finding.build) or "")
    if finding.build is None:
        yield "Nothing was cut: no build has shown the bug."
    elif finding.program:
        sizes = f"from {finding.original_statements} to {counted(finding.statements, 'statement')}"
        yield f"Minimized {sizes}, verified on {where}."
        if finding.control:
            yield f"Like the original, it does not show on {quote(finding.control)}."
        else:
            yield "There was no clear build or CPU run to hold it against, so it is matched by its symptom alone."
    elif finding.lacks_control:
        yield "Nothing was cut: only a build without the bug could tell it from one that a cut brings."
    else:
        yield f"The original stands: no smaller program was verified on {where}."
    if finding.unverified:
        yield "A smaller program showed the bug once, but was not verified."
    if finding.checks:
        yield f"It tried {counted(finding.checks, 'smaller program')}."


def _drafted(finding: Drafted, result: Result, quote: Quote) -> Iterator[str]:
    def named(runs: DraftRuns) -> str:
        return quote(version_of(result, runs.build) or "")

    bad, good = finding.bad, finding.good
    if not finding.test or not bad:
        yield "No test was drafted: no build has shown the bug."
        return
    if good and finding.discriminates:
        yield f"The drafted test fails on {named(bad)} and passes on {named(good)}."
    elif finding.fails_on_bad and not good:
        yield f"The drafted test fails on {named(bad)}. No build is clear, so it has never been seen to pass."
    elif finding.ending != "finished":
        yield "The drafted test has not been checked to the end."
    else:
        yield "The drafted test does not tell a bad build from a good one. It needs work before it is used."
    for runs in (runs for runs in (bad, good) if runs and runs.runs):
        counts = f"failed in {runs.failed} and passed in {runs.passed} of {counted(runs.runs, 'run')}"
        yield f"On {named(runs)} it {counts}{f': {quote(runs.message)}' if runs.message else '.'}"
