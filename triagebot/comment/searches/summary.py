"""A finding as the JSON that `--json` prints."""

from repro_runner.records.result import Result
from repro_runner.terminal import printable
from triagebot.comment.searches.definition import Found, Json, definition_of
from triagebot.comment.searches.links import CommitLookups, CommitsTouching, MainCommit, no_lookup
from triagebot.comment.searches.wording import sentences
from triagebot.comment.summary import build_summary
from triagebot.report.spec import ReproSpec
from triagebot.verdict import in_order


def finding_summary(
    spec: ReproSpec, result: Result, main_commit: MainCommit = no_lookup, commits_touching: CommitsTouching = no_lookup
) -> Json:
    finding, lookups = result.finding, CommitLookups(main_commit, commits_touching)
    own = definition_of(finding.kind).json(Found(finding, result, spec, lookups)) if finding else {}
    headline, *notes = sentences(result, printable)
    return {
        "headline": headline,
        "notes": notes,
        "ending": finding and finding.ending,
        **own,
        "symptom": result.symptom,
        "builds": {build.name: build_summary(build) for build in in_order(result.builds)},
        "machine": result.machine.model_dump(),
    }
