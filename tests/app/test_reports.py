"""What the bot does without being asked."""

import pytest
from sqlalchemy import select

from tests.app.material import CODE, LSTM, NO_CODE, NOT_MPS, REPORTS, Mac, headline, leak_report
from tests.app.world import ACTIONS, DAY, World
from triagebot.store.tables import Execution, Post

YEAR = 365 * 24 * 3600
WRITES_A_FILE = CODE + 'open("notes.txt", "w").write("done")\n'
NO_MENTION_OF_MPS = leak_report(CODE.replace('"mps"', "device").replace("\nlayer =", "\ndevice = 0\nlayer =")).replace(
    "MPS", "GPU"
)


def test_a_new_mps_report_gets_one_verdict_from_the_default_builds(world):
    number = world.open(LSTM)
    (comment,), (run,) = world.comments(number), world.dispatched
    assert "reproduc" in headline(comment)
    assert [build.name for build in run.job.builds] == ["reported", "stable", "nightly"]
    assert run.labels == ["self-hosted", "macOS", "ARM64"]


def test_a_run_keeps_its_report_job_result_and_logs(world):
    (run,) = world.runs(world.open(LSTM))
    (execution,) = world.app.rows(select(Execution).filter_by(run_id=run.id))
    assert (run.state, run.verdict.kind, run.spec.symptom, run.issue.private) == ("done", "reproducible", "leak", False)
    assert "nn.LSTM" in run.thread.body and "nn.LSTM" in execution.job.program
    assert execution.result.machine.chip == "Apple M2"
    assert world.app.rows(select(Execution.logs).filter_by(run_id=run.id)) == [{"stable-1.log": "1/100000 done\n"}]


def test_other_issues_and_pull_requests_get_silence(world):
    links = dict.fromkeys(["url", "html_url", "diff_url", "patch_url"])
    numbers = [world.open(NOT_MPS), world.open("# Empty"), world.open(LSTM, pull_request=links)]
    world.say(numbers[2], "@mps-repro is this fixed? I ran `/repro` on the issue.")
    assert [world.comments(number) for number in numbers] == [[], [], []]
    assert world.dispatched == []


def test_a_trigger_label_that_arrives_later_starts_the_run(world):
    number = world.open(NO_MENTION_OF_MPS, age=YEAR, announce=False)
    world.github.label(number, "triaged")
    assert world.comments(number) == []
    world.github.label(number, "module: mps")
    assert len(world.comments(number)) == 1


def test_a_repository_names_its_own_trigger_label_and_can_insist_on_it(world):
    world.configure("trigger_labels: [Apple GPU]\nrequire_label: true")
    plain, hidden = world.open(LSTM), world.open(NO_MENTION_OF_MPS)
    assert world.comments(plain) == []
    world.github.label(hidden, "apple gpu")
    assert len(world.comments(hidden)) == 1


def test_an_edit_to_an_old_issue_that_the_bot_never_saw_is_no_news(world):
    number = world.open(LSTM, age=YEAR, announce=False)
    world.github.edit(number, LSTM + "\nStill there.")
    assert world.comments(number) == []


@pytest.mark.parametrize("how", ["edit", "comment"])
def test_a_report_without_code_is_asked_for_it_and_run_once_it_comes(world, how):
    number = world.open(NO_CODE)
    assert "more information" in headline(*world.comments(number))
    if how == "edit":
        world.github.edit(number, f"{NO_CODE}\n```python\n{CODE}```\n")
    else:
        world.say(number, f"Here it is:\n```python\n{CODE}```\n", author="reporter")
    assert "reproduc" in headline(world.comments(number)[1])


def test_the_same_report_is_never_run_or_answered_twice(world):
    number = world.open(LSTM)
    world.github.deliver(world.github.events[-2], world.app.webhook_url)
    world.github.label(number, "module: mps")
    world.github.edit(number, LSTM.replace("over and over", "again and again"))
    world.say(number, "Any news?", author="reporter")
    assert (len(world.comments(number)), len(world.dispatched)) == (1, 1)


def test_new_code_with_the_same_verdict_edits_the_comment(world):
    number = world.open()
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    (comment,) = world.comments(number)
    assert "7654" in comment


def test_new_code_with_another_verdict_gets_a_new_comment(world):
    number = world.open()
    world.mac.have_everywhere("clear")
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    assert "not reproduced" in headline(world.comments(number)[1])


