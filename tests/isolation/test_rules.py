"""The rules of isolation, with a stand-in for the processes that replay calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from repro_runner.isolation import in_verdicts, samples
from repro_runner.isolation.bugs.leak import leaking_ops
from repro_runner.isolation.conditions import find_conditions, find_needs
from repro_runner.isolation.culprit import Culprit, NoSingleCall, SearchTimedOut
from repro_runner.isolation.neighbours import try_neighbours
from repro_runner.isolation.recording import CallEntry
from repro_runner.isolation.replays import NOT_REACHED, Replayed, ReplayEntry, TimingOfCall
from repro_runner.judge.conclusion import Cause, Conclusion, Location
from repro_runner.records.evidence import BuildResult, Divergence, Failure, Timing
from tests.factories import build
from tests.isolation.material import bug_of, call_of, tensor

WRONG = bug_of("wrong_result", divergence=Divergence(op="aten::gelu", error=""))


@dataclass
class StandInReplayer:
    """Its launcher is a function from the first input to the replay's outcome."""

    launcher: Callable
    bug: object = WRONG
    clear: None = None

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
    assert find_needs(StandInReplayer(shows), Culprit(call)).needs == needs


def test_a_call_that_does_not_show_the_bug_alone_has_no_measured_needs():
    assert find_needs(StandInReplayer(lambda x: False), Culprit(call_of("gelu", tensor(4, 4)))) is None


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


def leaking(*rates):
    return [
        CallEntry(
            kind="leaks",
            call=call_of(name, tensor(2)).as_fields(),
            counter="driver",
            bytes_per_call=rate,
            calls_per_iteration=1,
        )
        for name, rate in rates
    ]


LEAK = bug_of("leak", memory=build("stable", "shows", rate=1000).memory)


@pytest.mark.parametrize(
    ("rates", "elsewhere", "shares"),
    [
        ([("gelu", 950)], [], {"gelu": 1}),
        ([("gelu", 500), ("gelu", 400), ("mm", 100)], [], {"gelu": 0.9, "mm": 0.1}),
        ([("gelu", 250), ("mm", 750)], [], {"mm": 0.75, "gelu": 0.25}),
        ([("gelu", 900)], [("sort", 100)], {"gelu": 0.9, "sort": 0.1}),
    ],
)
def test_the_leaking_ops_account_for_the_growth_between_them(rates, elsewhere, shares):
    cause = Cause(leaking_ops(LEAK.accounting_for_it(leaking(*rates), leaking(*elsewhere))))
    row = Conclusion(LEAK.shown, location=Location(cause)).result()
    assert [(each.op, each.share) for each in row.leaking_ops] == [(f"aten::{op}", shares[op]) for op in shares]
    assert row.leaking_op == row.leaking_ops[0].op


def test_a_leak_of_tensors_is_accounted_for_on_its_own_counter_though_the_driver_leads():
    bug = bug_of("leak", memory=replace(LEAK.shown.memory, rates={"driver": 1000, "allocated": 900}))
    entries = [entry.model_copy(update={"counter": "allocated"}) for entry in leaking(("tanh", 900))]
    assert [each.leak.counter for each in bug.accounting_for_it(entries, [])] == ["allocated"]


@pytest.mark.parametrize(("rate", "still_varied"), [(100, 1), (50_000, 0)])
def test_an_op_that_leaks_far_less_or_far_more_than_the_program_is_not_named(rate, still_varied):
    with pytest.raises(NoSingleCall) as raised:
        LEAK.accounting_for_it(leaking(("gelu", rate)), [])
    assert len(raised.value.partial) == still_varied


@pytest.fixture
def traced(monkeypatch):
    """Gives rows their ops and neighbours. Each build is its row and a function like a stand-in's launcher."""

    class Replayer(StandInReplayer):
        def __init__(self, launcher, bug, seconds=0, culprit=None, clear=None):
            self.launcher, self.bug, self.clear = launcher, bug, clear

        def _answer(self, call):
            return StandInReplayer(lambda x: self.launcher.shows(call.name, x))._answer(call)

    def run(*builds, locate=lambda bug, *_: [Culprit(call_of(bug.op.removeprefix("aten::"), tensor(4, 4)))]):
        monkeypatch.setattr(in_verdicts, "Replayer", Replayer)
        monkeypatch.setattr(type(WRONG), "calls_to_vary", locate)
        context = SimpleNamespace(job=WRONG.job, expect=lambda launchers: None, answer=lambda rule: rule())
        concluded = [(SimpleNamespace(context=context, shows=shows), Conclusion(row)) for row, shows in builds]
        in_verdicts.trace_ops_and_try_neighbours(concluded)
        return [conclusion.result() for _, conclusion in concluded]

    return run


