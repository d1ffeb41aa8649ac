"""A recording is a stranger's data, and what is written from it makes the same tensors."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import torch

from repro_runner.isolation import variations
from repro_runner.isolation.recording import CallEntry, read_lines
from repro_runner.isolation.writing.isolated import STATISTICS_TOLERANCE, statistics_of
from repro_runner.probe.calls.capture import CallCapture, torch_function_paths
from repro_runner.probe.calls.digests import digest_of_sample
from repro_runner.probe.calls.source import CallSource, source_of_call
from repro_runner.probe.suite.op_samples import SampleCall
from tests.isolation.material import call_of, tensor

GOOD = call_of("gelu", tensor(2, 3)).as_fields()


def entries(fields):
    return list(read_lines(json.dumps({"kind": "returned", "call": fields}).encode(), CallEntry))


def names_made_by(call):
    source, names = source_of_call(call), {"torch": torch, "device": "cpu"}
    for name, data in source.files.items():
        Path(name).write_bytes(data)
    exec("\n".join([*source.set_up, f"result = {source.expression}"]), names)
    return names


def test_a_call_survives_its_journal():
    call = call_of("add", tensor(2, data=struct.pack("<2f", 1, 2), data_dtype="float32"), args=[float("inf")])
    assert [entry.call for entry in entries(call.as_fields())] == [call]


@pytest.mark.parametrize(
    "change",
    [
        {"function": "os.system"},
        {"function": "torch.os.system"},
        {"function": "torch.load"},
        {"function": "torch.abs(1);torch.abs"},
        {"function": "torch.abs\n"},
        {"namesake": "torch.save"},
        {"op": "[a link](x)"},
        {"args": ['") + evil("']},
        {"args": ["/etc/passwd"]},
        {"args": [{"tensor": 1}]},
        {"args": [{"constant": "float32; evil()"}]},
        {"args": [{"complex": ["evil()", 1]}]},
        {"args": [[[[[[[[[1]]]]]]]]]},
        {"function": "torch.jit.load"},
        {"args": [{"array": ['int8") + evil("', 2]}]},
        {"args": [{"array": ["int8", "evil()"]}]},
        {"args": [{"layer": "Linear(evil())"}]},
        {"args": [{"layer": "Linear(1, 1).evil()"}]},
        {"args": [{"layer": "Linear(1, 1), evil()"}]},
        {"args": [1] * 1000},
        {"kwargs": {"a=evil(), b": 1}},
        {"tensors": [{**GOOD["tensors"][0], "dtype": "float32)"}]},
        {"tensors": [{**GOOD["tensors"][0], "shape": ["evil()", 3]}]},
        {"tensors": [{**GOOD["tensors"][0], "shape": [2**40, 2**40]}]},
        {"tensors": [{**GOOD["tensors"][0], "low": "evil()"}]},
        {"tensors": [{**GOOD["tensors"][0], "data": "AAAA", "data_dtype": "float32"}]},
        {"tensors": 3},
    ],
)
def test_a_forged_call_is_dropped(change):
    assert entries(GOOD)
    assert entries({**GOOD, **change}) == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
@pytest.mark.parametrize("side", [3, 7])
@pytest.mark.parametrize(
    "view", [lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[1:, ::2], lambda x: x[0, 0, 1]]
)
def test_the_source_makes_the_same_layout_and_values(dtype, side, view, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real = view((torch.randn(2, side, side + 1) * 5).to(dtype))
    call = CallCapture(torch.clone, [real], {}).in_full(saves_all=True)
    made = names_made_by(call)["x"]
    assert (made.stride(), made.storage_offset()) == (real.stride(), real.storage_offset())
    assert made.equal(real)
    plain = names_made_by(variations.with_plain_layout(call))["x"]
    assert (plain.is_contiguous(), plain.storage_offset(), plain.equal(real)) == (True, 0, True)


def test_a_call_that_returns_nothing_gives_what_it_wrote():
    arguments = [torch.zeros(3), slice(1, None), 5.0]
    call = CallCapture(torch.Tensor.__setitem__, arguments, {}).in_full(saves_all=True)
    assert names_made_by(call)["result"].tolist() == [0, 5, 5]


def test_a_variation_changes_one_thing():
    call = call_of("gelu", tensor(4, 6, 8, strides=(48, 1, 6), offset=5))
    for changed in [*variations.at_rank(call, 2), *variations.at_rank(call, 5), *variations.scaled(call, 0.25, 10**6)]:
        assert (changed.tensors[0].is_contiguous, changed.tensors[0].offset) == (False, 5)
    assert {changed.tensors[0].elements for changed in variations.at_rank(call, 2)} == {192}
    assert variations.made_contiguous(call)[0].tensors[0].offset == 5
    assert not variations.without_offset(call)[0].tensors[0].is_contiguous


def test_indices_stay_in_range_when_their_dimension_shrinks():
    call = call_of("embedding", tensor(100, 4), tensor(20, dtype="int64", low=0, high=99))
    assert variations.resized(call, 0, 10, everywhere=False).tensors[1].high == 9


def test_an_array_is_made_again_in_its_dtype_and_shape():
    call = CallCapture(torch.from_numpy, [np.zeros((2, 3), "datetime64[s]")], {}).call
    array = eval(source_of_call(call).expression.replace("torch.from_numpy", ""))
    assert (call.op, array.dtype, array.shape) == ("torch.from_numpy", np.dtype("datetime64[s]"), (2, 3))


def test_a_layer_of_torch_is_made_again_from_its_options():
    torch_function_paths.cache_clear()  # another test's optimizer may since have made torch wrap `jit.trace`
    call = CallCapture(torch.jit.trace, [torch.nn.Linear(3, 2, bias=False), torch.ones(3)], {}).call
    layer = "torch.nn.Linear(in_features=3, out_features=2, bias=False).to(device)"
    assert (call.op, source_of_call(call).expression) == ("torch.jit.trace", f"torch.jit.trace({layer}, x)")


def test_a_samples_digest_follows_its_values_layout_and_options():
    ones = torch.ones(2, 2)
    inputs = [(ones, 0), (ones.clone(), 0), (ones, 1), (ones * 2, 0), (ones.t(), 0), (ones.bfloat16(), 0)]
    first, *others = (digest_of_sample(SampleCall("cumsum", torch.cumsum, "float32", args, {})) for args in inputs)
    assert [each == first for each in others] == [True, False, False, False, False]


def statistics(draw, seed):
    torch.manual_seed(seed)
    source = statistics_of(CallSource(["x = torch.empty(50)"], "draw(x)", {}), call_of("rand_like"))
    names = {"torch": torch, "draw": draw}
    exec("\n".join(source.set_up), names)
    return eval(source.expression, names)


@pytest.mark.parametrize(
    ("draw", "agrees"),
    [
        (torch.rand_like, True),
        (lambda x: torch.rand(1).expand_as(x), False),
        (lambda x: torch.rand_like(x) * 2, False),
        (torch.randn_like, False),
    ],
)
def test_a_random_op_is_compared_by_its_statistics(draw, agrees):
    ours, theirs = statistics(draw, 1), statistics(torch.rand_like, 2)
    assert torch.allclose(ours, theirs, rtol=STATISTICS_TOLERANCE, atol=STATISTICS_TOLERANCE) is agrees


@pytest.mark.parametrize("draw", [torch.Tensor.cauchy_, torch.Tensor.log_normal_])
def test_right_draws_with_heavy_tails_agree(draw):
    first, *others = (statistics(draw, seed) for seed in range(8))
    for other in others:
        assert torch.allclose(first, other, rtol=STATISTICS_TOLERANCE, atol=STATISTICS_TOLERANCE)
