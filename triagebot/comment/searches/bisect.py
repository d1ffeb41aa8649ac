"""The bot's side of `bisect`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Bisected
from repro_runner.records.requests import Bisect, BuildRequest
from triagebot.comment.searches.definition import Found, Json, SearchDefinition, counted
from triagebot.comment.searches.links import backend_commits, compare_link, version_of
from triagebot.comment.words.rows import Quote
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec

MAX_LISTED_COMMITS = 10  # the JSON has them all


class BisectDefinition(SearchDefinition[Bisected]):
    summary = "Finds the builds between which the bug was fixed or came in."
    default_builds = "history"
    takes_disabled_tests = True

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Bisect:
        if builds and len(builds) < 2:
            raise BadInput("A bisection needs two builds or more. Name none to search every release and nightly.")
        return Bisect(reported=spec.reported.torch, among_given=bool(builds))

    def sentences(self, found: Found[Bisected], quote: Quote) -> Iterator[str]:
        finding = found.finding
        yield from _on_the_change(found, quote)
        if finding.unresolved:
            yield f"This is a range: {counted(finding.unresolved, 'build')} in it gave no answer or went untried."
        if finding.releases and finding.releases != (finding.before, finding.after):
            older, newer = (found.version(name, quote) for name in finding.releases)
            yield f"Among releases, the change is between {older} and {newer}."
        if finding.left_out:
            yield f"Part of the history is left out: {quote(finding.left_out)}"

    def pointers(self, found: Found[Bisected], quote: Quote) -> Iterator[str]:
        link = compare_link(found.result, found.lookups.main_commit)
        if link:
            yield f"{link.text}: {link.url}" if link.url else link.text
        yield from _on_the_commits(found, quote)

    def json(self, found: Found[Bisected]) -> Json:
        finding, result = found.finding, found.result
        link = compare_link(result, found.lookups.main_commit)
        commits = backend_commits(result, found.lookups)
        return {
            "change": finding.change,
            "before": version_of(result, finding.before),
            "after": version_of(result, finding.after),
            "confirmed": finding.confirmed,
            "unresolved": finding.unresolved,
            "releases": finding.releases and [version_of(result, name) for name in finding.releases],
            "builds_tried": len(result.builds),
            "compare_url": link and link.url,
            "mps_commits": commits and [{"sha": commit.sha, "subject": commit.subject} for commit in commits],
        }

    def progress(self, found: Found[Bisected], quote: Quote) -> Iterator[str]:
        yield from super().progress(found, quote)
        before, after = found.finding.before, found.finding.after
        if before and after:
            yield f"The change seems to lie between {quote(before)} and {quote(after)}."


def _on_the_change(found: Found[Bisected], quote: Quote) -> Iterator[str]:
    finding = found.finding
    between = f"between {found.version(finding.before, quote)} and {found.version(finding.after, quote)}"
    if finding.change != "none" and finding.confirmed:
        yield f"{finding.change.capitalize()} {between}."
    elif finding.change != "none":
        yield f"{finding.change.capitalize()} {between}, not confirmed."
        yield "Retests have not ruled out luck, so the change may lie outside this range."
    elif not finding.confirmed:
        yield "No change found, not confirmed: too few builds gave an answer."
    elif any(build.outcome == "shows" for build in found.result.builds):
        yield "No change found: it shows on both the oldest and the newest build that work."
    else:
        yield "No change found: it shows on none of the builds tried."
        yield 'That is not the same as "fixed": there was nothing to compare.'


def _on_the_commits(found: Found[Bisected], quote: Quote) -> Iterator[str]:
    commits = backend_commits(found.result, found.lookups)
    if commits is None:
        return
    if not commits:
        yield "No commit in this range touches the MPS backend, so the change may be in shared code."
        return
    shown = "" if len(commits) <= MAX_LISTED_COMMITS else f", of which these are the first {MAX_LISTED_COMMITS}"
    yield f"The MPS backend was changed by {counted(len(commits), 'commit')} in this range{shown}:"
    for commit in commits[:MAX_LISTED_COMMITS]:
        yield f"{commit.url} {quote(commit.subject)}"


DEFINITION = BisectDefinition()
