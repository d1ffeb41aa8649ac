"""The headline of any search's finding and the notes under it, in fixed wording."""

from repro_runner.records.result import Result
from triagebot.comment.searches.definition import CodeListing, Found, definition_of
from triagebot.comment.words.rows import Quote
from triagebot.report.spec import ReproSpec

ENDINGS = {
    "out_of_time": "The time budget ended first. This is what had been found by then.",
    "interrupted": "The search was stopped. This is what had been found by then.",
}


def sentences(result: Result, quote: Quote) -> list[str]:
    """The headline, then the notes."""
    finding = result.finding
    if finding is None:
        return ["The runner did not search. It may be too old for this command."]
    headline, *notes = definition_of(finding.kind).sentences(Found(finding, result), quote)
    if finding.ending in ENDINGS:
        notes.insert(0, ENDINGS[finding.ending])
    return [headline, *notes]


def progress(result: Result | None, quote: Quote) -> list[str]:
    """What a search that is still running has done so far."""
    if result is None or result.finding is None:
        return []
    return list(definition_of(result.finding.kind).progress(Found(result.finding, result), quote))


def listings(spec: ReproSpec, result: Result) -> list[CodeListing]:
    if result.finding is None:
        return []
    return definition_of(result.finding.kind).listings(Found(result.finding, result, spec))
