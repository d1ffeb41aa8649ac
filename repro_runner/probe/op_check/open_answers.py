"""Where torch leaves an answer open, the properties of it that are fixed.

Each function takes a call on the CPU and its outputs, from either device, and returns tensors that are the same for
every right answer. It raises BrokenPromise for outputs that contradict each other.
"""

from __future__ import annotations

import math
from typing import Any, Callable

from repro_runner.probe.op_check.comparison import equal_elements, pieces
from repro_runner.probe.op_check.factorisations import FACTORISATIONS
from repro_runner.probe.op_check.op_kinds import INDEXED_WRITES, accumulates
from repro_runner.probe.op_check.operands import OpCall, is_inexact
from repro_runner.probe.op_check.outcomes import BrokenPromise

MEAN_REDUCTION = 1


def picked_values(source: Any, dim: int, indices: Any) -> Any:
    """The values that the indices point at, whether or not the op kept the dimension."""
    source = source.reshape(source.shape or (1,))
    if indices.numel() and not 0 <= int(indices.min()) <= int(indices.max()) < source.shape[dim]:
        raise BrokenPromise("an index is out of range")
    kept = indices if indices.dim() == source.dim() else indices.unsqueeze(dim)
    return source.gather(dim, kept).reshape(indices.shape)


def require_picks(source: Any, dim: int, values: Any, indices: Any) -> None:
    wrong = ~equal_elements(picked_values(source, dim, indices), values)
    if wrong.any():
        raise BrokenPromise(f"{int(wrong.sum())} of {wrong.numel()} values are not those that their indices point at")


def require_distinct(indices: Any, dim: int) -> None:
    if indices.dim() and (indices.sort(dim).values.diff(dim=dim) == 0).any():
        raise BrokenPromise("it gave one index twice")


def selection(call: OpCall, outputs: list[Any]) -> list[Any]:
    """Among equal values any index will do, unless the sort is stable. An unsorted top k may come in any order."""
    if len(outputs) < 2 or call.named.get("stable"):
        return outputs
    values, indices = outputs
    dim = call.named["dim"]
    require_picks(call.args[0], dim, values, indices)
    if call.family in ("sort", "topk"):
        require_distinct(indices, dim)
    if not call.named.get("sorted", True):
        return [values.sort(dim).values]
    return [values]


def most_frequent(call: OpCall, outputs: list[Any]) -> list[Any]:
    """Any value will do that is as frequent as the most frequent."""
    source, dim = call.args[0], call.named["dim"]
    (values,) = selection(call, outputs)
    if values.dim() < source.dim():
        values = values.unsqueeze(dim)
    return [(source == values).sum(dim)]


def pooled_maxima(call: OpCall, outputs: list[Any]) -> list[Any]:
    values, indices = outputs
    first_pooled = -3 if "3d" in call.family else -2
    require_picks(call.args[0].flatten(first_pooled), -1, values.flatten(first_pooled), indices.flatten(first_pooled))
    return [values]


def gradient_of_maxima(call: OpCall, outputs: list[Any]) -> list[Any]:
    """Any of a window's equal maxima may get its gradient, so the gradient is summed over each plane's equal values."""
    import torch

    source, gradient = call.named["self"].flatten(-2), outputs[0].flatten(-2)
    first_equal = torch.searchsorted(source.sort().values.contiguous(), source.contiguous())
    first_equal.clamp_(max=source.shape[-1] - 1)  # NaN
    totals = gradient.new_zeros(gradient.shape, dtype=torch.float64)
    totals.scatter_add_(-1, first_equal, gradient.double())
    return [totals.gather(-1, first_equal).to(gradient.dtype)]


def distinct_values(call: OpCall, outputs: list[Any]) -> list[Any]:
    if call.named["sorted"]:
        return outputs
    values, inverse, *counts = outputs
    order = values.argsort()
    fixed = [values[order]]
    fixed.append(values[inverse] if call.named["return_inverse"] else None)
    fixed.append(counts[0][order] if call.named.get("return_counts") else None)
    return fixed


def written_places(call: OpCall, shape: Any) -> tuple[Any, Any]:
    """The flat position in the result that each value is written to, and those values."""
    import torch

    named = call.named
    positions = torch.arange(math.prod(shape), device="cpu").reshape(shape)
    if call.family == "scatter":
        index = named["index"]
        return positions.gather(named["dim"], index), named["src"][tuple(map(slice, index.shape))]
    if call.family == "index_copy":
        return positions.index_select(named["dim"], named["index"]), named["source"]
    if call.family == "put":
        return positions.take(named["index"]).flatten(), named["source"].flatten()
    if call.family.startswith("max_unpool"):
        first_pooled = -3 if "3d" in call.family else -2
        places = positions.flatten(first_pooled).gather(-1, named["indices"].flatten(first_pooled))
        return places, named["self"].flatten(first_pooled)
    places = torch.ops.aten.index(positions, named["indices"])
    values = named["values"]
    return places, values.reshape(values.shape[max(values.dim() - places.dim(), 0) :]).expand(places.shape)


