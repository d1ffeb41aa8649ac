"""From a bisection that ended between two nightlies to the commit on main, by CI's wheels while they last."""

from itertools import islice

from repro_runner.judge.comparison import channel_of
from repro_runner.records.checking import Record
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Bisected
from repro_runner.records.result import Result
from triagebot.answer import text
from triagebot.answer.text import Text
from triagebot.errors import TriageError
from triagebot.github.artifacts import Artifacts
from triagebot.github.commits import Commits
from triagebot.github.models import Commit
from triagebot.pulls.answers import of_commit
from triagebot.pulls.finding import CiWheel, short, wheel_of
from triagebot.settings import Settings

MOST_COMMITS = 200  # about three days of main, and as many builds as a Result holds


class CannotNarrow(TriageError):
    """Its message completes "It could not be narrowed to a commit, because ..."."""


class CommitRange(Record):
    commits: list[Commit]
    """Oldest first, with both ends."""
    wheels: dict[str, CiWheel]
    """Of those that have one, by their names in a job."""


class Narrowed(Record):
    change: str = "none"
    commits: list[Commit] = []
    """The change is in one of these, oldest first. There are several if some have no wheel, or a broken one."""
    why_not: str = ""

    def sentence(self) -> Text:
        if not self.commits:
            return Text("It could not be narrowed to a commit, because {:prose}.", self.why_not)
        what = Text("The fix") if self.change == "fixed" else Text("The bug")
        first, last = text.commit(short(self.commits[0].sha)), text.commit(short(self.commits[-1].sha))
        if len(self.commits) == 1:
            subject = self.commits[0].message.partition("\n")[0]
            return Text("{} came with commit {}, {}, as CI's wheels of it and its parent show.", what, last, subject)
        span = Text("{} commits from {} to {}", len(self.commits), first, last)
        return Text("{} came with one of the {}. CI has no usable wheel between them.", what, span)


def commit_range(result: Result, commits: Commits, artifacts: Artifacts, settings: Settings) -> CommitRange:
    """The commits on main between the bisection's two nightlies, with their wheels."""
    _, *ends = _boundary(result)
    if any(channel_of(build.version) != "nightly" for build in ends):
        raise CannotNarrow("the bisection did not end between two nightlies")
    first, last = (commits.on_main(build.commit or "") for build in ends)
    if first is None or last is None:
        raise CannotNarrow("the nightlies do not name their commits on main")
    listed = _between(commits, first, last)
    wheels = {}
    for commit in listed:
        wheel = wheel_of(artifacts, settings, commit.sha, is_landed=True)
        if isinstance(wheel, CiWheel):
            wheels[short(commit.sha)] = wheel
        elif wheel == "expired" and commit is listed[0]:
            raise CannotNarrow("CI's wheels of that day have expired")
    if len(wheels) < 2:
        raise CannotNarrow("CI has fewer than two wheels of that range")
    return CommitRange(commits=listed, wheels=wheels)


def narrowed(among_nightlies: Result, span: CommitRange, among_commits: Result) -> Narrowed:
    """CI's wheels have to show the same change by themselves, since they are built otherwise than a nightly."""
    expected = _boundary(among_nightlies)[0]
    try:
        found, *ends = _boundary(among_commits)
    except CannotNarrow:
        raise CannotNarrow(f"CI's wheels of that range did not confirm a change{_first_fault(among_commits)}") from None
    if found.change != expected.change:
        raise CannotNarrow("CI's wheels of that range change in the opposite direction")
    before, after = (span.wheels[build.name].commit for build in ends)
    for build, commit in zip(ends, (before, after), strict=True):
        if of_commit(build, commit).outcome == "not_run":
            raise CannotNarrow(f"the torch in the wheel of {short(commit)} does not report that commit")
    shas = [commit.sha for commit in span.commits]
    return Narrowed(change=found.change, commits=span.commits[shas.index(before) + 1 : shas.index(after) + 1])


def _boundary(result: Result) -> tuple[Bisected, BuildResult, BuildResult]:
    found, rows = result.finding, {build.name: build for build in result.builds}
    if not (isinstance(found, Bisected) and found.confirmed and found.before in rows and found.after in rows):
        raise CannotNarrow("the bisection confirmed no change")
    return found, rows[found.before], rows[found.after]


def _between(commits: Commits, first: str, last: str) -> list[Commit]:
    listed = []
    for commit in islice(commits.back_from(last), MOST_COMMITS):
        listed.append(commit)
        if commit.sha == first:
            return listed[::-1]
    raise CannotNarrow(f"there are more than {MOST_COMMITS} commits between the nightlies")


def _first_fault(result: Result) -> str:
    absent = [build for build in result.builds if build.outcome == "not_run"]
    return f" ({absent[0].name} was not run: {absent[0].reason})" if absent else ""
