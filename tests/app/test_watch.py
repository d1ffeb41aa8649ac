from contextlib import closing
from dataclasses import replace

import pytest

from repro_runner.records.evidence import Explanation, Neighbour
from tests.app.material import CODE, NIGHTLY, STABLE, STILL_LEAKS, Mac, headline, leak_report
from tests.app.pulls.material import FetchingMac, open_pull
from tests.app.world import ACTIONS, WATCHING, World
from tests.builds.package_index import PackageIndex
from tests.standin import RUNNERS, Fault
from triagebot.app.watch.fixes import fixed_numbers

FOR_MACS, FOR_LINUX = "cp311-none-macosx_14_0_arm64", "cp311-cp311-manylinux_2_28_x86_64"


class BuildingMac(Mac):
    """Its builds know their commits, and may leak at rates of their own."""

    def __init__(self):
        super().__init__()
        self.commits, self.rates, self.explanation = {}, {}, None
        self.neighbours = []

    def _build(self, request, outcomes):
        build = super()._build(request, outcomes)
        if build.memory and (rate := self.rates.get(build.version)):
            build = replace(build, memory=replace(build.memory, bytes_per_iteration=rate))
        if build.outcome == "clear":
            build = replace(build, neighbours=self.neighbours)
        return replace(build, commit=self.commits.get(build.version), explanation=self.explanation)


class Nights(World):
    def __init__(self, app, index):
        super().__init__(app)
        self.mac = self.github.runner = BuildingMac()
        self.index, self._day = index, 20
        for wheel in index.folder.iterdir():
            wheel.unlink()
        index.add("torch", STABLE, NIGHTLY, tag=FOR_MACS)

    def publish(self, outcome="shows", *, of=None, rate=None, tag=FOR_MACS):
        self._day += 1
        version = f"2.7.0.dev202501{self._day}"
        self.mac.commits[version], self.mac.rates[version] = self.github.cut_nightly(of), rate
        self.mac.publish_nightly(version, outcome)
        self.index.add("torch", version, tag=tag)
        return version

    def night(self, outcome="shows", **details):
        version = self.publish(outcome, **details)
        self.watch()
        return version

    def land_fix(self, number):
        """As pytorchbot does: no merge, and the commit closes the issue."""
        sha = self.github.push(
            f"[MPS] Release the graph (#99)\n\nFixes #{number}\nPull Request resolved: {self.github.url}/pull/99"
        )
        self.github.change(number, "closed", state="closed")
        self.app.settle()
        return sha


def settings(index, **changes):
    return {**ACTIONS, **WATCHING, "torch_index": index.url, "nightly_index": index.url, **changes}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with closing(PackageIndex(tmp_path_factory.mktemp("index") / "files")) as index:
        yield index


@pytest.fixture
def app_database(postgresql_if_there_is_one):
    return postgresql_if_there_is_one


@pytest.fixture
def world(serve, index):
    return Nights(serve(**settings(index)), index)


def test_each_mac_nightly_gets_one_silent_rerun_beside_the_last_failing_build(world):
    number = world.open()
    world.index.add("torch", "2.7.0.dev20250130", tag=FOR_LINUX)
    world.watch()
    assert len(world.dispatched) == 1

    first, second = world.night(), world.night()
    world.watch()
    assert [run.job.builds[0].version for run in world.dispatched[1:]] == [NIGHTLY, first]
    (comment,) = world.comments(number)
    assert second in headline(comment)


def test_a_release_that_fixes_it_is_announced_once_and_ends_the_watch(world):
    world.mac.outcomes[NIGHTLY] = "not_run"
    number = world.open()
    world.mac.channels["stable"], world.mac.outcomes["2.6.1"] = "2.6.1", "clear"
    world.index.add("torch", "2.6.1", tag=FOR_MACS)
    world.watch()
    world.night("clear")
    assert world.verdicts(number) == ["reproducible", "fixed_in_stable"]
    assert len(world.comments(number)) == 2


def test_another_macos_on_a_runner_reruns_the_issues_that_have_not_met_it(world):
    number = world.open()
    world.mac.machine = Mac(macos="26.0").machine
    other = world.open()
    world.watch()
    assert (len(world.runs(number)), len(world.runs(other)), len(world.comments(number))) == (2, 1, 1)


def test_muted_closed_retracted_and_unapproved_issues_are_left_alone(world):
    unscreened = leak_report(f"import socket\n{CODE}")
    muted, closed, retracted, held, approved = numbers = [*map(world.open, [None] * 3 + [unscreened] * 2)]
    world.github.say(muted, "/repro mute")
    world.github.change(closed, "closed", state="closed")
    world.github.say(retracted, "/repro wrong it is a cache")
    world.say(approved, "/repro")
    world.github.edit(approved, leak_report(f"import subprocess\n{CODE}"))
    world.night()
    assert [number for number in numbers if world.runs(number)[-1].kind == "watch"] == [approved]
    assert "subprocess" not in world.dispatched[-1].job.program and world.comments(held) == []