def test_a_verdict_that_changes_only_because_a_build_did_not_run_is_not_announced(world):
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    number = world.open()
    before = world.comments(number)
    world.mac.publish_nightly("2.7.0.dev20250126", "not_run")
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    assert world.comments(number) == before
    assert [run.verdict_kind for run in world.runs(number)] == ["fixed_in_nightly", "reproducible"]


def test_taking_the_code_out_does_not_undo_a_verdict(world):
    number = world.open()
    before = world.comments(number)
    world.github.edit(number, NO_CODE)
    assert world.comments(number) == before


@pytest.mark.parametrize(("outcome", "verdict"), [("not_run", "cannot_run"), ("unsure", "inconclusive")])
def test_a_non_answer_is_posted_only_for_a_command(world, outcome, verdict):
    world.mac.have_everywhere(outcome)
    number = world.open()
    assert world.comments(number) == []
    assert len(world.say(number, "/repro")) == 1
    assert [run.verdict_kind for run in world.runs(number)] == [verdict, verdict]


def test_an_edit_replaces_the_run_that_is_under_way(world):
    world.github.runner = None
    number = world.github.open_issue(leak_report())
    world.app.until(lambda: world.dispatched)
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    world.app.until(lambda: world.dispatched[0].conclusion == "cancelled")
    world.github.runner = world.mac
    assert "7654" in world.comments(number)[0]


@pytest.mark.parametrize(
    "report",
    [
        leak_report(WRITES_A_FILE),
        (REPORTS / "hang-replicationpad1d-backward.md").read_text(),
        (REPORTS / "disabled-index-reduce-mps.md").read_text(),
    ],
    ids=["screened out", "warns of a system hang", "disabled test"],
)
def test_what_may_not_run_unasked_waits_for_a_maintainer(world, report):
    number = world.open(report)
    assert (world.comments(number), world.dispatched) == ([], [])
    assert [run.state for run in world.runs(number)] == ["held"]
    assert len(world.say(number, "/repro")) == len(world.dispatched) == 1


def test_an_approval_covers_that_exact_code(world):
    number = world.open(leak_report(WRITES_A_FILE))
    world.say(number, "/repro")
    world.github.edit(number, leak_report(WRITES_A_FILE.replace("notes", "other")))
    world.app.settle()
    assert len(world.dispatched) == 1
    world.github.edit(number, leak_report(WRITES_A_FILE).replace("2.5.1", "2.4.0"))
    world.app.settle()
    assert [run.job.builds[0].version for run in world.dispatched] == ["2.5.1", "2.4.0"]


def test_code_that_is_swapped_just_after_the_command_is_not_what_runs(world):
    number = world.open(leak_report(WRITES_A_FILE))
    world.github.webhook_url = None
    world.github.say(number, "/repro")
    world.github.webhook_url = world.app.webhook_url
    world.github.edit(number, leak_report(WRITES_A_FILE.replace("notes", "swapped")), announce=False)
    world.github.deliver(world.github.events[-1], world.app.webhook_url)
    world.app.settle()
    assert "notes.txt" in world.dispatched[0].job.program


def test_runs_are_limited_for_each_author_and_for_each_day_but_commands_are_not(serve):
    world = World(serve(**ACTIONS | {"runs_per_author": 2, "runs_per_day": 3}))
    numbers = [world.open(author=author) for author in ("ann", "ann", "ann", "bo", "cy")]
    assert [len(world.comments(number)) for number in numbers] == [1, 1, 0, 1, 0]
    assert len(world.say(numbers[-1], "/repro")) == 1


def test_reports_over_the_daily_limit_run_on_the_following_days_unless_they_were_cancelled(serve, clock):
    world = World(serve(**ACTIONS | {"runs_per_day": 2}))
    *numbers, cancelled = [world.open() for _ in range(6)]
    world.say(cancelled, "/repro cancel")
    for answered in (2, 4, 5, 5):
        world.let_rounds_pass()
        assert len(world.dispatched) == sum(len(world.comments(number)) for number in numbers) == answered
        clock.advance(DAY)
    assert [run.state for run in world.runs(numbers[-1])] == ["cancelled", "done"]


def test_shadow_mode_runs_everything_and_posts_nothing(world):
    world.configure("shadow: true\nverdict_labels: {reproducible: confirmed}")
    number = world.open()
    assert world.say(number, "/repro nightly") == world.comments(number) == []
    assert world.last_comment["id"] not in world.github.reactions
    assert (world.github.labels(number), len(world.dispatched)) == ([], 2)
    kept = world.app.rows(select(Post).filter_by(kind="comment", run_id=world.runs(number)[0].id))
    assert [(post.state, post.note) for post in kept] == [("withheld", "shadow mode")]


