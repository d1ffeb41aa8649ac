import itertools
from typing import get_args

import pytest

from repro_runner.judge.comparison import channel_of, fisher_p
from repro_runner.records.base import Outcome
from repro_runner.records.evidence import Divergence, Neighbour
from repro_runner.records.result import CaseResult, LibraryVersion
from tests.factories import SPEC, build, result
from triagebot.report.spec import OmittedCase
from triagebot.verdict import FIXED, decide, is_news, newest_outcome


def verdict(*builds, **outcomes):
    return decide(SPEC, [result(*builds, **outcomes)])


@pytest.mark.parametrize("symptom", ["leak", "crash"])
@pytest.mark.parametrize(
    "row",
    """
    not_run not_run       not_run       cannot_run
    clear   clear         shows         regressed
    shows   clear         shows         regressed
    clear   not_run       shows         reproducible
    clear   shows         not_run       reproducible
    shows   shows         other_failure changed
    shows   clear         clear         fixed_in_stable
    shows   clear         not_run       fixed_in_stable
    shows   shows         clear         fixed_in_nightly
    shows   not_run       clear         fixed_in_nightly
    clear   clear         clear         not_reproduced
    not_run clear         clear         not_reproduced
    shows   unsure        clear         inconclusive
    shows   other_failure clear         inconclusive
    shows   clear         unsure        inconclusive
    clear   other_failure clear         inconclusive
    """.strip().splitlines(),
    ids=lambda row: "-".join(row.split()),
)
def test_the_first_rule_that_fits_decides(row, symptom):
    reported, stable, nightly, kind = row.split()
    assert verdict(nightly=nightly, reported=reported, stable=stable, symptom=symptom).kind == kind


def test_fixed_always_means_that_the_bug_was_seen_and_every_later_build_is_clear():
    fixed = 0
    for outcomes in itertools.product(get_args(Outcome), repeat=4):
        if verdict(**dict(zip(["reported", "stable", "nightly", "mine"], outcomes, strict=True))).kind in FIXED:
            ran = " ".join(outcome for outcome in outcomes if outcome != "not_run")
            assert "shows" in ran and set(ran.rpartition("shows")[2].split()) == {"clear"}
            fixed += 1
    assert fixed


@pytest.mark.parametrize(("rate", "kind"), [(399_000, "improved"), (401_000, "reproducible")])
def test_improved_means_under_half_the_rate(rate, kind):
    assert verdict(build("nightly", "shows", rate=rate), stable="shows").kind == kind


@pytest.mark.parametrize(("shown", "trials", "passes"), [(3, 3, 5), (4, 4, 4), (3, 5, 5), (1, 20, 20)])
def test_counts_that_luck_could_give_fix_nothing(shown, trials, passes):
    builds = build("stable", "shows", shown=shown, trials=trials), build("nightly", "clear", trials=passes)
    assert verdict(*builds, symptom="crash").kind == "inconclusive"


def test_fishers_test_gives_the_textbook_values():
    assert (fisher_p(4, 4, 0, 5), fisher_p(3, 4, 1, 4)) == pytest.approx((1 / 126, 17 / 70))


def test_one_wheel_that_both_shows_and_passes_is_not_fixed():
    assert verdict(build("reported", "shows", "2.6.0"), stable="clear").kind == "inconclusive"


def test_builds_are_ordered_by_version_with_a_source_build_last():
    assert (
        verdict(build("reported", "shows", "2.7.0.dev20250101"), stable="clear", nightly="clear").kind
        == "fixed_in_nightly"
    )
    assert verdict(build("mine", "clear", "2.4.0a0+gitabc"), nightly="shows").kind == "fixed_in_nightly"
    assert verdict(build("reported", "shows", "2.6.0a0+gitabc"), stable="clear").kind == "fixed_in_stable"


@pytest.mark.parametrize(
    ("version", "channel"),
    [("2.1.2.post104", "release"), ("2.13.0+cpu", "release"), ("2.8.0.dev1+cpu", "nightly"), ("odd", "source")],
)
def test_a_version_tells_its_channel(version, channel):
    assert channel_of(version) == channel


@pytest.mark.parametrize(
    ("change", "forced", "kind"),
    [
        ({"in_scope": False}, False, "out_of_scope"),
        ({"in_scope": False}, True, "reproducible"),
        ({"runnable": False, "missing": ["code"]}, True, "needs_info"),
        ({"runnable": False, "obstacle": "it downloads a model"}, False, "cannot_run"),
        ({"symptom": None}, False, "needs_info"),
    ],
)
def test_the_report_decides_before_the_builds_do(change, forced, kind):
    assert decide(SPEC.model_copy(update=change), [result(stable="shows")], forced=forced).kind == kind


