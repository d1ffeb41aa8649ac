"""The rules of isolation, with a stand-in for the processes that replay calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from repro_runner.isolation import TimeShare, in_verdicts, samples
from repro_runner.isolation.bug import Bug, Culprit
from repro_runner.isolation.conditions import find_conditions
from repro_runner.isolation.locating import _accounting_for, _taking_the_time
from repro_runner.isolation.neighbours import try_neighbours
from repro_runner.isolation.recording import CallEntry
from repro_runner.isolation.replays import NOT_REACHED, Replayed, ReplayEntry, TimingOfCall, _by_its_timing
from repro_runner.isolation.search import _passes
from repro_runner.records.evidence import BuildResult, Failure, Timing
from tests.isolation.material import call_of, tensor

WRONG = Bug("wrong", wrong_op="aten::gelu")


@dataclass
class StandInReplayer:
    """Its launcher is a function from the first input to the replay's outcome."""

    launcher: Callable
    bug: Bug = WRONG
    clear: None = None
    may_start: Callable = lambda: True

    def run(self, purpose, replays, until_shown=False):
        return [self._answer(each.alternatives[0]) if each.alternatives else Replayed("not_run") for each in replays]

    def _answer(self, call):
        outcome = self.launcher(call.tensors[0])
        outcome = {True: "shows", False: "clear"}.get(outcome, outcome)
        return Replayed(outcome, call=call, entry=ReplayEntry(number=0, stage="done"))


@pytest.mark.parametrize(
    ("shows", "needs", "least"),
    [
        (lambda x: True, [], None),
        (lambda x: x.dtype == "bfloat16", ["dtype"], None),
        (lambda x: not x.is_contiguous, ["non_contiguous"], None),
        (lambda x: x.offset > 0, ["storage_offset"], None),
        (lambda x: len(x.shape) >= 5, ["rank"], None),
        (lambda x: x.elements >= 20_000 and x.offset > 0, ["size", "storage_offset"], 20_000),
    ],
)
def test_the_needs_are_those_without_which_the_bug_goes_away(shows, needs, least):
    call = call_of("gelu", tensor(2, 4, 16, 16, 16, dtype="bfloat16", strides=(16384, 4096, 256, 1, 16), offset=7))
    found = find_conditions(StandInReplayer(shows), Culprit(call))
    assert (found.needs, found.least_elements) == (needs, least)


def test_an_error_that_half_precision_would_hide_does_not_need_its_dtype():
    culprit = Culprit(call_of("gelu", tensor(4, 4)), relative_error=0.002)
    found = find_conditions(StandInReplayer(lambda x: x.dtype == "float32"), culprit)
    assert (found.needs, found.untried) == ([], ["dtype"])


@pytest.mark.parametrize(
    ("now", "before", "still_shows", "is_new"),
    [
        ("shows", "shows", True, False),
        ("shows", "not_run", False, True),
        ("shows", "clear", False, True),
        ("other_failure", "shows", False, True),
        ("other_failure", "other_failure", False, False),
        ("not_run", "not_run", False, False),
    ],
)
def test_what_a_neighbour_in_half_precision_says(now, before, still_shows, is_new):
    clear = StandInReplayer(lambda x: now if x.dtype == "float16" and not x.offset else "clear")
    trials = try_neighbours(clear, Culprit(call_of("gelu", tensor(4, 4))), lambda x: before)
    assert [each.change for each in trials.neighbours if each.still_shows] == ["in float16"] * still_shows
    assert [each.change for each in trials.new_failures] == ["in float16"] * is_new


@pytest.mark.parametrize(
    ("rates", "op"),
    [
        ([("gelu", 950)], "aten::gelu"),
        ([("gelu", 500), ("gelu", 400), ("mm", 50)], "aten::gelu"),
        ([("gelu", 500), ("mm", 500)], None),
        ([("gelu", 1000), ("mm", 1000)], None),
        ([("gelu", 100)], None),
        ([("gelu", 50_000)], None),
    ],
)
def test_the_leaking_op_accounts_for_the_growth(rates, op):
    entries = [
        CallEntry(kind="leaks", call=call_of(name, tensor(2)).as_fields(), bytes_per_call=rate, calls_per_iteration=1)
        for name, rate in rates
    ]
    culprit = _accounting_for(1000, entries)
    assert (culprit and culprit.call.op) == op


@pytest.mark.parametrize(("trials", "seconds", "may_start"), [(2, 90, True), (9, 20, True), (3, 31, False)])
def test_the_share_lasts_while_its_seconds_or_its_processes_do(monkeypatch, trials, seconds, may_start):
    clock, context = SimpleNamespace(now=0), SimpleNamespace(trials=0)
    monkeypatch.setattr(in_verdicts, "time", SimpleNamespace(monotonic=lambda: clock.now))
    share = TimeShare(context)
    clock.now, context.trials = 60, 6
    share.open()
    clock.now, context.trials = 60 + seconds, 6 + trials
    assert share.may_start() is may_start


def test_a_call_that_cannot_change_its_shape_leaves_rank_and_size_untried():
    pooling = call_of("avg_pool3d", tensor(1, 4, 4, 4), tensor(1, 2, 2, 2))
    with_out = replace(pooling, args=[{"tensor": 0}, 2], kwargs={"out": {"tensor": 1}})
    for call in (with_out, call_of("add_", tensor(20, 20, layout="sparse_csr"))):
        found = find_conditions(StandInReplayer(lambda x: True), Culprit(call))
        assert (found.needs, found.untried) == ([], ["rank", "size"])


