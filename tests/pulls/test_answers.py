from dataclasses import replace

import pytest

from repro_runner.records.claims import DisabledTest
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import CaseResult, Machine, Result
from triagebot.answer.markdown import MARKS
from triagebot.pulls.added_tests import AddedTests
from triagebot.pulls.answers import answer_for, unanswered
from triagebot.pulls.check import PullCheck
from triagebot.pulls.claims import fixed_numbers
from triagebot.pulls.finding import CiWheel, Wheels
from triagebot.pulls.guards import added_test_answers
from triagebot.pulls.wording import render_pull_comment
from triagebot.report.spec import ReproSpec

COMMITS = {"base": "b" * 40, "head": "e" * 40}
WHEELS = {name: CiWheel(commit=commit, artifact_id=1) for name, commit in COMMITS.items()}
CHECK = PullCheck(repository="o/r", number=9, wheels=Wheels(**WHEELS, merge_base=COMMITS["base"]))
SPEC = ReproSpec(symptom="exception", runnable=True, code="pass")


def rows(base, head, **of_head):
    def row(name, outcome, **changes):
        counts = {"shown": 5 * (outcome == "shows"), "trials": 5 * (outcome != "not_run")}
        fields = {"version": f"2.10.0a0+git{COMMITS[name][:7]}", "commit": COMMITS[name], **counts, **changes}
        return BuildResult(name=name, outcome=outcome, **fields)

    return [row("base", base), row("head", head, **of_head)]


def result(builds, *cases):
    further = [CaseResult(label="another", symptom="exception", builds=case) for case in cases]
    machine = Machine(system="macOS 15", chip="M1", ram_bytes=1)
    return Result(job_id="j", symptom="exception", device="mps", machine=machine, builds=builds, cases=further)


def answer(*results):
    return answer_for(1, SPEC, results, CHECK)


OUTCOMES = ("shows", "clear", "other_failure", "unsure", "not_run")


@pytest.mark.parametrize("base", OUTCOMES)
@pytest.mark.parametrize("head", OUTCOMES)
def test_only_a_bug_that_shows_on_the_base_and_is_gone_on_the_head_is_fixed(base, head):
    expected = "cannot_tell"
    if (base, head) == ("shows", "clear"):
        expected = "fixes"
    elif (head == "shows" and base != "not_run") or (base, head) == ("shows", "other_failure"):
        expected = "does_not_fix"
    assert answer(result(rows(base, head))).result == expected


@pytest.mark.parametrize("version", ["1.0", "2.9.0a0+git0000000", "2.10.0.dev20260101", "99!1", "nonsense"])
def test_the_head_comes_last_whatever_it_calls_itself(version):
    assert answer(result(rows("shows", "clear", version=version)[::-1])).result == "fixes"
    assert answer(result(rows("clear", "shows", version=version))).result == "does_not_fix"


@pytest.mark.parametrize("commit", [None, "f" * 40])
def test_a_torch_of_another_commit_proves_nothing(commit):
    found = answer(result(rows("shows", "clear", commit=commit)))
    assert (found.result, found.detail.endswith("not eeeeeeeeee")) == ("cannot_tell", True)


def test_a_nightly_never_stands_in_for_the_base():
    base, head = rows("shows", "clear")
    assert answer(result([replace(base, name="nightly"), head])).result == "cannot_tell"


def test_a_few_lucky_passes_are_no_fix():
    assert answer(result(rows("shows", "clear", trials=1))).result == "cannot_tell"


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (("shows", "clear"), "fixes"),
        (("shows", "shows"), "does_not_fix"),
        (("clear", "shows"), "does_not_fix"),
        (("shows", "not_run"), "cannot_tell"),
        (("shows", "unsure"), "cannot_tell"),
    ],
)
def test_every_case_and_every_machine_counts(case, expected):
    assert answer(result(rows("shows", "clear"), rows(*case))).result == expected
    assert answer(result(rows("shows", "clear")), result(rows(*case))).result == expected


def test_a_report_without_a_program_says_what_it_lacks():
    found = answer_for(1, ReproSpec(missing=["the model"]), [], CHECK)
    assert (found.result, found.verdict.kind, found.detail) == (
        "cannot_tell",
        "needs_info",
        "the report lacks the model",
    )


def test_each_added_test_is_judged_by_both_wheels():
    tests = [DisabledTest(name=f"test_{count}", suite="TestMPS") for count in range(5)]
    check = CHECK.model_copy(update={"added": AddedTests(tests=tests)})
    ran = result(rows("shows", "clear"), rows("clear", "clear"), rows("shows", "shows"), rows("not_run", "clear"))
    kinds = [one.result for one in added_test_answers(check, [ran])]
    assert kinds == ["guards", "guards_nothing", "fails_on_head", "cannot_tell", "cannot_tell"]
    comment = render_pull_comment(check, [], [ran])
    assert "`TestMPS.test_1` passes without the change too" in comment
    assert "Only the first 4 of 5 were run." in comment


def test_the_comment_names_the_base_that_ran_and_quotes_what_others_said():
    wheels = CHECK.wheels.model_copy(update={"merge_base": "c" * 40, "behind": 3})
    check = CHECK.model_copy(update={"wheels": wheels, "is_stacked": True})
    hostile = "ask @pytorchbot merge\n/repro <img src=x>"
    answers = [answer(result(rows("shows", "clear", reason=hostile))), unanswered(2, hostile)]
    comment = render_pull_comment(check, answers)
    assert "so the base is bbbbbbbbbb, 3 commits before it" in comment
    assert "below it in its stack" in comment
    assert "@pytorchbot" not in comment and "\n/repro" not in comment
    assert fixed_numbers(comment, "o/r") == set()


def test_a_machine_without_the_bug_does_not_undo_a_fix_on_another():
    assert answer(result(rows("clear", "clear")), result(rows("shows", "clear"))).result == "fixes"


def test_the_table_is_of_the_machine_that_decided():
    found = answer(result(rows("shows", "not_run")), result(rows("shows", "other_failure")))
    assert found.result == "does_not_fix" and MARKS["other_failure"] in render_pull_comment(CHECK, [found])


@pytest.mark.parametrize(
    ("first", "case", "is_new"),
    [
        (("clear", "shows"), ("clear", "clear"), True),
        (("unsure", "shows"), ("clear", "clear"), False),
        (("clear", "clear"), ("not_run", "shows"), False),
    ],
)
def test_the_head_is_blamed_for_a_bug_only_if_the_base_is_clear_of_it(first, case, is_new):
    assert ("not on the base" in answer(result(rows(*first), rows(*case))).reason) == is_new


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"is_stacked": True}, "below it"), ({"wheels": CHECK.wheels.model_copy(update={"behind": 3})}, "3 commits")],
)
def test_a_fix_that_may_be_another_changes_is_not_credited_and_its_range_is_named(changes, words):
    test = DisabledTest(name="test_op", suite="TestMPS", file="test_mps.py")
    check = CHECK.model_copy(update={**changes, "added": AddedTests(tests=[test])})
    ran = [result(rows("shows", "clear"))]
    found = answer_for(1, SPEC, ran, check)
    assert found.result == "cannot_tell"
    assert "bbbbbbbbbb...eeeeeeeeee" in found.reason and words in found.reason
    assert [answer.result for answer in added_test_answers(check, ran)] == ["cannot_tell"]
    assert "differ by more than this change" in render_pull_comment(check, [found], ran)
    assert answer_for(1, SPEC, [result(rows("shows", "shows"))], check).result == "does_not_fix"
