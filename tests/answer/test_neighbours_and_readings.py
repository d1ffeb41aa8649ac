"""The verdict and the comment for a leaking op, its neighbours, our own draft, another reading, and models."""

import re
from dataclasses import replace

import pytest

from repro_runner.records.evidence import Divergence, Explanation, IsolatedCall, Kernel, LeakingOp, Neighbour
from repro_runner.records.result import CaseResult, LibraryVersion, ModelResult
from tests.factories import SPEC, build, result
from triagebot.answer.summary import summary_of
from triagebot.answer.verdict import render_comment
from triagebot.report.spec import ReportedCase, ReproSpec
from triagebot.verdict import decide, is_news, newest_outcome, verdict_without_running

HALF_FAILS = Neighbour(change="in float16", outcome="shows", baseline="shows", detail="3 of 8 values differ")
HALF_PASSES = Neighbour(change="in float16", outcome="clear")
STRIDED_PASSES = Neighbour(change="with non-contiguous inputs", outcome="clear")
DRAFTED = ReproSpec(symptom="leak", named_op="interpolate", code="half(", missing=["code that reproduces the problem"])


def clear(name, *neighbours, **fields):
    return build(name, "clear", neighbours_of="aten::gelu", neighbours=neighbours, **fields)


def fixed_with(*neighbours, **fields):
    return result(clear("nightly", *neighbours, **fields), stable="shows")


def comment(outcome, spec=SPEC):
    return render_comment(spec, decide(spec, [outcome]), None)


def with_case(first, second, **fields):
    return first.model_copy(update={"cases": [CaseResult(label="B", symptom="slow", builds=second.builds, **fields)]})


def test_a_neighbour_that_fails_on_both_builds_makes_the_fix_partial():
    outcome = fixed_with(HALF_FAILS, STRIDED_PASSES)
    text = comment(outcome)
    assert decide(SPEC, [outcome]).kind == "partly_fixed" and newest_outcome(outcome) == "shows"
    assert "passes on `2.7.0.dev20250125`, but `aten::gelu` still fails in float16." in text.splitlines()[0]
    assert "3 of 8 values differ" in text and "also passes with non-contiguous inputs" in text


@pytest.mark.parametrize("outcome", ["clear", "unsure", "not_run"])
def test_other_neighbours_leave_it_fixed(outcome):
    assert decide(SPEC, [fixed_with(Neighbour(change="in float16", outcome=outcome))]).kind == "fixed_in_nightly"


@pytest.mark.parametrize(("on_nightly", "kind"), [([HALF_PASSES], "fixed_in_nightly"), ([], "partly_fixed")])
def test_a_neighbour_that_fails_on_a_release_has_to_pass_on_a_later_build(on_nightly, kind):
    outcome = result(clear("stable", HALF_FAILS), clear("nightly", *on_nightly), reported="shows")
    assert decide(SPEC, [outcome]).kind == kind
    assert "`2.7.0.dev20250125`" in comment(outcome).splitlines()[0]


def test_a_case_that_shows_leads_before_a_neighbour():
    outcome = with_case(fixed_with(HALF_FAILS), result(stable="shows", nightly="shows"))
    assert "it is gone in case 1, and still shows in case 2" in comment(outcome).splitlines()[0]


def test_neighbours_that_were_skipped_are_said_to_be_and_are_no_news():
    skipped = fixed_with(isolation_skipped=True, isolation_note="the time for them ran out")
    assert "were not tried on `nightly`, because the time for them ran out." in comment(skipped)
    before = decide(SPEC, [fixed_with(HALF_FAILS)])
    assert not is_news(before, decide(SPEC, [skipped]))
    assert is_news(before, decide(SPEC, [fixed_with(HALF_PASSES)]))


def test_a_leak_names_its_op_and_shows_the_call_alone():
    call = IsolatedCall(op="aten::lstm", expression="f(x)", program="import torch\nf(x)\n")
    outcome = result(build("stable", "shows", leaking_op="aten::lstm", isolated=call), nightly="clear")
    text = comment(outcome)
    assert "The leak was in `aten::lstm`." in text.splitlines()[0]
    assert "```python\nimport torch\nf(x)\n```" in text.partition("<details>")[0]
    assert summary_of(SPEC, decide(SPEC, [outcome]))["builds"]["stable"]["leaking_op"] == "aten::lstm"


def test_several_leaking_ops_are_each_named_with_their_shares_and_their_neighbours():
    ops = [LeakingOp("aten::gelu", "driver", 600, 0.75), LeakingOp("aten::sigmoid", "driver", 200, 0.25)]
    nightly = clear("nightly", replace(HALF_PASSES, op="aten::gelu"), replace(HALF_FAILS, op="aten::sigmoid"))
    text = comment(result(build("stable", "shows", leaking_op="aten::gelu", leaking_ops=ops), nightly))
    assert "but `aten::sigmoid` still fails in float16." in text.splitlines()[0]
    assert "`aten::gelu` (75%), `aten::sigmoid` (25%)" in text and "`aten::gelu` also passes in float16" in text


def test_the_headline_says_what_else_holds_a_fix_back():
    wrong = fixed_with(other_divergences=[Divergence(op="aten::avg_pool2d", error="it is too bright")])
    assert "but values are wrong in `aten::avg_pool2d`." in comment(wrong).splitlines()[0]
    lacking = with_case(fixed_with(), result(nightly="not_run"))
    assert "but not all of the thread was checked." in comment(lacking).splitlines()[0]


