"""Checks each graph that torch.compile makes against the same graph run eagerly, by its outputs and gradients."""

from __future__ import annotations

import math
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, Callable

from repro_runner.probe.op_check.allowance import (
    FLOAT32_LEAST_NOISE,
    FLOAT32_ROUNDING,
    LONG_SUM_MARGIN,
    MOST_NUDGES,
    Margins,
    compare_exactly,
    rounding_of,
)
from repro_runner.probe.op_check.comparison import copy_to_cpu, describe_tensor, is_identical
from repro_runner.probe.op_check.draws import device_generator, state_kept
from repro_runner.probe.op_check.operands import copy_to_device, is_inexact, is_tensor, leaves, storage_address
from repro_runner.probe.op_check.outcomes import CannotCheck, OpMistake, OpOutcome, unchecked_by, worst_outcome
from repro_runner.probe.op_check.same_dtype import SameDtypeNoise, nudged_copy
from repro_runner.probe.op_check.value_check import form_mistake, measure_noise

COMPILER = "torch.compile"
CHECKED_RUNS = 3  # of each graph
FUSION_MARGIN = 2  # a fused kernel rounds at other steps than the ops that it replaces
Graph = Callable[..., Any]


def fusion_margins(inputs: list[Any], output: Any) -> Margins:
    """In float32, any input may be one long sum."""
    if rounding_of(output.dtype) > FLOAT32_ROUNDING:
        return Margins(FUSION_MARGIN * rounding_of(output.dtype), FUSION_MARGIN)
    most_terms = max((value.numel() for value in inputs if is_tensor(value)), default=1)
    long_sum = min(math.sqrt(most_terms) / 8, LONG_SUM_MARGIN)
    return Margins(max(FUSION_MARGIN * FLOAT32_LEAST_NOISE, long_sum * FLOAT32_ROUNDING), max(FUSION_MARGIN, long_sum))


class GraphCheck:
    """Runs both forms of a graph on copies of its inputs, so the program sees none of it."""

    def __init__(self, compiled: Graph, eager: Graph, inputs: list[Any]) -> None:
        import torch

        self._compiled, self._eager, self._inputs = compiled, eager, inputs
        self._generators = [each for each in (torch.default_generator, device_generator()) if each is not None]
        self._nudges = torch.Generator("cpu").manual_seed(0)

    def _copy(self, value: Any, is_nudged: bool) -> Any:
        if not is_tensor(value):
            return value
        values = copy_to_cpu(value)
        if is_nudged and is_inexact(value):
            values = nudged_copy(values, rounding_of(value.dtype), self._nudges)
        return copy_to_device(values, value.device).requires_grad_(value.requires_grad)

    def _gradients(self, outputs: list[Any], inputs: list[Any]) -> list[Any]:
        import torch

        outputs = [output for output in outputs if output.requires_grad]
        inputs = [value for value in inputs if value.requires_grad]
        if not outputs or not inputs:
            return []
        generator = torch.Generator("cpu").manual_seed(1)
        upstream = [torch.randn(each.shape, generator=generator, device="cpu").to(each) for each in outputs]
        gradients = torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)
        return [torch.zeros_like(value) if found is None else found for found, value in zip(gradients, inputs)]

    def _results(self, graph: Graph, is_nudged: bool = False) -> list[Any]:
        """The outputs, the inputs as the graph left them, and the gradients, all on the CPU."""
        import torch

        inputs = [self._copy(value, is_nudged) for value in self._inputs]
        tensors = [value for value in inputs if is_tensor(value)]
        with ExitStack() as kept:
            kept.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
            for generator in self._generators:
                kept.enter_context(state_kept(generator))
            states = [generator.get_state() for generator in self._generators]
            outputs = [output for output in leaves(graph(*inputs)) if is_tensor(output)]
            if not all(state.equal(generator.get_state()) for state, generator in zip(states, self._generators)):
                raise CannotCheck("a compiled graph draws other random numbers than eager does")
            return [copy_to_cpu(tensor) for tensor in outputs + tensors + self._gradients(outputs, tensors)]

    def _require_separate_inputs(self) -> None:
        addresses = [storage_address(value) for value in self._inputs if is_tensor(value) and value.numel()]
        if len(set(addresses)) < len(addresses):
            raise CannotCheck("a compiled graph's inputs share memory")

    def _moves_with_rounding(self, position: int, expected: Any) -> bool:
        """An index or a mask that is computed from floats may follow their rounding."""
        nudged = (self._results(self._eager, is_nudged=True)[position] for _ in range(MOST_NUDGES))
        return not all(is_identical(values, expected) for values in nudged)

    def outcome(self) -> OpOutcome:
        self._require_separate_inputs()
        by_eager = self._results(self._eager)
        outcomes, noises = [], {}
        for position, (actual, expected) in enumerate(zip(self._results(self._compiled), by_eager)):
            if is_identical(actual, expected):
                continue
            mistake = form_mistake(actual, expected, has_fixed_dtype=True, reference="in eager")
            if mistake:
                return OpOutcome(mistake=OpMistake(mistake))
            if is_inexact(actual):
                noises[position] = SameDtypeNoise(actual, expected, fusion_margins(self._inputs, actual))
            elif not self._moves_with_rounding(position, expected):
                outcomes.append(compare_exactly(actual, [expected], reference="in eager"))
        measure_noise(noises, lambda: self._results(self._eager, is_nudged=True))
        outcomes += [noise.excess().outcome("in eager") for noise in noises.values()]
        return OpOutcome(mistake=worst_outcome(outcomes).mistake)


def checked_graph(compiled: Graph, eager: Graph, note: Callable[[OpOutcome, list[str]], None]) -> Graph:
    runs = 0

    def run(*inputs: Any) -> Any:
        nonlocal runs
        runs += 1
        if runs <= CHECKED_RUNS:
            try:
                outcome = GraphCheck(compiled, eager, list(inputs)).outcome()
            except Exception as error:
                outcome = unchecked_by(error)
            note(outcome, [describe_tensor(value) for value in inputs if is_tensor(value)])
        return compiled(*inputs)

    return run


def checking_backend(backend: Callable[..., Graph], note: Callable[[OpOutcome, list[str]], None]) -> Any:
    def compile_and_check(wrapper: Any, graph: Any, *args: Any, **kwargs: Any) -> Graph:
        import torch

        eager = torch.fx.GraphModule(graph, deepcopy(graph.graph))  # a backend may rewrite the graph
        return checked_graph(backend(wrapper, graph, *args, **kwargs), eager, note)

    return compile_and_check


def check_compiled_graphs(note: Callable[[OpOutcome, list[str]], None]) -> None:
    """From now on, `note` gets the outcome and the inputs of the first runs of each compiled graph."""
    import torch

    for name in ("_TorchCompileInductorWrapper", "_TorchCompileWrapper"):  # they hold torch.compile's backend
        wrapper = getattr(torch, name, None)
        if wrapper:
            wrapper.__call__ = checking_backend(wrapper.__call__, note)