def with_wrong_ops(name, *ops):
    first, *others = (Divergence(op=f"aten::{op}", error="") for op in ops)
    return build(name, "shows", memory=None, divergence=first, other_divergences=others), lambda op, x: op in ops


@pytest.mark.parametrize(
    "showing",
    [
        [with_wrong_ops("stable", "gelu", "sigmoid")],
        [with_wrong_ops("reported", "sigmoid"), with_wrong_ops("stable", "gelu")],
    ],
    ids=["on one build", "on an older build"],
)
def test_the_neighbours_of_each_wrong_op_are_tried(traced, showing):
    half_left = build("nightly", "clear"), lambda op, x: op == "sigmoid" and x.dtype == "float16"
    nightly = traced(*showing, half_left)[-1]
    assert {each.op for each in nightly.neighbours} == {"aten::gelu", "aten::sigmoid"}
    assert {each.op for each in nightly.neighbours if each.still_shows} == {"aten::sigmoid"}


@pytest.mark.parametrize(("why", "outcome"), [(SearchTimedOut(), "unsure"), (NoSingleCall("there is none"), "clear")])
def test_a_search_that_ran_out_of_time_clears_no_build(traced, why, outcome):
    def locate(*_):
        raise why

    rows = traced(with_wrong_ops("stable", "gelu"), (build("nightly", "clear"), None), locate=locate)
    assert rows[-1].outcome == outcome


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

    clear = StopsEarly(lambda x: "clear" if x.dtype == "float32" else outcome, bug_of("hang"))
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
    bug = bug_of("slow", timing=Timing(ratio=50, interval=(40, 60), seconds=1, compared="the CPU"))
    timed = []
    for name, count, seconds, slowdown in calls:
        entry = CallEntry(kind="counted", call=call_of(name, tensor(2)).as_fields(), calls_per_iteration=count)
        timed.append((entry, TimingOfCall(seconds=seconds, twin_seconds=seconds / slowdown)))
    culprit = bug.taking_the_time(timed)
    assert (culprit and culprit.call.op) == op


@pytest.mark.parametrize(
    ("elements", "seconds", "slowdown", "outcome"),
    [(100, 0.9, 80, "shows"), (100, 0.01, 1, "clear"), (2, 0.001, 200, "unsure"), (10_000, 1, 1, "clear")],
)
def test_a_call_is_slow_only_if_it_is_both_long_and_behind_its_twin(elements, seconds, slowdown, outcome):
    culprit = Culprit(call_of("sort", tensor(100)), seconds=1, slowdown=100)
    timing = TimingOfCall(seconds=seconds, twin_seconds=seconds / slowdown)
    entry = ReplayEntry(number=0, stage="done", timing=timing)
    assert bug_of("slow").judge_replay(entry, call_of("sort", tensor(elements)), culprit).outcome == outcome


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
    assert bug_of("crash").is_mended_by(failure) is passes


@pytest.mark.parametrize(
    ("before", "now", "outcome"),
    [("ab", "ab", "clear"), ("ab", "abc", "clear"), ("ab", "ac", "unsure"), ("ab", "", "unsure"), ("", "", "unsure")],
)
def test_a_draft_clears_only_a_build_that_has_the_baselines_samples(monkeypatch, before, now, outcome):
    monkeypatch.setattr(samples, "_samples_on", lambda launcher: set(launcher.digests))
    context = SimpleNamespace(job=SimpleNamespace(claim=SimpleNamespace(named_op="cumsum")))
    baseline, launcher = (SimpleNamespace(context=context, digests=digests) for digests in (before, now))
    clear = BuildResult(name="nightly", outcome="clear")
    assert Conclusion(clear, further_objection=samples.lacking_samples(launcher, baseline)).outcome == outcome
