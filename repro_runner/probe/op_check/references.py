"""What to compare an op with: CPU versions of the ops that only MPS has, and the ops that cannot be compared."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

# They compute nothing, or their result is uninitialized memory.
NO_VALUES = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    *("resize_", "resize_as_", "set_", "_resize_output_", "record_stream", "is_pinned", "_pin_memory"),
    *("is_set_to", "_has_compatible_shallow_copy_type", "_efficientzerotensor"),
}
# Each device packs their weights or scales in its own way.
DEVICE_FORMATS = {"_convert_weight_to_int4pack", "_weight_int4pack_mm", "_scaled_grouped_mm_v2"}


def linear_backward(x: Any, upstream: Any, weight: Any, wanted: list[bool]) -> Any:
    """A weight of one dimension stands for one output feature. Sizes are spelt out, since any of them may be 0."""
    matrix, count = weight[None] if weight.dim() == 1 else weight, x.shape[:-1].numel()
    rows, inputs = upstream.reshape(count, matrix.shape[0]), x.reshape(count, matrix.shape[1])
    results = ((rows @ matrix.conj()).reshape(x.shape), (rows.T @ inputs.conj()).reshape(weight.shape), rows.sum(0))
    return tuple(result if is_wanted else None for result, is_wanted in zip(results, wanted))


def max_pool2d_backward(upstream: Any, x: Any, *window: Any) -> Any:
    import torch

    _, indices = torch.ops.aten.max_pool2d_with_indices(x, *window)
    spread = x.new_zeros(x.shape).flatten(-2).scatter_add(-1, indices.flatten(-2), upstream.flatten(-2))
    return spread.reshape(x.shape)


def attention(
    query: Any, key: Any, value: Any, mask: Any = None, dropout: float = 0, causal: bool = False, *_: Any, **named: Any
) -> Any:
    import torch

    if min(query.dim(), key.dim(), value.dim()) > 2:  # heads that several of the query's share
        key, value = (part.repeat_interleave(max(query.shape[-3] // part.shape[-3], 1), -3) for part in (key, value))
    scale = {"scale": named["scale"]} if named.get("scale") is not None else {}
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout, causal, **scale)


def efficient_attention(
    query: Any, key: Any, value: Any, bias: Any, _: bool, dropout: float = 0, causal: bool = False, **named: Any
) -> Any:
    """Unlike the public function, this op takes a bias and a causal mask together."""
    if causal and bias is not None:
        bias, causal = bias + query.new_full((query.shape[-2], key.shape[-2]), -float("inf")).triu(1), False
    return attention(query, key, value, bias, dropout, causal, **named)


def lstm(*arguments: Any) -> Any:
    import torch

    return torch.lstm(*arguments)


def gradients_of(forward: Callable[..., Any], inputs: list[Any], upstream: list[Any]) -> list[Any]:
    """By autograd, which is switched off in the thread that is inside an op. A missing upstream gradient is zero."""
    import torch

    def differentiate() -> list[Any]:
        variables = [tensor.detach().requires_grad_() for tensor in inputs]
        pairs = [pair for pair in zip(forward(*variables), upstream) if pair[1] is not None]
        outputs, given = zip(*pairs)
        found = torch.autograd.grad(outputs, variables, given, allow_unused=True)
        return [torch.zeros_like(tensor) if gradient is None else gradient for gradient, tensor in zip(found, inputs)]

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(differentiate).result()


def efficient_attention_backward(upstream: Any, *arguments: Any, **named: Any) -> Any:
    """The device's saved result and sums are not used, so an error in them shows here."""
    inputs = [tensor for tensor in arguments[:4] if tensor is not None]
    dropout, wanted, *causal = arguments[8:]

    def forward(query: Any, key: Any, value: Any, bias: Any = None) -> Any:
        return [efficient_attention(query, key, value, bias, False, dropout, *causal, **named)]

    gradients = [*gradients_of(forward, inputs, [upstream]), None]
    return tuple(gradient if is_wanted else None for gradient, is_wanted in zip(gradients, wanted))


def lstm_backward(*arguments: Any) -> Any:
    """The device's saved states are not used, so an error in them shows here."""
    import torch

    upstream, x = list(arguments[:3]), arguments[5]
    states, weights, has_biases, layers, _, _, is_bidirectional, batch_first = arguments[-8:]

    def forward(x: Any, hidden: Any, cell: Any, *weights: Any) -> Any:
        return torch.lstm(x, (hidden, cell), weights, has_biases, layers, 0.0, True, is_bidirectional, batch_first)

    gradients = gradients_of(forward, [x, *states, *weights], upstream)
    return gradients[0], gradients[1:3], gradients[3:]


def rms_norm(x: Any, shape: list[int] | int, weight: Any, eps: float | None) -> Any:
    """torch 2.8 gives the number of dimensions in place of their shape."""
    import torch

    return torch.rms_norm(x, x.shape[-shape:] if isinstance(shape, int) else shape, weight, eps)


def rms_norm_backward(upstream: Any, x: Any, shape: list[int], scale: Any, weight: Any, wanted: list[bool]) -> Any:
    """`scale` is the forward op's 1 / rms, which holds the eps that this op is not told."""
    dims = list(range(-len(shape), 0))
    scale = scale.reshape(*x.shape[: -len(shape)], *[1] * len(shape)).to(x.dtype)
    normed = x * scale
    weighted = upstream if weight is None else upstream * weight
    of_x = (weighted - normed * (weighted * normed).mean(dims, keepdim=True)) * scale
    return of_x, None if weight is None else (upstream * normed).reshape(-1, *shape).sum(0)


def log_sigmoid_backward(upstream: Any, x: Any, buffer: Any, grad_input: Any = None) -> Any:
    """The CPU's kernel reads a buffer that the device leaves empty."""
    gradient = upstream * (-x).sigmoid()
    return gradient if grad_input is None else grad_input.resize_(gradient.shape).copy_(gradient)


CPU_REFERENCES: dict[str, Callable[..., Any]] = {
    "linear_backward": linear_backward,
    "max_pool2d_backward": max_pool2d_backward,
    "_scaled_dot_product_attention_math_for_mps": attention,
    "_scaled_dot_product_efficient_attention": efficient_attention,
    "_scaled_dot_product_efficient_attention_backward": efficient_attention_backward,
    "_lstm_mps": lstm,
    "lstm_mps_backward": lstm_backward,
    "_fused_rms_norm": rms_norm,
    "_fused_rms_norm_backward": rms_norm_backward,
    "log_sigmoid_backward": log_sigmoid_backward,
}


def draws_random_numbers(op: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Attention and LSTM are tagged as random, yet are not while their dropout is 0."""
    names = [argument.name for argument in op._schema.arguments]
    given = {**dict(zip(names, arguments)), **named}
    dropouts = [name for name in names if name in ("dropout", "dropout_p")]
    if dropouts:
        return bool(given.get(dropouts[0])) and bool(given.get("train", True))
    if given.get("training") is False:  # rrelu
        return False
    tags = str(getattr(op, "tags", ""))
    return "nondeterministic_seeded" in tags or "generator" in names or "::rand" in op._schema.name