def test_only_our_own_address_becomes_a_link():
    kernel = Kernel(op="aten::gelu", kind="own", function="gelu_out_mps")
    text = comment(result(build("stable", "shows", kernel=kernel, commit="a" * 40, note="See: https://example.com")))
    assert re.findall(r"\[(.*?)\]\(https://([\w.]+)", text) == [("Search that commit", "sourcegraph.com")]
    assert "`gelu_out_mps`" in text and "See: `https://example.com`" in text


@pytest.mark.parametrize(
    ("outcome", "kind"),
    [
        (result(nightly="clear"), "needs_info"),
        (result(nightly="other_failure"), "needs_info"),
        (result(nightly="not_run"), "needs_info"),
        (result(build("nightly", "shows", explanation=Explanation(kind="rounding"))), "needs_info"),
        (result(nightly="shows"), "reproducible"),
        (result(stable="shows", nightly="clear"), "fixed_in_nightly"),
    ],
)
def test_our_own_draft_counts_only_if_it_shows_a_bug(outcome, kind):
    assert verdict_without_running(DRAFTED) is None
    assert decide(DRAFTED, [outcome]).kind == kind


def test_the_comment_says_whose_the_draft_is():
    showing, passing, not_run = (comment(result(nightly=each), DRAFTED) for each in ("shows", "clear", "not_run"))
    assert "a program of our own" in showing.splitlines()[0] and "half(" not in showing
    assert "We tried `interpolate`" in passing and "Missing: code that reproduces" in passing and "🟢" not in passing
    assert "We tried" not in not_run


@pytest.mark.parametrize(
    ("first", "reading", "kind"),
    [
        ("clear clear", "shows clear", "inconclusive"),
        ("clear clear", "shows shows", "reproducible"),
        ("shows shows", "shows clear", "reproducible"),
        ("shows clear", "shows clear", "fixed_in_nightly"),
        ("shows clear", "shows shows", "partly_fixed"),
    ],
)
def test_another_reading_may_show_but_never_grants_fixed(first, reading, kind):
    first, reading = (result(stable=each.split()[0], nightly=each.split()[1]) for each in (first, reading))
    outcome = with_case(first, reading, is_alternative=True)
    spec = SPEC.model_copy(update={"alternatives": [ReportedCase(label="B", symptom="slow", code=SPEC.code)]})
    text = comment(outcome, spec)
    assert decide(spec, [outcome]).kind == kind
    assert "can also be read as `slow`" in text and ("`/repro as slow`" in text) == (kind == "inconclusive")


def test_the_comment_names_the_models_revision_and_a_library_that_differs():
    versions = [("stable", "transformers", "4.57.1"), ("nightly", "transformers", "5.2.0")]
    versions += [("stable", "timm", "1.0"), ("nightly", "timm", "1.0")]
    libraries = [LibraryVersion(build=name, library=library, version=version) for name, library, version in versions]
    models = [ModelResult(id="org/tiny", commit="abcdef01" * 5)]
    outcome = result(stable="shows", nightly="clear").model_copy(update={"libraries": libraries, "models": models})
    text = comment(outcome)
    assert "Inconclusive" in text.splitlines()[0] and "the same version of `transformers`" in text
    assert "timm" not in text
    assert "(`4.57.1` on `stable`, `5.2.0` on `nightly`)" in text and "`org/tiny` at revision `abcdef0`" in text


@pytest.mark.parametrize(
    ("fields", "offered", "cut"),
    [
        ({"refusal": "too_large"}, True, False),
        ({"refusal": "gated"}, False, False),
        ({"is_cut_down": True}, False, True),
    ],
)
def test_cutting_down_is_offered_for_a_large_model_and_said_to_clear_nothing(fields, offered, cut):
    text = comment(result(nightly="not_run").model_copy(update={"models": [ModelResult(id="org/big", **fields)]}))
    assert ("`/repro cut-down`" in text, "cannot clear a build" in text) == (offered, cut)


def test_a_comment_says_only_once_that_no_op_was_found():
    why = "no single op accounts for the growth when it runs alone"
    builds = build("stable", "shows", isolation_note=why), build("nightly", "clear", isolation_note=why)
    text = render_comment(SPEC, decide(SPEC, [result(*builds)]), None)
    assert text.count(why) == 1 and "So other dtypes, layouts and sizes were not tried." in text


def test_the_cause_and_the_relief_come_first_and_their_line_is_quoted():
    leak = LeakingOp("aten::_lstm_mps", "driver", 600, 1, "per_call", 600, line=2)
    kernel = Kernel(op=leak.op, kind="own", function="_lstm_mps")
    stable = build("stable", "shows", leaking_op=leak.op, leaking_ops=[leak], relief="none", kernel=kernel)
    spec = SPEC.model_copy(update={"code": "for x in data:\n    out = lstm(x)\n"})
    notes = summary_of(spec, decide(spec, [result(stable, nightly="clear")]))["notes"]
    assert notes[0].startswith("Cause: alone in a loop, the call at line 2 grows") and notes[1].startswith("Relief")
    assert notes[2] == "Line 2 is out = lstm(x)." and " ".join(notes).count("_lstm_mps") == 1


def test_a_control_that_crept_is_not_called_more_level_than_it_was():
    control = build("stable", "clear")
    control = replace(control, memory=replace(control.memory, noise_floor=3072, interval=(15360, 20480)))
    assert "to within 20 KiB per" in comment(result(stable="shows", control=control))