def test_a_call_with_an_index_far_out_of_range_is_not_shrunk():
    labels = tensor(1, dtype="int64", low=2**40, high=2**40, data=(2**40).to_bytes(8, "little"), data_dtype="int64")
    found = find_conditions(StandInReplayer(lambda x: x.elements == 72), Culprit(call_of("nll", tensor(12, 6), labels)))
    assert "size" in found.untried


def test_a_dtype_with_no_others_like_it_is_untried():
    found = find_conditions(StandInReplayer(lambda x: True), Culprit(call_of("cummax", tensor(5, dtype="complex64"))))
    assert "dtype" in found.untried


@pytest.mark.parametrize(
    "is_left",
    [
        lambda x: x.dtype == "float16" and x.elements > 100_000,
        lambda x: not x.is_contiguous and x.elements > 100_000,
        lambda x: x.dtype == "bfloat16" and x.offset > 0 and len(x.shape) == 5,
    ],
)
def test_what_is_left_of_a_bug_may_need_several_changes_at_once(is_left):
    trials = try_neighbours(StandInReplayer(is_left), Culprit(call_of("gelu", tensor(4, 4))), lambda x: True)
    assert any(each.still_shows for each in trials.neighbours)


@pytest.mark.parametrize(("outcome", "is_whole"), [("shows", True), ("other_failure", False)])
def test_only_a_neighbour_that_hangs_excuses_those_that_were_not_reached(outcome, is_whole):
    class StopsEarly(StandInReplayer):
        def run(self, purpose, replays, until_shown=False):
            return super().run(purpose, replays[:2]) + [NOT_REACHED] * len(replays[2:])

    clear = StopsEarly(lambda x: "clear" if x.dtype == "float32" else outcome, Bug("hang"))
    assert try_neighbours(clear, Culprit(call_of("gelu", tensor(4, 4))), lambda x: outcome).is_whole is is_whole


@pytest.mark.parametrize(
    ("calls", "op"),
    [
        ([("sort", 20, 0.05, 50), ("add", 20, 0.001, 100)], "aten::sort"),
        ([("sort", 1, 0.05, 50), ("add", 900, 0.001, 100)], "aten::add"),
        ([("sort", 10, 0.05, 50), ("mm", 10, 0.05, 50)], None),
        ([("mm", 20, 0.05, 1)], None),  # it is long, but no longer than on the CPU
        ([("sort", 1, 0.05, 50)], None),  # the time goes elsewhere
        ([("sort", 200, 0.05, 50)], None),  # the program does not time these calls
    ],
)
def test_the_slow_op_takes_the_time_and_is_slow_alone(calls, op):
    bug = Bug("slow", timing=Timing(ratio=50, interval=(40, 60), seconds=1, compared="the CPU"))
    timed = []
    for name, count, seconds, slowdown in calls:
        entry = CallEntry(kind="counted", call=call_of(name, tensor(2)).as_fields(), calls_per_iteration=count)
        timed.append((entry, TimingOfCall(seconds=seconds, twin_seconds=seconds / slowdown)))
    culprit = _taking_the_time(bug, timed)
    assert (culprit and culprit.call.op) == op


@pytest.mark.parametrize(
    ("elements", "seconds", "slowdown", "outcome"),
    [(100, 0.9, 80, "shows"), (100, 0.01, 1, "clear"), (2, 0.001, 200, "unsure"), (10_000, 1, 1, "clear")],
)
def test_a_call_is_slow_only_if_it_is_both_long_and_behind_its_twin(elements, seconds, slowdown, outcome):
    culprit = Culprit(call_of("sort", tensor(100)), seconds=1, slowdown=100)
    timing = TimingOfCall(seconds=seconds, twin_seconds=seconds / slowdown)
    assert _by_its_timing(timing, call_of("sort", tensor(elements)), culprit).outcome == outcome


@pytest.mark.parametrize(
    ("name", "message", "passes"),
    [
        ("IndexError", "index 9 is out of bounds", True),
        ("NotImplementedError", "\"cummax_cpu\" not implemented for 'ComplexFloat'", True),
        ("TypeError", "cummax does not take complex tensors", True),
        ("TypeError", "cummax() received an invalid combination of arguments", False),
        ("NotImplementedError", "Could not run 'aten::linear_backward' with arguments from the 'CPU' backend", False),
        ("RuntimeError", "INTERNAL ASSERT FAILED", False),
    ],
)
def test_a_control_may_refuse_the_call_but_not_lack_it(name, message, passes):
    failure = Failure(kind="exception", name=name, message=message)
    assert _passes(BuildResult(name="nightly", outcome="other_failure", failure=failure), Bug("crash")) is passes


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [("ab", "ab", "clear"), ("ab", "abc", "clear"), ("ab", "ac", "unsure"), ("ab", "", "unsure"), ("", "", "unsure")],
)
def test_a_draft_clears_only_a_build_that_has_the_baselines_samples(monkeypatch, before, now, outcome):
    monkeypatch.setattr(samples, "_samples_on", lambda launcher: set(launcher.digests))
    context = SimpleNamespace(job=SimpleNamespace(claim=SimpleNamespace(named_op="cumsum")))
    baseline, launcher = (SimpleNamespace(context=context, digests=digests) for digests in (before, now))
    clear = BuildResult(name="nightly", outcome="clear")
    assert samples.held_to_the_same_samples(clear, launcher, baseline).outcome == outcome