def any_writer_wins(call: OpCall, outputs: list[Any]) -> list[Any]:
    """Of several values for one place, any may stay. Such a place is checked here, and then left out."""
    import torch

    result = outputs[0]
    if accumulates(call) or "value" in call.named or not all(tensor.numel() for tensor in call.tensors):
        return outputs
    places, values = (part.flatten() for part in written_places(call, result.shape))
    flat = result.flatten().clone()
    holds_a_candidate = torch.zeros(flat.shape, dtype=torch.bool, device="cpu")
    holds_a_candidate[places[equal_elements(flat[places], values.to(flat.dtype))]] = True
    is_contested = places.bincount(minlength=flat.numel()) > 1
    if (is_contested & ~holds_a_candidate).any():
        raise BrokenPromise("a place that is written several times holds none of the values written to it")
    return [flat.masked_fill(is_contested, 0).reshape(result.shape)]


def defined_casts(call: OpCall, outputs: list[Any]) -> list[Any]:
    """A float that an integer dtype cannot hold may become anything."""
    import torch

    source, result = call.named.get("src", call.args[0]), outputs[0]
    if not is_inexact(source) or source.is_complex() or is_inexact(result) or result.dtype == torch.bool:
        return outputs
    limits = torch.iinfo(result.dtype)
    for given, cast in pieces(source.expand(result.shape), result):
        fits = (given.double() > limits.min - 1.0) & (given.double() < limits.max + 1.0)
        cast.masked_fill_(~fits, 0)
    return [result]


def first_output(call: OpCall, outputs: list[Any]) -> list[Any]:
    """The other outputs are workspace for the backward op, and each device has its own."""
    return outputs[:1]


def norm_statistics(call: OpCall, outputs: list[Any]) -> list[Any]:
    """The saved mean and deviation have no fixed shape, and out of training no fixed values."""
    result, mean, deviation, *others = outputs
    is_training = call.named.get("training", "no_training" not in call.name)
    saved = [mean.flatten(), deviation.flatten()] if is_training and result.numel() else [None, None]
    running = others[len(others) - min(len(others), 2) :] if "running_mean" in call.named else []
    return [result, *saved, *(statistic for statistic in running if is_inexact(statistic))]


def loss_and_weight(call: OpCall, outputs: list[Any]) -> list[Any]:
    return outputs if call.named["reduction"] == MEAN_REDUCTION else outputs[:1]


def gradients_of_attention(call: OpCall, outputs: list[Any]) -> list[Any]:
    """A kernel may leave it to autograd to sum the gradient of an input that was broadcast."""
    gradients = []
    for gradient, name in zip(outputs, ("query", "key", "value", "attn_bias")):
        source = call.named[name]
        is_spread = gradient is not None and source is not None and gradient.numel() > source.numel()
        gradients.append(gradient.sum_to_size(source.shape) if is_spread else gradient)
    return gradients


FIXED_PROPERTIES: dict[str, Callable[[OpCall, list[Any]], list[Any]]] = {
    **dict.fromkeys(["sort", "topk", "kthvalue", "median", "nanmedian"], selection),
    **dict.fromkeys(["cummax", "cummin"], selection),
    "mode": most_frequent,
    **dict.fromkeys(["max_pool2d_with_indices", "max_pool3d_with_indices"], pooled_maxima),
    **dict.fromkeys(["adaptive_max_pool2d", "adaptive_max_pool3d"], pooled_maxima),
    "max_pool2d_backward": gradient_of_maxima,
    "_scaled_dot_product_efficient_attention_backward": gradients_of_attention,
    **dict.fromkeys(["_unique", "_unique2"], distinct_values),
    **dict.fromkeys([*INDEXED_WRITES, "max_unpool2d", "max_unpool3d"], any_writer_wins),
    **dict.fromkeys(["_to_copy", "copy"], defined_casts),
    **dict.fromkeys(["native_layer_norm", "native_group_norm", "native_batch_norm"], norm_statistics),
    **dict.fromkeys(["_native_batch_norm_legit", "_native_batch_norm_legit_no_training"], norm_statistics),
    **dict.fromkeys(["nll_loss_forward", "nll_loss2d_forward"], loss_and_weight),
    **dict.fromkeys(["log_sigmoid_forward", "_weight_norm_interface", "_ctc_loss", "_fused_rms_norm"], first_output),
    **dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only", "multilabel_margin_loss_forward"], first_output),
    **dict.fromkeys(["_batch_norm_with_update", "_batch_norm_no_update", "rrelu_with_noise"], first_output),
    **FACTORISATIONS,
}


def has_costly_properties(call: OpCall) -> bool:
    """Whether working them out takes several times the call's own memory."""
    properties = FIXED_PROPERTIES.get(call.family)
    if properties is any_writer_wins:
        return not accumulates(call) and "value" not in call.named
    return properties in (gradient_of_maxima, distinct_values) or call.family in FACTORISATIONS


def fixed_properties(call: OpCall, outputs: list[Any]) -> list[Any]:
    """What is compared of a call's outputs. None stands for an output that has no right value."""
    wanted = call.named.get("output_mask")
    if wanted and len(wanted) == len(outputs):
        outputs = [output if is_wanted else None for output, is_wanted in zip(outputs, wanted)]
    if call.family in FIXED_PROPERTIES and not call.name.startswith("_foreach_"):
        return FIXED_PROPERTIES[call.family](call, outputs)
    return outputs