def test_no_machine_is_spent_on_an_issue_that_went_away_unannounced(world):
    deleted, closed = world.open(), world.open()
    world.github.remove(deleted, "deleted", announce=False)
    world.github.set_state(closed, "closed", announce=False)
    world.night()
    assert len(world.dispatched) == 2


def test_a_rerun_posts_the_verdict_that_the_issue_never_got(world):
    world.github.fail("issues/create-comment", Fault(403))
    number = world.open()
    assert world.comments(number) == []
    world.night()
    world.night()
    assert len(world.comments(number)) == 1


def test_an_issue_that_github_keeps_failing_on_costs_no_other_its_rerun(world):
    failing, other = world.open(), world.open()
    world.github.chaos = lambda call: Fault(502) if call.path.endswith(f"/issues/{failing}") else None
    world.night()
    assert [len(world.runs(number)) for number in (failing, other)] == [1, 2]
    world.github.reset()
    world.app.until(lambda: len(world.runs(failing)) == 2)


def test_an_old_issue_that_is_reopened_is_watched_again(world):
    number = world.open(age=90 * 24 * 3600, announce=False)
    world.say(number, "/repro")
    for action, state in (("closed", "closed"), ("reopened", "open")):
        world.github.change(number, action, state=state)
        world.app.settle()
    world.night()
    assert [run.kind for run in world.runs(number)] == ["repro", "watch"]


def test_a_nightly_without_an_answer_changes_nothing_and_an_improvement_is_said_once(world):
    number = world.open()
    world.night("not_run")
    world.night("unsure")
    assert len(world.comments(number)) == 1
    world.mac.outcomes |= {"2.5.1": "not_run", STABLE: "not_run"}
    world.night(rate=1e5)
    world.night(rate=1e5)
    assert world.verdicts(number)[-2:] == ["improved", "improved"] and len(world.comments(number)) == 2


def test_a_fix_that_closed_the_issue_is_verified_only_on_a_nightly_that_contains_it(world):
    world.configure("verdict_labels: {fixed_in_nightly: fixed}")
    number, before = world.open(), world.github.main[-1]
    fix = world.land_fix(number)
    world.night(of=before)
    assert len(world.comments(number)) == 1

    world.github.fail("repos/compare-commits-with-basehead", Fault(502))
    version = world.night("clear")
    world.night("clear")
    _, comment = world.comments(number)
    assert "fixed in nightly" in headline(comment) and f"`{version}` contains {fix}" in comment
    assert (len(world.runs(number)), world.github.labels(number)) == (3, ["fixed"])


def test_a_fix_that_does_not_work_is_called_that_once(world):
    number = world.open()
    fix = world.github.push(f"Try\n\nCloses {world.github.issues[number]['html_url']}")
    world.night()
    world.night()
    _, comment = world.comments(number)
    assert "still shows" in headline(comment) and fix in comment


def test_a_fix_that_misses_a_neighbour_stays_watched_until_that_passes(world):
    number = world.open()
    world.github.push(f"Try\n\nCloses {world.github.issues[number]['html_url']}")
    world.mac.neighbours = [Neighbour(change="in float16", outcome="shows", baseline="shows")]
    world.night("clear")
    world.mac.neighbours = []
    world.night("clear")
    _, partial = world.comments(number)
    assert "still shows" in headline(partial) and "still fails in float16" in partial
    world.mac.neighbours = [Neighbour(change="in float16", outcome="clear")]
    world.night("clear")
    assert "fixed in nightly" in headline(world.comments(number)[-1])


def test_a_revert_takes_back_a_verified_fix_and_the_reland_is_verified_anew(world):
    number = world.open()
    fix = world.land_fix(number)
    world.night("clear")
    revert = world.github.revert(fix)
    world.night()
    again = world.github.revert(revert)
    world.night("clear")
    _, _, reverted, relanded = world.comments(number)
    assert "reproducible" in headline(reverted) and f"{revert}, which reverts the fix {fix}" in reverted
    assert "fixed in nightly" in headline(relanded) and again in relanded


def test_a_fix_that_main_has_already_reverted_is_never_announced(world):
    number = world.open()
    fix = world.github.push(f"Fixes #{number}")
    world.github.revert(fix)
    world.night("clear", of=fix)
    world.night()
    assert len(world.runs(number)) == 3 and len(world.comments(number)) == 1


def test_reruns_keep_to_their_budget_and_behind_commands_through_a_restart(serve, github, index):
    world = Nights(serve(**settings(index, watch_runs_per_day=2, runner_slots=4)), index)
    numbers = [world.open() for _ in range(3)]
    github.runner = None
    world.night("clear")
    assert len(world.dispatched) == 4
    world.app.restart()
    world.say(numbers[2], "/repro nightly")
    assert [run.job.id.split("-")[1] for run in world.dispatched[4:]] == [str(numbers[2])]

    github.runner = world.mac
    world.watch()
    world.night("clear")
    assert [[run.kind for run in world.runs(number)][1:] for number in numbers] == [["watch"], ["watch"], ["repro"]]
    assert [len(world.comments(number)) for number in numbers] == [2, 2, 2]


