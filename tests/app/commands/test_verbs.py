"""What each command does."""

import re

import pytest

from tests.app.material import CODE, NIGHTLY, NO_CODE, NOT_MPS, headline, leak_report
from tests.app.world import ACTIONS, World
from triagebot.script import render_head

FIXED = "2.7.0.dev20250125"
WRONG_RESULT = """# cumsum gives wrong results on MPS

```python
import torch
x = torch.ones(4)
print(x.cumsum(0), x.to("mps").cumsum(0))
```
"""


def versions(run):
    return [build.version for build in run.job.builds]


@pytest.mark.parametrize("words", ["/repro nightly", "@mps-repro is this fixed in the latest nightly?"])
def test_asking_about_the_nightly_runs_it_beside_the_last_failing_build(world, words):
    number = world.open()
    world.mac.publish_nightly(FIXED, "clear")
    (answer,) = world.say(number, words)
    assert versions(world.dispatched[-1]) == [NIGHTLY, "nightly"]
    assert "fixed in" in headline(answer) and world.runs(number)[-1].verdict_kind == "fixed_in_nightly"
    assert world.github.reactions[world.last_comment["id"]] == {"eyes"}


def test_with_no_failure_on_record_the_reporters_version_is_the_baseline(world):
    number = world.open(announce=False)
    world.say(number, "/repro stable, NIGHTLY")
    assert versions(world.dispatched[0]) == ["2.5.1", "stable", "nightly"]


def test_no_baseline_is_added_when_a_failing_version_is_asked_for(world):
    world.say(world.open(), "/repro 2.6.0 nightly")
    assert versions(world.dispatched[-1]) == ["2.6.0", "nightly"]


def test_a_command_is_answered_even_if_nothing_changed_or_nothing_can_run(world):
    assert len(world.say(world.open(), "/repro")) == 1
    assert "more information" in headline(*world.say(world.open(NOT_MPS.partition("```")[0]), "/repro"))


@pytest.mark.parametrize(
    ("role", "may"), [("admin", 1), ("maintain", 1), ("write", 1), ("triage", 1), ("read", 0), (None, 0)]
)
def test_running_code_needs_triage_permission(world, role, may):
    world.github.roles["somebody"] = role
    (answer,) = world.say(world.open(announce=False, author="somebody"), "/repro", author="somebody")
    assert (len(world.dispatched), "needs triage permission" in answer) == (may, not may)


@pytest.mark.parametrize("command", ["/repro cancel", "/repro mute", "/repro unmute", "/repro wrong no"])
def test_a_stranger_cannot_steer_the_bot(world, command):
    number = world.open(announce=False)
    assert "needs triage permission" in world.say(number, command, author="passer-by")[0]


@pytest.mark.parametrize(
    "command",
    ["/repro nightyl", "/repor", "/repro mine=/bin/sh", "/repro from", "/repro wrong", "/repro mute now", "/repro @x"],
)
def test_a_mistyped_command_gets_the_usage(world, command):
    (answer,) = world.say(world.open(announce=False), command)
    assert "/repro from COMMENT_URL" in answer and "@x" not in answer
    assert world.github.reactions[world.last_comment["id"]] == {"confused"}
    assert world.dispatched == []


def test_a_build_that_the_report_does_not_name_is_explained(world):
    number = world.open(leak_report().replace("PyTorch version: 2.5.1", ""), announce=False)
    assert "does not say which torch" in world.say(number, "/repro reported")[0]


def test_quotes_edits_and_bots_give_no_commands(world):
    number = world.open(announce=False)
    assert world.say(number, "> /repro nightly\n\nWhat does `/repro` do?") == []
    world.github.roles["other[bot]"] = "write"
    assert world.say(number, "/repro", author="other[bot]") == []
    edited = {**world.last_comment, "user": {"login": "maintainer"}}
    world.github.emit("issue_comment", "edited", issue=world.github.issues[number], comment=edited)
    assert world.comments(number) == []


def test_a_command_that_is_delivered_under_two_ids_is_carried_out_once(world):
    number = world.open(announce=False)
    world.say(number, "/repro help")
    world.github.deliver({**world.github.events[-1], "guid": "another"}, world.app.webhook_url)
    assert len(world.comments(number)) == 1