def test_a_difference_between_machines_is_never_a_fix():
    machines = [result(stable="shows", macos="14.7"), result(nightly="clear", macos="15.5")]
    assert decide(SPEC, machines).kind == "reproducible"


def test_the_headline_takes_the_worst_machine():
    machines = [result(stable="shows", nightly="clear"), result(stable="shows", nightly="shows", macos="14.7")]
    assert decide(SPEC, machines).deciding.result.machine.macos == "14.7"


@pytest.mark.parametrize(
    ("before", "after", "news"),
    [("shows", "clear", True), ("not_run", "clear", True), ("clear", "not_run", False), ("clear", "unsure", False)],
)
def test_a_change_due_only_to_a_missing_answer_is_not_news(before, after, news):
    assert is_news(verdict(stable="shows", nightly=before), verdict(stable="shows", nightly=after)) is news


def test_a_machine_that_drops_out_is_not_news():
    fixed, leaking = result(stable="shows", nightly="clear"), result(stable="shows", nightly="shows", macos="14.7")
    assert not is_news(decide(SPEC, [fixed, leaking]), decide(SPEC, [fixed]))


TOO_BRIGHT = {"other_divergences": [Divergence(op="aten::avg_pool2d", error="it is too bright")]}


def with_case(outcome, *builds):
    return outcome.model_copy(update={"cases": [CaseResult(label="a comment", symptom="leak", builds=list(builds))]})


def test_a_wrong_op_on_the_newest_build_leaves_it_partly_fixed():
    in_the_first = result(build("nightly", "clear", **TOO_BRIGHT), stable="shows")
    in_a_case = with_case(result(stable="shows", nightly="clear"), build("nightly", "clear", **TOO_BRIGHT))
    for outcome in (in_the_first, in_a_case):
        assert (decide(SPEC, [outcome]).kind, newest_outcome(outcome)) == ("partly_fixed", "other_failure")


def test_a_release_with_a_wrong_op_does_not_have_the_whole_fix():
    assert verdict(build("stable", "clear", **TOO_BRIGHT), reported="shows", nightly="clear").kind == "fixed_in_nightly"


def test_a_case_that_was_not_run_leaves_it_partly_fixed():
    fixed = result(stable="shows", nightly="clear")
    left_out = SPEC.model_copy(update={"omitted_cases": [OmittedCase(label="a comment", reason="it needs a file")]})
    assert decide(left_out, [fixed]).kind == "partly_fixed"
    assert decide(SPEC, [with_case(fixed, build("nightly", "not_run"))]).kind == "partly_fixed"
    assert is_news(verdict(stable="shows", nightly="shows"), decide(left_out, [fixed]))


def test_a_neighbour_that_fails_is_not_cleared_by_the_same_change_to_another_op():
    failing = Neighbour(op="aten::gelu", change="in float16", outcome="shows", baseline="shows")
    passing = Neighbour(op="aten::sigmoid", change="in float16", outcome="clear")
    assert verdict(build("nightly", "clear", neighbours=[failing, passing]), stable="shows").kind == "partly_fixed"


@pytest.mark.parametrize(
    ("stable", "nightly", "same_library", "other_library"),
    [
        ("shows", build("nightly", "clear"), "fixed_in_nightly", "inconclusive"),
        ("shows", build("nightly", "shows", rate=1000), "improved", "reproducible"),
        ("clear", build("nightly", "shows"), "regressed", "reproducible"),
        (
            "shows",
            build("nightly", "clear", neighbours=[Neighbour(change="in float16", outcome="clear")]),
            "fixed_in_nightly",
            "fixed_in_nightly",
        ),
    ],
)
def test_a_change_is_torchs_only_with_one_library_or_in_a_plain_call(stable, nightly, same_library, other_library):
    def kind(version):
        versions = {"stable": "4.57.1", "nightly": version}
        libraries = [LibraryVersion(build=name, library="transformers", version=versions[name]) for name in versions]
        return decide(SPEC, [result(nightly, stable=stable).model_copy(update={"libraries": libraries})]).kind

    assert (kind("4.57.1"), kind("5.2.0")) == (same_library, other_library)
