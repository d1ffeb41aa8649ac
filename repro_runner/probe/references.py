"""What to compare an op with: CPU versions of the ops that only MPS has, and the ops that cannot be compared."""

from __future__ import annotations

from typing import Any, Callable

# They compute nothing, or their result is uninitialized memory.
NO_VALUES = {
    *("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"),
    *("resize_", "resize_as_", "set_", "_resize_output_", "record_stream", "is_pinned", "_pin_memory"),
}


def linear_backward(x: Any, upstream: Any, weight: Any, wanted: list[bool]) -> Any:
    rows = upstream.reshape(-1, weight.shape[0])
    results = (upstream @ weight, rows.T @ x.reshape(-1, weight.shape[1]), rows.sum(0))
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

    if query.dim() > 2 and query.shape[-3] > key.shape[-3]:
        key, value = (part.repeat_interleave(query.shape[-3] // key.shape[-3], -3) for part in (key, value))
    scale = {"scale": named["scale"]} if named.get("scale") is not None else {}
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, dropout, causal, **scale)


def lstm(*arguments: Any) -> Any:
    import torch

    return torch.lstm(*arguments)


CPU_REFERENCES: dict[str, Callable[..., Any]] = {
    "linear_backward": linear_backward,
    "max_pool2d_backward": max_pool2d_backward,
    "_scaled_dot_product_attention_math_for_mps": attention,
    "_lstm_mps": lstm,
}


def draws_random_numbers(op: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Attention and LSTM are tagged as random, yet are not while their dropout is 0."""
    names = [argument.name for argument in op._schema.arguments]
    given = {**dict(zip(names, arguments)), **named}
    dropouts = [name for name in names if name in ("dropout", "dropout_p")]
    if dropouts:
        return bool(given.get(dropouts[0])) and bool(given.get("train", True))
    tags = str(getattr(op, "tags", ""))
    return "nondeterministic_seeded" in tags or "generator" in names or "rand" in op._schema.name