def test_the_verdict_label_follows_the_verdict_and_leaves_other_labels_alone(world):
    world.configure("verdict_labels: {held: approve, reproducible: 'repro: yes', fixed_in_nightly: fixed}")
    number = world.open(leak_report(WRITES_A_FILE), labels=["triaged"])
    assert world.github.labels(number) == ["triaged", "approve"]
    world.say(number, "/repro")
    assert world.github.labels(number) == ["triaged", "repro: yes"]
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    world.say(number, "/repro nightly")
    assert world.github.labels(number) == ["triaged", "fixed"]


def test_only_labels_that_the_bot_put_on_are_taken_off(world):
    world.configure("verdict_labels: {needs_info: needs repro, reproducible: confirmed, fixed_in_nightly: fixed}")
    labelled_before, labelled_anew = world.open(labels=["needs repro", "Confirmed"]), world.open()
    world.github.unlabel(labelled_anew, "confirmed")
    world.github.label(labelled_anew, "confirmed")
    world.mac.publish_nightly("2.7.0.dev20250125", "clear")
    for number in (labelled_before, labelled_anew):
        world.say(number, "/repro nightly")
    assert world.github.labels(labelled_before) == ["needs repro", "Confirmed", "fixed"]
    assert world.github.labels(labelled_anew) == ["confirmed", "fixed"]


@pytest.mark.parametrize("asker", ["maintainer", "github-actions[bot]", "a label"])
def test_a_repro_is_not_asked_for_twice_but_is_run_when_it_comes(world, asker):
    number = world.open(NO_CODE, announce=False, labels=["needs reproduction"] if asker == "a label" else [])
    if asker != "a label":
        world.say(number, "Thanks! Could you please provide a minimal repro?", author=asker)
    world.github.label(number, "module: mps")
    assert world.comments(number) == []
    world.github.edit(number, leak_report())
    assert "reproduc" in headline(*world.comments(number))


def test_a_request_for_code_can_wait_for_the_repositorys_own_triage(serve, github):
    world = World(serve(**ACTIONS, ask_after_seconds=600))
    number = github.open_issue(NO_CODE)
    (waiting,) = world.app.until(lambda: world.runs(number))
    assert world.comments(number) == []
    assert waiting.due_at == pytest.approx(waiting.created_at + 600, abs=5)
    github.edit(number, leak_report())
    assert "reproduc" in headline(*world.comments(number))


def test_the_config_sets_the_builds_and_lets_extra_packages_through_the_screen(world):
    world.configure('builds: ["2.4.1", nightly]\nextra_packages: [torch-scatter]')
    world.open(leak_report("import torch_scatter\n" + CODE + "    torch_scatter.scatter\n"))
    assert [build.version for build in world.dispatched[0].job.builds] == ["2.4.1", "nightly"]


def test_a_bad_config_stops_runs_and_a_command_is_told_why(world):
    world.configure("trigger_lables: [mps]")
    number = world.open()
    assert world.comments(number) == []
    (answer,) = world.say(number, "/repro")
    assert ".github/triagebot.yml" in answer and "did you mean trigger_labels?" in answer
    assert world.dispatched == []


def test_a_leak_that_only_one_macos_has_is_reported_as_that(world):
    world.configure("runners: [[m1, macos-14], [m4, macos-26]]")
    macs = {"m1": Mac("Apple M1", "14.7"), "m4": Mac("Apple M4", "26.0")}
    macs["m4"].have_everywhere("clear")
    world.github.runner = lambda run: macs[run.labels[3]](run)
    number = world.open()
    (comment,) = world.comments(number)
    assert "macos 14.7" in headline(comment) and "macOS 26.0" in comment
    assert [machine.kind for machine in world.runs(number)[0].verdict.machines] == ["reproducible", "not_reproduced"]


def test_a_machine_that_fails_is_named_beside_the_verdict_of_the_others(world):
    world.configure("runners: [[m1], [m4]]")
    world.github.runner = lambda run: world.mac(run) if "m1" in run.labels else {"error.txt": "the GPU is wedged\n"}
    (comment,) = world.comments(world.open())
    assert "reproduc" in headline(comment) and "m4: the GPU is wedged" in comment
