"""The verdict and the comment for a thread with several programs, and for a symptom that was explained."""

from typing import get_args

import pytest

from repro_runner.records.base import Mistake
from repro_runner.records.evidence import Divergence, Explanation
from repro_runner.records.result import CaseResult
from tests.factories import SPEC, build, result
from triagebot.answer.summary import summary_of
from triagebot.answer.verdict import render_comment
from triagebot.report.spec import OmittedCase, ReportedCase
from triagebot.verdict import decide, is_news, newest_outcome

KEPT = Explanation(kind="kept_by_program", subject="history", line=7)


def rows(outcomes):
    return [build(name, outcome) for name, outcome in zip(("stable", "nightly"), outcomes.split(), strict=True)]


def with_case(first, second, label="GRU"):
    first, second = (rows(each) if isinstance(each, str) else each for each in (first, second))
    return result(*first).model_copy(update={"cases": [CaseResult(label=label, symptom="leak", builds=second)]})


def explained(explanation=KEPT, older="shows"):
    return [build("stable", older), build("nightly", "shows", explanation=explanation)]


def comment(outcome, spec=SPEC):
    return render_comment(spec, decide(spec, [outcome]), None)


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ("shows clear", "shows clear", "fixed_in_nightly"),
        ("shows clear", "shows shows", "partly_fixed"),
        ("shows shows", "shows clear", "partly_fixed"),
        ("shows clear", "shows not_run", "partly_fixed"),
        ("shows clear", "clear shows", "regressed"),
        ("shows clear", "shows other_failure", "changed"),
        ("shows clear", "shows unsure", "inconclusive"),
        ("shows clear", "other_failure other_failure", "inconclusive"),
        ("shows clear", "clear clear", "fixed_in_nightly"),
        ("shows clear", "other_failure clear", "fixed_in_nightly"),
        ("shows clear", "not_run not_run", "partly_fixed"),
        ("clear clear", "shows shows", "reproducible"),
        ("not_run not_run", "shows clear", "inconclusive"),
        ("clear clear", explained(), "not_reproduced"),
        (explained(), "shows shows", "reproducible"),
        (explained(), "clear clear", "explained"),
    ],
)
def test_the_issue_gets_the_worst_of_its_programs_verdicts(first, second, kind):
    assert decide(SPEC, [with_case(first, second)]).kind == kind


def test_a_partial_fix_says_which_case_is_which_and_gives_each_its_rows():
    outcome = with_case("shows clear", "shows shows")
    text, summary = comment(outcome), summary_of(SPEC, decide(SPEC, [outcome]))
    assert "it is gone in case 1, and still shows in case 2." in text.partition("\n")[0]
    assert "**Case 2, `GRU`: reproducible**" in text and text.count("| Build |") == 2
    assert [case["verdict"] for case in summary["cases"]] == ["fixed_in_nightly", "reproducible"]
    assert newest_outcome(outcome) == "shows"


@pytest.mark.parametrize(
    ("outcome", "fields"),
    [
        (with_case("shows clear", "not_run not_run"), {}),
        (result(*rows("shows clear")), {"omitted_cases": [OmittedCase(label="GRU", reason="it needs a download")]}),
        (result(*rows("shows clear")), {"cases": [ReportedCase(label="GRU", symptom="leak", code="pass")]}),
    ],
    ids=["it could not run", "it was left out", "the runner ignored it"],
)
def test_the_headline_of_a_fix_names_a_case_that_was_not_run(outcome, fields):
    assert "were not run: `GRU`" in comment(outcome, SPEC.model_copy(update=fields)).partition("\n")[0]


def test_a_case_that_gave_no_answer_this_time_is_no_news():
    before, after = (decide(SPEC, [with_case("shows clear", second)]) for second in ("shows shows", "not_run not_run"))
    assert after.kind == "partly_fixed" and not is_news(before, after)


def test_a_label_and_printed_output_stay_text():
    printed = [build("stable", "shows"), build("nightly", "clear", output="```\n@someone\n/repro\n")]
    text = comment(with_case(printed, "shows shows", label="@someone `x`"))
    assert "it printed" in text and "@someone" not in text and "\n/repro" not in text


@pytest.mark.parametrize(
    ("explanation", "older", "kind"),
    [(KEPT, "shows", "explained"), (KEPT, "clear", "regressed"), (Explanation(kind="rounding"), "clear", "explained")],
)
def test_only_rounding_explains_what_another_build_lacks(explanation, older, kind):
    assert decide(SPEC, [result(*explained(explanation, older))]).kind == kind


def test_an_explanation_names_the_variable_the_line_and_a_build_that_it_does_not_account_for():
    outcome = result(*explained())
    text = comment(outcome)
    assert "`history`" in text.partition("\n")[0] and "at line 7" in text
    assert "does not account for what shows on `stable`" in text
    assert summary_of(SPEC, decide(SPEC, [outcome]))["explanation"] == "kept_by_program"


@pytest.mark.parametrize("mistake", get_args(Mistake))
def test_each_usage_mistake_has_its_advice(mistake):
    text = comment(result(*explained(Explanation(kind="usage", mistake=mistake, subject="to", line=3))))
    assert (
        "refuses the call at line 3 by design, because" in text
        and "{" not in text.partition("<details>")[0].split("```")[-1]
    )


def test_a_wrong_op_with_no_baseline_is_mentioned_and_skips_a_git_bisection():
    wrong = Divergence(op="aten::exp", error="it gave 3, against 2")
    outcome = result(build("nightly", "clear", other_divergences=[wrong]))
    assert "`aten::exp` is off on `nightly`" in comment(outcome)
    assert newest_outcome(outcome) == "other_failure"
