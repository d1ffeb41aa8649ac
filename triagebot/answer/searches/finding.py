"""Any search's finding as an Answer, as a comment and as the JSON that `--json` prints."""

from collections.abc import Iterator

from repro_runner.records.result import Result
from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS, markdown
from triagebot.answer.model import Answer, Block, Folded, Heading, Json, Notes, Table
from triagebot.answer.searches.definition import Found, definition_of
from triagebot.answer.searches.links import NO_LOOKUPS, CommitLookups
from triagebot.answer.summary import build_summary
from triagebot.answer.text import Text
from triagebot.answer.words.rows import build_rows, machine_name
from triagebot.report.spec import ReproSpec
from triagebot.verdict import in_order

ENDINGS = {
    "out_of_time": Text("The time budget ended first. This is what had been found by then."),
    "interrupted": Text("The search was stopped. This is what had been found by then."),
}
_TOO_LONG = Text("The rest is too long for a comment. The same command of `triagebot` writes all of it to a folder.")


def finding_answer(spec: ReproSpec, result: Result, lookups: CommitLookups | None = None) -> Answer:
    """Put a finding into words, finished or not. With `lookups`, the notes also point into PyTorch's source."""
    finding = result.finding
    if finding is None:
        return Answer(Text("The runner did not search. It may be too old for this command."))
    search, found = definition_of(finding.kind), Found(finding, result, spec, lookups or NO_LOOKUPS)
    headline, *notes = search.sentences(found)
    if finding.ending in ENDINGS:
        notes.insert(0, ENDINGS[finding.ending])
    if lookups:
        notes += search.pointers(found)
    return Answer(headline, [search.table(found)], notes, search.listings(found))


def progress(result: Result | None) -> list[Text]:
    """Say what a search that is still running has done so far."""
    if result is None or result.finding is None:
        return []
    return list(definition_of(result.finding.kind).progress(Found(result.finding, result)))


def render_finding(spec: ReproSpec, result: Result, lookups: CommitLookups = NO_LOOKUPS) -> str:
    """Write the comment for a search. Tables and code are left out if it would be too long with them."""
    answer = finding_answer(spec, result, lookups)
    opening: list[Block] = [Heading(answer.headline), Notes(answer.notes)]
    comment = markdown([*opening, *_evidence(spec, result)])
    if len(comment) <= MAX_COMMENT_CHARACTERS:
        return comment
    return markdown([*opening, _TOO_LONG])


def _evidence(spec: ReproSpec, result: Result) -> Iterator[Block]:
    if result.finding:
        yield from definition_of(result.finding.kind).evidence(Found(result.finding, result, spec))
    machine = result.machine
    where = Text("Ran on {}, device {:prose}, sandbox {}.", machine_name(machine), result.device, machine.sandbox)
    yield Folded(Text("Machine and builds"), [where, Table(build_rows(result))])


def finding_summary(spec: ReproSpec, result: Result, lookups: CommitLookups = NO_LOOKUPS) -> Json:
    finding = result.finding
    own = definition_of(finding.kind).json(Found(finding, result, spec, lookups)) if finding else {}
    return {
        **finding_answer(spec, result).json(),
        "ending": finding and finding.ending,
        **own,
        "symptom": result.symptom,
        "builds": {build.name: build_summary(build) for build in in_order(result.builds)},
        "machine": result.machine.model_dump(),
    }
