import pytest
from sqlalchemy import select

from repro_runner.records.findings import Bisected, Drafted, Minimized, Swept
from tests import toy_torch
from tests.app.material import CODE, NIGHTLY, NO_CODE, STABLE, Mac, headline, leak_report
from tests.app.world import ACTIONS, LOCAL, World
from tests.searches.material import RAISES, REPORT
from triagebot.store.tables import Issue

FINDINGS = {
    "bisect": Bisected(change="fixed", before="stable", after="nightly", confirmed=True),
    "sweep": Swept(),
    "minimize": Minimized(),
    "test": Drafted(),
}
SIZED = leak_report(
    CODE.replace("layer =", "C, N = 8, 4\nlayer =").replace("(8, 8)", "(C, 8)").replace("(4, 8", "(N, C")
)


class SearchingMac(Mac):
    def files(self, job, ending="finished"):
        finding = job.search and FINDINGS[job.search.kind].model_copy(update={"ending": ending})
        return {"result.json": self.result(job).model_copy(update={"finding": finding}).model_dump_json()}

    def __call__(self, run):
        return self.files(run.job)


@pytest.fixture
def world(world):
    world.mac = world.github.runner = SearchingMac()
    return world


def begin(world, number, command):
    """Returns the search's workflow run, which has a finding and goes on until it is cancelled."""
    world.github.runner, before = None, len(world.dispatched)
    world.github.say(number, command)
    (run,) = world.app.until(lambda: world.dispatched[before:])
    run.status, run.so_far = "in_progress", world.mac.files(run.job, "interrupted")
    return run


def test_a_bisection_is_one_job_on_the_machine_that_showed_the_bug_and_leaves_the_verdict(world):
    healthy = SearchingMac("Apple M1")
    healthy.have_everywhere("clear")
    world.configure("runners: [[m1], [m4]]")
    world.github.runner = lambda run: (world.mac if "m4" in run.labels else healthy)(run)
    number = world.open()
    world.mac.outcomes[NIGHTLY] = "clear"
    (answer,) = world.say(number, "/repro bisect")
    assert f"fixed between `{STABLE}` and `{NIGHTLY}`" in headline(answer)
    assert world.github.reactions[world.last_comment["id"]] == {"eyes"}
    (run,) = world.dispatched[2:]
    assert "m4" in run.labels and not run.job.search.among_given
    verdict, search = world.runs(number)
    assert world.app.rows(select(Issue.verdict_run_id).filter_by(number=number)) == [verdict.id]
    assert (search.kind, search.state, search.verdict) == ("bisect", "done", None)


def test_searches_default_to_the_last_failing_and_clear_builds(world):
    world.mac.outcomes[NIGHTLY] = "clear"
    number = world.open(SIZED)
    for command in ("test", "minimize", "sweep C=1..8 --vary N=1,2", "sweep --vary=C=2,3", "test 2.4.1 nightly"):
        assert len(world.say(number, f"/repro {command}")) == 1
    jobs = [run.job for run in world.dispatched[1:]]
    versions = [[build.version for build in job.builds] for job in jobs]
    assert versions == [[STABLE, NIGHTLY], [STABLE, NIGHTLY], [STABLE], [STABLE], ["2.4.1", "nightly"]]
    assert [job.search.vary for job in jobs[2:4]] == [["C=1..8", "N=1,2"], ["C=2,3"]]


@pytest.mark.parametrize(
    ("report", "command", "author", "said"),
    [
        (SIZED, "bisect", "reporter", "needs triage permission"),
        (SIZED, "bisect nightly", "maintainer", "two builds or more"),
        (SIZED, "test mine=/bin/sh", "maintainer", "neither a command nor a build"),
        (SIZED, "sweep C", "maintainer", "names with their values"),
        (SIZED, "sweep nowhere=1..3", "maintainer", "could not be carried out"),
        (NO_CODE, "minimize", "maintainer", "no program to run"),
    ],
    ids=["stranger", "one build", "a path", "no values", "no such variable", "no code"],
)
def test_a_search_that_cannot_be_run_is_told_why(world, report, command, author, said):
    number = world.open(report)
    (answer,) = world.say(number, f"/repro {command}", author=author)
    assert said in answer and [run.kind for run in world.runs(number)] == ["repro"]


def test_a_cancelled_search_posts_what_it_had_found_if_anything(world):
    number = world.open()
    begin(world, number, "/repro bisect")
    cancelled, finding = world.say(number, "/repro cancel")
    assert "Cancelled 1 run" in cancelled and "The search was stopped" in finding
    begin(world, number, "/repro bisect").so_far = None
    assert len(world.say(number, "/repro cancel")) == 1
    assert [run.state for run in world.runs(number)] == ["done", "cancelled", "cancelled"]


def test_a_search_that_fails_is_answered_with_the_reason_and_any_finding(world):
    number = world.open()
    world.github.runner = lambda run: {"error.txt": "the disk is full"}
    (answer,) = world.say(number, "/repro bisect")
    assert "without a finding" in answer and "the disk is full" in answer
    world.github.runner = lambda run: world.mac.files(run.job, "interrupted") | {"error.txt": "the disk is full"}
    (answer,) = world.say(number, "/repro bisect")
    assert "fixed between" in headline(answer) and "the disk is full" in answer


def test_a_search_that_overruns_is_stopped_and_posts_what_it_had_found(serve):
    world = World(serve(**ACTIONS, job_seconds=10))
    world.mac = SearchingMac()
    number = world.open()
    begin(world, number, "/repro bisect")
    _, answer = world.comments(number)
    assert "fixed between" in headline(answer) and "did not end within" in answer


def test_a_local_search_shows_its_progress_and_keeps_its_points_when_cancelled(serve, github, tmp_path):
    python = toy_torch.write_build(tmp_path / "build", STABLE, f"time.sleep(600 * (size == 2))\n{RAISES}")
    world = World(serve(f"--build=stable={python}", **LOCAL, progress_seconds=5, limits='{"stall_seconds": 600}'))
    number = github.open_issue(REPORT, announce=False)
    github.say(number, "/repro sweep C=1..3")
    world.app.until(lambda: "1 of 3 points" in "".join(github.bot_comments(number)))
    _, finding = world.say(number, "/repro cancel")
    assert "shows at 1 of 1 point" in headline(finding)
    world.app.until(lambda: "was cancelled" in github.bot_comments(number)[0])
    assert len(world.comments(number)) == 3