def test_a_stranger_cannot_use_up_the_bots_comments(world):
    number = world.open(announce=False)
    for _ in range(22):
        world.github.say(number, "/repro help", author="chatterbox")
    assert len(world.comments(number)) == 20


def test_from_runs_a_comments_code_and_later_commands_keep_to_it(world):
    number = world.open()
    smaller = world.github.say(number, f"Smaller:\n```python\n{CODE.replace('5000', '7654')}```", author="passer-by")
    for command in (f"/repro from {smaller['html_url']}", "/repro nightly"):
        world.say(number, command)
        assert "7654" in world.dispatched[-1].job.program
    world.say(number, f"/repro from {world.github.issues[number]['html_url']}")
    assert "5000" in world.dispatched[-1].job.program


def test_from_refuses_a_comment_on_another_issue(world):
    elsewhere = world.github.say(world.open(announce=False), f"```python\n{CODE}```", author="passer-by")
    (answer,) = world.say(world.open(announce=False), f"/repro from {elsewhere['html_url']}")
    assert "not to a person's comment on this issue" in answer and world.dispatched == []


def test_anyone_can_have_the_script_and_nothing_runs(world):
    (answer,) = world.say(world.open(announce=False), "/repro script", author="passer-by")
    script = re.search(r"^(`{3,})python\n(.*)\n\1$", answer, re.M | re.S)[2]
    compile(script, "repro.py", "exec")
    assert CODE in script and "run_script(" in script and "```sh\npython repro.py\n```" in answer
    assert "`numpy` in that Python" in answer and world.dispatched == []


def test_the_script_has_the_maintainers_reading_and_the_apps_limits(serve):
    world = World(serve(**ACTIONS | {"limits": '{"seconds": 30, "iterations": 2000}'}))
    code = CODE + "@torch.no_grad()\ndef f(a, b):\n    return a@b\n"
    number = world.open(leak_report(code), announce=False)
    world.say(number, "/repro as hang")
    (answer,) = world.say(number, "/repro script")
    assert render_head(world.runs(number)[0].spec) in answer and code in answer and "'hang'" in answer
    assert "\npython repro.py --seconds 30 --iterations 2000\n" in answer


def test_a_script_that_no_comment_can_hold_gets_the_command_that_writes_it(world, monkeypatch):
    monkeypatch.setattr("triagebot.app.commands.script.MAX_COMMENT_CHARACTERS", 500)
    number = world.open(announce=False)
    world.say(number, "/repro as hang")
    (answer,) = world.say(number, "/repro script")
    assert f"triagebot render {world.issue(number).url} -o repro.py --symptom hang\npython repro.py\n" in answer


def test_a_maintainer_corrects_the_symptom_for_good(world):
    world.configure("verdict_labels: {reproducible: confirmed}")
    number = world.open()
    world.mac.have_everywhere("clear")
    (answer,) = world.say(number, "/repro as Wrong-Result")
    assert "retracted" in headline(world.comments(number)[0]) and "not reproduced" in headline(answer)
    assert world.github.labels(number) == []

    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    world.app.settle()
    world.say(number, "/repro nightly")
    world.say(number, "/repro as auto")
    assert [run.job.symptom for run in world.dispatched] == ["leak", *["wrong_result"] * 3, "leak"]


def test_giving_the_symptom_that_was_read_retracts_nothing(world):
    number = world.open()
    world.say(number, "/repro as leak")
    assert [run.retracted_by for run in world.runs(number)] == [None, None]


@pytest.mark.parametrize(
    ("command", "author", "expected"),
    [
        ("/repro as", "maintainer", "takes `leak`, `wrong_result`"),
        ("/repro as bug", "maintainer", "or `auto`: `bug`"),
        ("/repro as disabled_test", "maintainer", "could not be carried out"),
        ("/repro as crash", "reporter", "needs triage permission"),
    ],
)
def test_a_symptom_that_cannot_be_given_changes_nothing(world, command, author, expected):
    number = world.open(announce=False)
    assert expected in world.say(number, command, author=author)[0]
    assert (world.issue(number).symptom, world.dispatched) == (None, [])


def test_a_script_comes_with_a_warning_if_its_code_failed_the_screen(world):
    number = world.open(leak_report("import subprocess\n" + CODE + "subprocess.run([])\n"), announce=False)
    assert "it imports subprocess" in world.say(number, "/repro script")[0]
    assert "no program to run" in world.say(world.open(NO_CODE, announce=False), "/repro script")[0]


