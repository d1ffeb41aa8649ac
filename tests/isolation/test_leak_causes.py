"""The one pass and the experiments on planted leaks, and the rules that follow them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from repro_runner.builds import MemrayStore
from repro_runner.isolation import variations
from repro_runner.isolation.bugs.leak import culprits_of, waits_worth_trying
from repro_runner.isolation.culprit import CallLeak, Culprit
from repro_runner.isolation.recording import CallEntry
from repro_runner.isolation.replays import ReplayEntry
from repro_runner.isolation.writing.isolated import isolated_call, spellings
from repro_runner.probe.calls.capture import intercepting_unseen_functions
from repro_runner.probe.calls.growth import GrowthMeter
from repro_runner.probe.calls.source import source_of_call
from repro_runner.probe.calls.stepping import with_new_scalars, with_new_shapes
from repro_runner.probe.leaks.allocations import Allocations, telling_function
from repro_runner.probe.leaks.causes import CauseFinder
from repro_runner.probe.leaks.tally import Suspect
from repro_runner.records.evidence import Memory
from tests.isolation.material import bug_of, call_of, tensor

STEPS = Path(__file__).with_name("leaking_steps.py")
FAULTS = [
    "_softmax:process_leak:200000",
    "max_pool2d:graph_cache:200000",
    "avg_pool2d_backward:driver_cache:300000",
    "gelu:driver_leak:100000",
    "addcdiv_:scalar_cache:150000",
    "cos:uncommitted:2000000",
]


@pytest.fixture(scope="module")
def found(simulated_build):
    environment = {**os.environ, "PYTHONPATH": str(STEPS.parents[2]), "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([simulated_build("2.13.0", *FAULTS), STEPS], env=environment)
    return {name: list(map(CallEntry.model_validate, leaks)) for name, leaks in json.loads(printed).items()}


@pytest.mark.parametrize(
    ("step", "leaks"),
    [
        ("each_call_among_new_shapes", [("_softmax", "per_call", 200_000, None)]),
        ("new_shapes_of_a_function", [("max_pool2d", "per_shape", 200_000, "empty_cache")]),
        (
            "new_shapes_of_a_backward_op_beside_a_leak",
            [("avg_pool2d_backward", "per_shape", 300_000, "empty_cache"), ("gelu", "per_call", 100_000, None)],
        ),
        ("an_optimizers_step_size", [("addcdiv_", "per_scalar", 150_000, "empty_cache")]),
        ("work_never_awaited", [("cos", "queued_work", 2_000_000, "synchronize")]),
        ("a_cache_that_is_full", []),
    ],
)
def test_each_leak_gets_its_op_its_cause_its_size_and_the_wait_that_frees_it(found, step, leaks):
    wanted = [(f"aten::{op}", cause, pytest.approx(size, rel=0.15), wait) for op, cause, size, wait in leaks]
    assert [(each.call.op, each.cause, each.bytes_per_call, each.freed_by) for each in found[step]] == wanted


def test_a_backward_op_has_the_line_of_its_forward_call(found):
    line = found["new_shapes_of_a_backward_op_beside_a_leak"][0].line
    assert STEPS.read_text().splitlines()[line - 1].endswith("# the line of the backward op")


@pytest.mark.parametrize(
    ("step", "in_the_loop"),
    [("new_shapes_of_a_function", " + step"), ("an_optimizers_step_size", " / (1 + step / 1000)")],
)
def test_the_isolated_program_of_a_cache_changes_its_call_in_each_step(found, step, in_the_loop):
    [culprit] = culprits_of(found[step])
    program = isolated_call(bug_of("leak"), culprit, next(spellings(culprit))).program
    before, loop = program.split("for step in")
    assert in_the_loop in loop
    assert "step" not in before


def test_sizes_that_changed_together_grow_together():
    calls = [call_of("index_add", tensor(n, 8), tensor(n + 2, dtype="int64"), args=[[n, 8]]) for n in (50, 53, 51)]
    source = source_of_call(with_new_shapes(calls[0], calls)[0])
    assert "randn(50 + step, 8)" in source.set_up[1]
    assert "(52 + step,)" in source.set_up[2]
    assert source.expression.endswith("[50 + step, 8])")


def test_the_neighbours_of_a_cache_still_meet_new_shapes():
    calls = [call_of("relu", tensor(4, n, 6)) for n in (10, 12)]
    call = with_new_shapes(calls[0], calls)[0]
    neighbours = [*variations.at_rank(call, 1), *variations.at_rank(call, 5), *variations.at_its_oddest(call, 3)]
    assert [each.is_stepped for each in neighbours] == [True] * 3


def test_only_a_number_that_changed_is_stepped():
    calls = [call_of("add", tensor(4), args=[2.0, rate]) for rate in (0.5, 0.4)]
    assert source_of_call(with_new_scalars(calls[0], calls)[0]).expression.endswith("2.0, 0.5 / (1 + step / 1000))")


RETAINED, CACHE = Memory(grown_bytes=1000, returned_bytes=0), CallLeak("driver", 1, cause="per_shape")


@pytest.mark.parametrize(
    ("memory", "leaks", "is_their_build", "waits"),
    [
        (RETAINED, [CallLeak("driver", 1)], False, []),
        (RETAINED, [CACHE], True, []),
        (RETAINED, [CACHE], False, ["empty_cache"]),
        (RETAINED, [replace(CACHE, freed_by="empty_cache")], True, ["empty_cache"]),
        (RETAINED, [replace(CACHE, freed_by="empty_cache"), CallLeak("driver", 1)], True, []),
        (replace(RETAINED, returned_bytes=900), [CACHE], True, ["empty_cache"]),
        (replace(RETAINED, returned_bytes=900), [], True, ["synchronize", "empty_cache"]),
    ],
)
def test_a_relief_costs_a_trial_only_if_it_could_work(memory, leaks, is_their_build, waits):
    assert waits_worth_trying(memory, leaks, is_their_build) == waits


@pytest.mark.parametrize(
    ("stack", "function"),
    [
        (["mkl_serv_malloc", "mkl_sparse_s_add_i4", "at::native::add_out(at::Tensor const&)"], "at::native::add_out"),
        (["mkl_sparse_s_add", "at::mkl::sparse::add<float>(int)", "at::native::add_out(int)"], "at::native::add_out"),
        (["c10::alloc_cpu(unsigned long)", "at::detail::empty_generic()", "void at::f::g<a<b> >(int)"], "at::f::g"),
        (["PyDataMem_UserNEW", "array_astype", "_PyEval_EvalFrameDefault", "torch::apply"], "array_astype"),
        (["_PyObject_Malloc", "PyList_New", "_PyEval_EvalFrameDefault", "torch::apply"], None),
    ],
)
def test_the_function_that_is_named_is_no_allocator(stack, function):
    assert telling_function(stack) == function


def test_objects_that_pile_up_are_named_without_memray(tmp_path, monkeypatch):
    class Batch:
        pass

    monkeypatch.setitem(sys.modules, "memray", None)
    allocations = Allocations(tmp_path)
    allocations.start()
    kept = [[Batch()] for _ in range(500)]
    assert allocations.stop(len(kept), rate=100) == {"allocated_in": None, "piling_up": ["Batch"]}


@pytest.mark.long
def test_what_another_line_allocates_is_not_put_down_to_the_leaking_op(tmp_path):
    import torch

    program, kept = "kept.append(torch.ones(9000).sort())\nkept.append(torch.ones(1000).nonzero())", []
    code, allocations = compile(program, "program.py", "exec"), Allocations(tmp_path)
    allocations.start()
    for _ in range(50):
        exec(code, {"kept": kept, "torch": torch})
    assert "nonzero" in allocations.stop(50, rate=8000, lines=[2])["allocated_in"]


def test_an_index_without_memray_costs_only_memray(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", tmp_path.as_uri())
    with ExitStack() as held:
        assert MemrayStore(tmp_path / "data", held).folder_for("3.12") is None


@pytest.mark.parametrize(("kept", "outcome"), [(80_000, "clear"), (200_000, "shows")])
def test_a_small_plan_for_each_shape_is_no_remnant_of_a_cache(kept, outcome):
    calls = [call_of("relu", tensor(4, n)) for n in (10, 12)]
    call = with_new_shapes(calls[0], calls)[0]
    culprit = Culprit(call, leak=CallLeak("process", 280_000, cause="per_shape"))
    entry = ReplayEntry(number=0, stage="done", growth={"bytes_per_call": kept, "is_telling": True})
    assert bug_of("leak").judge_replay(entry, call, culprit).outcome == outcome


@pytest.mark.parametrize(("growing_calls", "rate"), [(60, 0), (1000, 2**20)])
def test_fresh_pages_that_malloc_takes_for_a_while_are_no_leak(monkeypatch, growing_calls, rate):
    calls = []
    readings = lambda: (0, 0, 2**20 * min(len(calls), growing_calls))  # noqa: E731
    monkeypatch.setattr("repro_runner.probe.calls.growth.counters_reader", lambda device: readings)
    runner = SimpleNamespace(steps=None, set_up=lambda: None, call_and_wait=lambda: calls.append(1))
    assert GrowthMeter("cpu", "process").measure(runner, 2**20, 60, False).bytes_per_call == rate


def test_a_release_without_one_of_the_unseen_functions_is_still_watched(monkeypatch):
    import torch

    monkeypatch.delattr(torch.jit, "trace")
    with intercepting_unseen_functions(lambda function, args, kwargs: "seen"):
        assert torch.from_numpy(None) == "seen"


@pytest.mark.parametrize("alone", [160_000, 220_000])
def test_a_lesser_cache_that_seems_to_account_for_the_growth_comes_second(monkeypatch, alone):
    pooling = replace(call_of("max_pool2d", tensor(3, 8, 8)), function="torch.max_pool2d")
    seen = {"aten::convolution": 90_000, "aten::max_pool2d": 200_000}
    rates = {**seen, "aten::convolution": alone}
    suspects = [
        Suspect("per_shape", [call], 1, {"process": seen[call.op]}, "program.py:3", False, None, None, None)
        for call in (call_of("convolution", tensor(3, 8, 8)), pooling)
    ]
    monkeypatch.setattr(CauseFinder, "_rate", lambda finder, leak, wait: rates[leak.call.op])
    leaks = CauseFinder("mps", {"process": 150_000}, seconds=60).leaks_among(suspects)
    assert [leak.call.op for leak in leaks] == ["aten::max_pool2d", "aten::convolution"]
