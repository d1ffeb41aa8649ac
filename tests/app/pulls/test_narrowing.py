"""`/repro bisect` goes on from two nightlies to a commit, on a Mac that makes its findings up."""

from dataclasses import replace

import pytest

from repro_runner.records.findings import Bisected
from repro_runner.records.requests import BuildRequest
from tests.app.pulls.material import FIXED, LEAKY, FetchingMac, artifact, built

BEFORE, AFTER = "2.7.0.dev20250120", "2.7.0.dev20250121"


class BisectingMac(FetchingMac):
    def __init__(self, github, nightlies):
        super().__init__(github)
        self.nightlies, self.outcomes = nightlies, {AFTER: "clear"}

    def result(self, job):
        if job.builds[0].wheel:
            result = super().result(job)
            builds = result.builds
        else:
            result = super().result(
                job.model_copy(update={"builds": [BuildRequest(name=v, version=v) for v in self.nightlies]})
            )
            builds = [replace(build, commit=self.nightlies[build.name]) for build in result.builds]
        finding = Bisected(ending="finished")
        if showing := [build.name for build in builds if build.outcome == "shows"]:
            ends = {"before": showing[-1], "after": builds[len(showing)].name}
            finding = Bisected(ending="finished", change="fixed", confirmed=True, **ends)
        return result.model_copy(update={"builds": builds, "finding": finding})


def bisect_a_day_of(world, behaviours, **details):
    """The first behaviour is of the earlier nightly's commit. Returns the issue and the day's commits."""
    github, commits, nightlies = world.github, [], {}
    for behaviour in behaviours:
        commits.append(commit := github.push(f"Change {len(commits)}"))
        built(github, commit, artifact(commit, behaviour), **details)
        nightlies.setdefault(BEFORE, github.cut_nightly())
    nightlies[AFTER] = github.cut_nightly()
    github.runner = BisectingMac(github, nightlies)
    issue = world.open(announce=False)
    world.say(issue, "/repro bisect")
    world.app.until(lambda: world.runs(issue)[0].commit_range is not None)
    return issue, commits


def test_the_commit_is_named_in_a_second_comment(world):
    issue, commits = bisect_a_day_of(world, [LEAKY, LEAKY, FIXED, FIXED])
    between, named = world.comments(issue)
    assert AFTER in between and f"The fix came with commit {commits[2][:10]}, `Change 2`" in named
    assert world.issue(issue).verdict_run_id is None
    for page in ("", "/runs/2"):
        assert world.app.http.get(f"/issues/{world.github.name}/{issue}{page}").is_success


def test_wheels_that_do_not_show_the_change_name_no_commit_and_notify_nobody(world):
    issue, _ = bisect_a_day_of(world, [FIXED, FIXED])
    (comment,) = world.comments(issue)
    assert "could not be narrowed" in comment and len(world.dispatched) == 2


@pytest.mark.parametrize("obstacle", ["expired", "no permission"])
def test_without_wheels_the_bisection_stands_alone(world, obstacle):
    world.github.ci_readers = set() if obstacle == "no permission" else None
    issue, _ = bisect_a_day_of(world, [LEAKY, FIXED], expired=obstacle == "expired")
    assert (len(world.comments(issue)), len(world.dispatched)) == (1, 1)
