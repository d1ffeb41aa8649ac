"""The bot's side of `bisect`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Bisected
from repro_runner.records.requests import Bisect, BuildRequest
from triagebot.answer.model import Block, Json, Table
from triagebot.answer.searches.definition import Found, SearchDefinition
from triagebot.answer.searches.links import backend_commits, compare_link, version_of
from triagebot.answer.text import Text, counted, link
from triagebot.answer.words.rows import row_of
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.verdict import in_order

MAX_LISTED_COMMITS = 10  # the JSON has them all


class BisectDefinition(SearchDefinition[Bisected]):
    summary = "Finds the builds between which the bug was fixed or came in."
    default_builds = "history"
    takes_disabled_tests = True

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Bisect:
        if builds and len(builds) < 2:
            raise BadInput("A bisection needs two builds or more. Name none to search every release and nightly.")
        return Bisect(reported=spec.reported.torch, among_given=bool(builds))

    def sentences(self, found: Found[Bisected]) -> Iterator[Text]:
        finding = found.finding
        yield from _on_the_change(found)
        if finding.unresolved:
            yield Text(
                "This is a range: {} in it gave no answer or went untried.", counted(finding.unresolved, "build")
            )
        if finding.releases and finding.releases != (finding.before, finding.after):
            older, newer = (found.version(name) for name in finding.releases)
            yield Text("Among releases, the change is between {} and {}.", older, newer)
        if finding.left_out:
            yield Text("Part of the history is left out: {}", finding.left_out)

    def pointers(self, found: Found[Bisected]) -> Iterator[Text]:
        compared = compare_link(found.result, found.lookups.main_commit)
        if compared:
            yield Text("{}: {}", compared.text, link(compared.url)) if compared.url else compared.text
        yield from _on_the_commits(found)
        yield Text("It tried {}.", counted(len(found.result.builds), "build"))

    def evidence(self, found: Found[Bisected]) -> Iterator[Block]:
        finding = found.finding
        if finding.change != "none":
            ends = [build for build in in_order(found.result.builds) if build.name in (finding.before, finding.after)]
            yield Table([row_of(build, build.name) for build in ends])

    def json(self, found: Found[Bisected]) -> Json:
        finding, result = found.finding, found.result
        compared = compare_link(result, found.lookups.main_commit)
        commits = backend_commits(result, found.lookups)
        return {
            "change": finding.change,
            "before": version_of(result, finding.before),
            "after": version_of(result, finding.after),
            "confirmed": finding.confirmed,
            "unresolved": finding.unresolved,
            "releases": finding.releases and [version_of(result, name) for name in finding.releases],
            "builds_tried": len(result.builds),
            "compare_url": compared and compared.url,
            "mps_commits": commits and [{"sha": commit.sha, "subject": commit.subject} for commit in commits],
        }

    def progress(self, found: Found[Bisected]) -> Iterator[Text]:
        yield from super().progress(found)
        before, after = found.finding.before, found.finding.after
        if before and after:
            yield Text("The change seems to lie between {} and {}.", before, after)


def _on_the_change(found: Found[Bisected]) -> Iterator[Text]:
    finding = found.finding
    before, after = found.version(finding.before), found.version(finding.after)
    change = Text("{:prose} between {} and {}", finding.change.capitalize(), before, after)
    if finding.change != "none" and finding.confirmed:
        yield Text("{}.", change)
    elif finding.change != "none":
        yield Text("{}, not confirmed.", change)
        yield Text("Retests have not ruled out luck, so the change may lie outside this range.")
    elif not finding.confirmed:
        yield Text("No change found, not confirmed: too few builds gave an answer.")
    elif any(build.outcome == "shows" for build in found.result.builds):
        yield Text("No change found: it shows on both the oldest and the newest build that work.")
    else:
        yield Text("No change found: it shows on none of the builds tried.")
        yield Text('That is not the same as "fixed": there was nothing to compare.')


def _on_the_commits(found: Found[Bisected]) -> Iterator[Text]:
    commits = backend_commits(found.result, found.lookups)
    if commits is None:
        return
    if not commits:
        yield Text("No commit in this range touches the MPS backend, so the change may be in shared code.")
        return
    shown = Text()
    if len(commits) > MAX_LISTED_COMMITS:
        shown = Text(", of which these are the first {}", MAX_LISTED_COMMITS)
    yield Text("The MPS backend was changed by {} in this range{}:", counted(len(commits), "commit"), shown)
    for commit in commits[:MAX_LISTED_COMMITS]:
        yield Text("{} {}", link(commit.url), commit.subject)


DEFINITION = BisectDefinition()
