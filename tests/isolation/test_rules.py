"""The rules of isolation, with a stand-in for the processes that replay calls."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest

from repro_runner.isolation import TimeShare, in_verdicts
from repro_runner.isolation.bug import Bug, Culprit
from repro_runner.isolation.conditions import find_conditions
from repro_runner.isolation.locating import _accounting_for
from repro_runner.isolation.neighbours import try_neighbours
from repro_runner.isolation.recording import CallEntry
from repro_runner.isolation.replays import Replayed, ReplayEntry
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
    clear = StandInReplayer(lambda x: now if x.dtype == "float16" else "clear")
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
