"""Stand-in devices that live on the CPU. Each takes an OpCall, runs it and returns its result."""

import numpy
import torch

from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.checking import OpChecker
from repro_runner.probe.op_check.cpu_runs import run_reference, widened
from repro_runner.probe.op_check.draws import DrawCheck
from repro_runner.probe.op_check.op_kinds import is_exact
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor

aten = torch.ops.aten


def checker_of(device, source="manual_seed get_rng_state", ceiling=2**40):
    draws = DrawCheck(device, source, lambda: torch.default_generator)
    return OpChecker(device, Journal(None), draws, ceiling)


def check(device, op, *args, **kwargs):
    """The outcome of one call on a device."""
    return checker_of(device).run(OpCall(op, args, kwargs))[1]


def cpu(call):
    return call.run()


def answering(answer):
    """A device whose outputs are `answer(call)`, given a copy of the call, unless that is None."""

    def device(call):
        answers = answer(call.copied_to_cpu())
        result = call.run()
        for output, values in zip(call.outputs(result), answers or [], strict=False):
            if is_tensor(output) and is_tensor(values):
                output.copy_(values)
        return result

    return device


def altering(change):
    """A device that passes its first output through `change`."""
    return answering(lambda call: [change(call.outputs(call.run())[0])])


@answering
def exact(call):
    """Computes in float64 and rounds once."""
    if is_exact(call) or not any(map(is_inexact, call.tensors)):
        return None
    try:
        answers, by_cpu = run_reference(widened(call), call), run_reference(call, call)
    except RuntimeError:
        return None
    is_alike = all(ours.shape == theirs.shape for ours, theirs in zip(answers, by_cpu, strict=True) if is_tensor(ours))
    return answers if is_alike else None


def off_by_ulps(tensor, most):
    steps = torch.randint(-most, most + 1, tensor.shape)
    for step in range(most):
        away = torch.nextafter(tensor, (steps * torch.inf).to(tensor.dtype))
        is_moved = (steps.abs() > step) & (tensor != 0) & away.isfinite() & tensor.isfinite()
        tensor = torch.where(is_moved, away, tensor)
    return tensor


@answering
def a_few_ulps_off(call):
    """Moves each computed value by up to 4 ulps in float32, and by up to 2 in half precision."""
    if is_exact(call):
        return None
    outputs = call.outputs(call.run())
    if call.family == "linalg_lu":
        outputs[0] = None  # a permutation
    floats = [output if is_tensor(output) and output.is_floating_point() else None for output in outputs]
    return [None if values is None else off_by_ulps(values, values.element_size()) for values in floats]


def term_by_term(terms):
    """Adds along the last dimension, from its end, with a running total in float32."""
    padded = torch.nn.functional.pad(terms.float().flip(-1), (1, 0))
    return torch.from_numpy(numpy.add.accumulate(padded.numpy(), -1, dtype=numpy.float32))[..., -1]


def matrix_product(left, right):
    return term_by_term(left.float().unsqueeze(-2) * right.float().mT.unsqueeze(-3))


def reduction(call):
    source = call.args[0]
    dims = [dim % source.dim() for dim in call.named.get("dim") or range(source.dim())]
    terms = source.movedim(dims, list(range(-len(dims), 0))).flatten(-len(dims))
    total = term_by_term(terms) / (terms.shape[-1] if call.family == "mean" else 1)
    return total.reshape(call.run().shape)


def added_product(call):
    bias, left, right = call.args
    product = call.named["alpha"] * matrix_product(left, right)
    return product + call.named["beta"] * bias.float() if call.named["beta"] else product


def flipped(dims_of_inputs, dims_of_result=lambda call: []):
    """Runs an op in float32 on inputs that are reversed along the dimensions that it sums over."""

    def answer(call):
        args = list(widened(call, bits=32).args)
        for position, dims in dims_of_inputs(call).items():
            args[position] = args[position].flip(dims)
        result = call.op(*args, **call.kwargs)
        return (result[0] if isinstance(result, tuple) else result).flip(dims_of_result(call))

    return answer


def along_dim(call):
    dim = call.named.get("dim")
    return [dim] if isinstance(dim, int) else list(dim or range(call.args[0].dim()))


def summed_channels(call):
    is_plain = call.named["groups"] == 1 and not call.named["transposed"]
    return {0: [1], 1: [1]} if is_plain else {}


OTHER_ORDERS = {
    **dict.fromkeys(["sum", "mean"], reduction),
    **dict.fromkeys(["mm", "bmm"], lambda call: matrix_product(*call.args)),
    **dict.fromkeys(["addmm", "baddbmm"], added_product),
    **dict.fromkeys(["mv", "dot"], lambda call: term_by_term(call.args[0].float() * call.args[1].float())),
    **dict.fromkeys(["var", "std", "linalg_vector_norm", "nansum", "prod"], flipped(lambda call: {0: along_dim(call)})),
    **dict.fromkeys(["_softmax", "_log_softmax"], flipped(lambda call: {0: along_dim(call)}, along_dim)),
    "convolution": flipped(summed_channels),
    "_cdist_forward": flipped(lambda call: {0: [-1], 1: [-1]}),
    "index_add": flipped(lambda call: {2: along_dim(call) and [0], 3: along_dim(call)}),
    "embedding_dense_backward": flipped(lambda call: {0: [0], 1: [0]} if call.args[1].dim() else {}),
    "native_batch_norm": flipped(lambda call: {0: [0]}, lambda call: [0]),
}


@answering
def in_another_order(call):
    source = call.args[0] if call.args else None
    if call.name not in OTHER_ORDERS or not source.is_floating_point() or not source.dim() or not source.numel():
        return None
    if source.dtype == torch.float64 or call.named.get("dtype"):
        return None
    return [OTHER_ORDERS[call.name](call)]


# About 50 times a half dtype's rounding. For float32 it is what computing in float16 would cost.
PLANTED_ERROR = {torch.float32: 5e-4, torch.float16: 0.025, torch.bfloat16: 0.2}


def all_scaled(values):
    return values * (1 + PLANTED_ERROR[values.dtype])


def one_shifted(values):
    values = values.clone()
    values[(-1,) * values.dim()] += PLANTED_ERROR[values.dtype] * values.abs().max()
    return values


def one_nan(values):
    values = values.clone()
    values[(0,) * values.dim()] = torch.nan
    return values


HEALTHY = {"exact": exact, "another order": in_another_order, "a few ulps off": a_few_ulps_off}
FAULTY = {"all scaled": altering(all_scaled), "one shifted": altering(one_shifted), "one NaN": altering(one_nan)}