def test_cancel_stops_the_workflow_and_no_verdict_follows(world):
    world.github.runner = None
    number = world.github.open_issue(leak_report())
    world.app.until(lambda: world.dispatched)
    assert "Cancelled 1 run." in world.say(number, "/repro cancel")[0]
    assert (world.dispatched[0].conclusion, len(world.comments(number))) == ("cancelled", 1)
    assert "Nothing is running" in world.say(number, "/repro cancel")[0]


def test_mute_stops_unasked_comments_until_unmute(world):
    number = world.open(NO_CODE)
    assert "Muted" in world.say(number, "/repro mute", author="reporter")[0]
    world.github.edit(number, leak_report())
    assert (len(world.comments(number)), world.dispatched) == (2, [])
    world.say(number, "/repro unmute")
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    assert len(world.comments(number)) == 4


def test_wrong_retracts_the_verdict_and_keeps_the_case(world):
    world.configure("verdict_labels: {reproducible: confirmed}")
    number = world.open()
    assert "retracted" in world.say(number, "/repro wrong it is a cache, @someone says")[0]
    retracted, (run,) = world.comments(number)[0], world.runs(number)
    assert "retracted" in headline(retracted) and "it is a cache" in retracted and "@someone" not in retracted
    assert (run.retraction, run.verdict.kind) == ("it is a cache, @someone says", "reproducible")
    assert world.github.labels(number) == []
    assert "no verdict" in world.say(number, "/repro wrong again")[0]


def test_a_retracted_verdict_is_not_brought_back_by_an_edit(world):
    number = world.open()
    world.say(number, "/repro wrong it is a cache")
    before = world.comments(number)
    world.github.edit(number, leak_report(CODE.replace("5000", "7654")))
    assert world.comments(number) == before


def test_a_command_passes_the_reports_in_the_queue(serve, github):
    world = World(serve(**ACTIONS, runner_slots=1))
    github.runner = None
    numbers = [github.open_issue(leak_report()) for _ in range(3)]
    asked = github.open_issue(leak_report(), announce=False)
    world.app.until(lambda: world.dispatched)
    command = github.say(asked, "/repro")
    world.app.until(lambda: command["id"] in github.reactions)
    github.runner = world.mac
    world.app.settle()
    assert [int(run.job.id.split("-")[1]) for run in world.dispatched] == [numbers[0], asked, *numbers[1:]]


@pytest.mark.parametrize("command", ["/repro nightly", "/repro bisect"])
def test_a_cancel_also_stops_an_earlier_command_that_reaches_the_bot_later(world, command):
    number = world.open(announce=False)
    in_reverse(world, number, command, "/repro cancel")
    assert "was not run" in world.comments(number)[-1] and world.dispatched == []


def test_a_late_cancel_leaves_a_later_command_alone(world):
    number = world.open(announce=False)
    world.github.runner = None
    in_reverse(world, number, "/repro cancel", "/repro nightly")
    assert "Nothing is running" in world.app.until(lambda: world.github.bot_comments(number))[0]
    world.github.runner = world.mac
    assert "reproduc" in headline(world.comments(number)[1])


@pytest.mark.parametrize(("first", "last"), [("mute", "unmute"), ("unmute", "mute")])
def test_the_later_of_mute_and_unmute_holds_in_any_order_of_delivery(world, first, last):
    number = world.open(announce=False)
    in_reverse(world, number, f"/repro {first}", f"/repro {last}")
    (answer,) = world.comments(number)
    assert answer.lower().startswith(last) and world.issue(number).muted == (last == "mute")


def test_cancel_stops_a_run_that_waits_to_be_tried_again(world):
    world.github.runner = lambda run: {}
    number = world.open()
    assert world.runs(number)[0].retry_at
    assert "Cancelled 1 run" in world.say(number, "/repro cancel")[0]
    assert world.runs(number)[0].retry_at is None


def in_reverse(world, number, *comments):
    world.github.webhook_url = None
    for comment in comments:
        world.github.say(number, comment)
    world.github.webhook_url = world.app.webhook_url
    for event in reversed(world.github.events[-len(comments) :]):
        world.github.deliver(event, world.app.webhook_url)
