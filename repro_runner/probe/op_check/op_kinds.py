"""Which rule an op is held to. The names are families, so they cover the in-place and foreach forms."""

from __future__ import annotations

import math
import re

from repro_runner.probe.op_check.operands import OpCall

# They move, pick or round values. Nothing is summed or approximated, so there is no noise to allow for.
EXACT_OPS = {
    *("_to_copy", "copy", "clone", "_copy_from", "_local_scalar_dense", "cat", "stack", "repeat", "flip", "roll"),
    *("fill", "zero", "full", "full_like", "zeros", "zeros_like", "ones", "ones_like", "eye", "scalar_tensor"),
    *("new_full", "new_zeros", "new_ones", "tril", "triu", "where", "masked_fill", "masked_select", "masked_scatter"),
    *("index", "index_select", "index_fill", "gather", "take", "embedding", "constant_pad_nd", "im2col", "complex"),
    *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "slice_scatter", "select_scatter", "diag_embed"),
    *("floor", "ceil", "trunc", "sign", "heaviside", "neg", "copysign", "nextafter", "nan_to_num", "relu"),
    *("max", "min", "amax", "amin", "aminmax", "maximum", "minimum", "fmax", "fmin", "cummax", "cummin"),
    *("clamp", "clamp_min", "clamp_max", "hardtanh", "threshold", "hardshrink", "_unique2", "unique_dim"),
    *("threshold_backward", "hardtanh_backward", "hardshrink_backward", "softshrink_backward", "unique_consecutive"),
    *("sort", "topk", "kthvalue", "median", "nanmedian", "mode", "max_unpool2d", "max_unpool3d"),
}
EXACT_PATTERN = re.compile(r"(reflection|replication)_pad\dd|(adaptive_)?max_pool\dd(_with_indices)?|\w+_copy")
# They write one value to each index, unless they are asked to accumulate or reduce.
INDEXED_WRITES = {"scatter", "index_put", "_index_put_impl", "_unsafe_index_put", "index_copy", "put"}
# They round a result and then jump on it, so an element at the edge of a step may land on either side.
STEPPED_PATTERN = re.compile(r"floor_divide|remainder|fmod|frac|round|hist|fake_quantize|grid_sampler_\dd_backward")
# GPUs keep their running totals in the tensor's own dtype, half precision included.
RUNNING_TOTAL_PATTERN = re.compile(
    r"scatter|index_(add|put|reduce)|^put|cum(sum|prod)|col2im|(embedding|upsample|pool|pad|grid_sampler).*backward"
)
# Their error is spread over the whole result, whatever the size of each element.
WHOLE_MATRIX_PATTERN = re.compile(r"linalg_(?!vector_norm|cross)|cholesky|triangular_solve|geqrf|ormqr|_fft_")
NEAREST_NEIGHBOUR = 1  # grid_sampler's interpolation_mode


def accumulates(call: OpCall) -> bool:
    return bool(call.named.get("accumulate") or call.named.get("reduce"))


def is_exact(call: OpCall) -> bool:
    if call.family in INDEXED_WRITES:
        return not accumulates(call)
    if call.family == "round":
        return not call.named.get("decimals")
    return call.family in EXACT_OPS or bool(EXACT_PATTERN.fullmatch(call.family))


def is_stepped(call: OpCall) -> bool:
    if call.named.get("rounding_mode") or call.named.get("interpolation_mode") == NEAREST_NEIGHBOUR:
        return True
    return bool(STEPPED_PATTERN.match(call.family.lstrip("_")))


def is_pointwise(call: OpCall) -> bool:
    return call.has_tag("pointwise")


def works_on_whole_matrices(call: OpCall) -> bool:
    return bool(WHOLE_MATRIX_PATTERN.search(call.family))


def keeps_running_totals(call: OpCall) -> bool:
    return bool(RUNNING_TOTAL_PATTERN.search(call.family))


def float32_steps(call: OpCall) -> float:
    """How many times the usual float32 rounding an op has, from steps that no change of its inputs shows."""
    size = max((max(tensor.shape, default=1) for tensor in call.tensors), default=1)
    if "upsample" in call.family:  # a position in the image is rounded too
        return max(size / 8, 1.0)
    if re.search("svd|linalg_(eig|pinv|lstsq)", call.family):  # GPUs iterate until a tolerance is met
        return 2 * math.sqrt(size or 1)
    return 1.0


def longest_sum(call: OpCall, results: int) -> float:
    """About how many terms go into one of an output's `results` elements, if they form one sum."""
    if is_pointwise(call) or works_on_whole_matrices(call) or not call.tensors:
        return 1
    largest = max(tensor.numel() for tensor in call.tensors)
    terms = max(largest / max(results, 1), *(max(tensor.shape, default=1) for tensor in call.tensors))
    if "convolution" in call.family:
        # A window spans several dimensions, and a weight's gradient sums over the batch and every position.
        terms = max(terms, math.prod(call.named["weight"].shape[1:]))
        if "backward" in call.family:
            terms = max(terms, call.args[0].numel() / max(call.args[0].shape[1], 1))
    return float(terms)