def test_an_operators_own_interpreters_need_no_index(serve, index):
    world = Nights(serve("--build=nightly=/opt/torch/bin/python", **settings(index)), index)
    world.mac.channels[None], world.github.runner = NIGHTLY, world.mac
    number, asked = world.open(), len(index.requests)
    world.night()
    assert (world.verdicts(number), len(index.requests)) == (["reproducible"], asked)


@pytest.mark.parametrize(
    ("message", "numbers"),
    [
        ("Fix a leak (#9)\n\nFixes #1, fixes: #2\nresolves PyTorch/pytorch#3", {1, 2, 3}),
        ("Closes https://github.com/pytorch/pytorch/issues/4", {4}),
        ("Fixes #ISSUE_NUMBER\nPull Request resolved: https://github.com/pytorch/pytorch/pull/5", set()),
        (f"Fixes {RUNNERS}#6 and prefixes #7. See #8", set()),
        ("Partially fixes #1, does not fix #2, doesn't close #3", set()),
        ('Revert "Free the graph, fixes #1"', set()),
    ],
)
def test_only_a_commit_that_closes_an_issue_claims_to_fix_it(message, numbers):
    assert fixed_numbers(message, "pytorch/pytorch") == numbers


def test_a_case_that_someone_else_posts_keeps_a_half_fix_watched(world):
    number = world.open()
    world.say(number, STILL_LEAKS, author="bystander")
    assert [len(run.job.cases) for run in world.dispatched] == [0, 1]
    world.night("clear")
    assert "partly fixed" in headline(world.comments(number)[-1])
    version = world.publish("clear")
    world.mac.case_outcomes[version] = "clear"
    world.watch()
    assert "fixed in nightly" in headline(world.comments(number)[-1])
    assert "case-baseline" in [build.name for build in world.dispatched[-1].job.builds]


def test_a_case_that_fails_the_screen_is_named_and_waits_for_a_command(world):
    number = world.open()
    world.say(number, STILL_LEAKS.replace("import torch", "import subprocess, torch"), author="bystander")
    world.night("clear")
    assert not any(run.job.cases for run in world.dispatched)
    assert "were not run" in headline(world.comments(number)[-1])
    world.say(number, "/repro")
    world.night("clear")
    assert [len(run.job.cases) for run in world.dispatched[-2:]] == [1, 1]


@pytest.mark.parametrize("author", ["reporter", "bystander"])
def test_a_case_that_was_posted_after_the_fix_closed_the_issue_is_run_too(world, author):
    number = world.open()
    world.land_fix(number)
    world.say(number, STILL_LEAKS, author=author)
    world.night("clear")
    assert world.verdicts(number)[-1] == "partly_fixed" and "still shows" in headline(world.comments(number)[-1])


def test_edited_code_that_is_held_is_named_by_a_rerun_of_the_old_code(world):
    number = world.open()
    world.github.edit(number, leak_report(f"import subprocess\n{CODE}"))
    world.app.settle()
    world.night("clear")
    assert not world.dispatched[-1].job.cases and "were not run" in headline(world.comments(number)[-1])


def test_a_404_on_the_comments_hides_no_case_from_a_rerun(world):
    number = world.open()
    world.say(number, STILL_LEAKS, author="bystander")
    world.github.fail("issues/list-comments", Fault(404))
    world.night("clear")
    assert "partly fixed" in headline(world.comments(number)[-1])


def test_a_search_approves_no_further_case(world):
    number = world.open()
    world.say(number, STILL_LEAKS.replace("import torch", "import subprocess, torch"), author="bystander")
    world.say(number, "/repro minimize")
    world.say(number, "It is still there.", author="reporter")
    world.night()
    assert not any(run.job.cases for run in world.dispatched)


def test_a_new_case_is_run_beside_the_build_that_last_showed_the_bug(world):
    world.mac.outcomes |= {"2.5.1": "clear", STABLE: "clear"}
    number = world.open()
    world.publish("clear")
    world.say(number, STILL_LEAKS, author="bystander")
    assert "partly fixed" in headline(world.comments(number)[-1])


def test_an_issue_stays_watched_through_the_check_of_its_pull_request(world):
    number = world.open()
    world.github.runner = FetchingMac(world.github)
    pull = open_pull(world.github, f"Fixes #{number}")
    checked, world.github.runner = world.say(pull, "/repro"), world.mac
    world.night()
    world.land_fix(number)
    world.night("clear")
    assert world.verdicts(number) == ["reproducible", None, "reproducible", "fixed_in_nightly"]
    assert len(world.comments(number)) == 2 and world.comments(pull) == checked


def test_an_explained_issue_is_not_watched(world):
    world.mac.explanation = Explanation(kind="kept_by_program", subject="history")
    number = world.open()
    world.night()
    assert world.verdicts(number) == ["explained"]
