"""What every draw of a random op must satisfy. Each rule raises BrokenPromise."""

from __future__ import annotations

import math
from typing import Any, Callable

from repro_runner.probe.op_check.allowance import ALLOWANCE, SMALLEST_NORMAL, rounding_of
from repro_runner.probe.op_check.comparison import pieces
from repro_runner.probe.op_check.open_answers import picked_values, require_distinct
from repro_runner.probe.op_check.operands import OpCall, is_inexact, is_tensor
from repro_runner.probe.op_check.outcomes import BrokenPromise


def require_within(values: Any, low: float, high: float) -> None:
    for (piece,) in pieces(values):
        wide = piece.double()
        outside = wide[~((wide >= low) & (wide <= high))]
        if outside.numel():
            raise BrokenPromise(f"it drew {float(outside[0]):.8g}, which is outside its range")


def uniform_range(call: OpCall, outputs: list[Any]) -> None:
    """[0, 1) is exact. Other bounds are rounded to the dtype, which may reach the upper one."""
    low, high = call.named.get("from", 0), call.named.get("to", 1)
    if (low, high) == (0, 1):
        require_within(outputs[0], 0, 1 - 2.0**-53)
    else:
        slack = 2 * rounding_of(outputs[0].dtype) * max(abs(low), abs(high))
        require_within(outputs[0], low - slack, high + slack)


def integer_range(call: OpCall, outputs: list[Any]) -> None:
    named, values = call.named, outputs[0]
    low, end = named.get("low", named.get("from", 0)), named.get("high", named.get("to"))
    high = math.inf if end is None else int(end) - 1
    if is_inexact(values):
        if any(piece.float().frac().count_nonzero() for (piece,) in pieces(values)):
            raise BrokenPromise("it drew a number that is not whole")
        slack = 2 * rounding_of(values.dtype)
        low, high = low - slack * abs(low), high + slack * abs(high)
    require_within(values, low, high)


def coin_flips(call: OpCall, outputs: list[Any]) -> None:
    import torch

    chance = call.named["p"] if "p" in call.named else call.args[0]
    if not is_tensor(chance):
        chance = torch.tensor(chance, dtype=torch.float64, device="cpu")
    for flips, chances in pieces(outputs[0], chance.expand(outputs[0].shape)):
        is_possible = ((flips == 0) & (chances != 1)) | ((flips == 1) & (chances != 0))
        if not is_possible.all():
            drawn, given = flips[~is_possible][0].item(), chances[~is_possible][0].item()
            raise BrokenPromise(f"it drew {drawn} where the chance of a 1 is {given:.4g}")


def permutation(call: OpCall, outputs: list[Any]) -> None:
    require_within(outputs[0], 0, call.named["n"] - 1)
    if not is_inexact(outputs[0]):
        require_distinct(outputs[0], 0)


def categories(call: OpCall, outputs: list[Any]) -> None:
    weights, picks = call.args[0], outputs[0]
    is_impossible = picked_values(weights, -1, picks) == 0
    if not call.named["replacement"]:
        require_distinct(picks, -1)
        is_impossible &= (weights > 0).sum(-1, keepdim=True) >= picks.shape[-1]  # else it runs out of others
    if is_impossible.any():
        raise BrokenPromise("it drew a category whose probability is 0")


def dropped_or_scaled(call: OpCall, outputs: list[Any]) -> None:
    import torch

    chance = call.named["p"] if call.named["train"] is not False else 0
    scale = 1 / (1 - chance) if chance < 1 else 0
    limits = torch.finfo(outputs[0].dtype)
    for source, result, mask in pieces(call.args[0], *outputs):
        expected = source.double() * mask * scale
        allowed = ALLOWANCE * (rounding_of(result.dtype) * expected.abs() + max(limits.tiny, SMALLEST_NORMAL))
        is_wrong = ~((result.double() - expected).abs() <= allowed) & (expected.abs() < limits.max / 2)
        if is_wrong.any():
            raise BrokenPromise("its result is not its input, masked and scaled")


def at_least(low: float) -> Callable[[OpCall, list[Any]], None]:
    """Also refuses NaN, unless the op was given one."""

    def rule(call: OpCall, outputs: list[Any]) -> None:
        if all(tensor.isfinite().all() for tensor in parameter_tensors(call)):
            require_within(outputs[0], low, math.inf)

    return rule


def parameter_tensors(call: OpCall) -> list[Any]:
    """The tensors whose values shape the distribution, unlike one that is only filled or imitated."""
    if call.family.endswith("_like") or call.family == "normal_functional":
        return []
    if call.family == "rrelu_with_noise":
        return [call.args[0]]
    written = set(map(id, call.written))
    return [tensor for tensor in call.tensors if id(tensor) not in written]


DRAW_RULES: dict[str, Callable[[OpCall, list[Any]], None]] = {
    **dict.fromkeys(["rand", "rand_like", "uniform"], uniform_range),
    **dict.fromkeys(["randint", "randint_like", "random"], integer_range),
    **dict.fromkeys(["randn", "randn_like", "normal", "normal_functional", "cauchy"], at_least(-math.inf)),
    **dict.fromkeys(["exponential", "log_normal", "poisson", "binomial"], at_least(0)),
    **dict.fromkeys(["_standard_gamma", "_sample_dirichlet"], at_least(0)),
    "rrelu_with_noise": at_least(-math.inf),
    "geometric": at_least(1),
    "bernoulli": coin_flips,
    "randperm": permutation,
    "multinomial": categories,
    "native_dropout": dropped_or_scaled,
}
