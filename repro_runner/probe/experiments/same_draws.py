"""An experiment on a failed comparison: gives the CPU the random numbers that the device draws from the same seed.

It is this way round so that a real fault in the device's generator stays in effect.
"""

from __future__ import annotations

import contextlib
from typing import Any

from repro_runner.probe.backends import running_backend
from repro_runner.probe.experiments.same_rounding import same_rounding
from repro_runner.probe.failures import line_in_program
from repro_runner.probe.journal import Journal
from repro_runner.probe.op_check.operands import OpCall, is_tensor
from repro_runner.probe.op_check.references import draws_random_numbers
from repro_runner.probe.op_check.watcher import OpCheckWatcher
from repro_runner.probe.plan import Plan


def moved_to_device(call: OpCall) -> OpCall:
    """The same draw on the device, from the device's default generator."""
    import torch

    def move(leaf: Any) -> Any:
        if is_tensor(leaf):
            return leaf.to(running_backend().name, torch.float32 if leaf.dtype == torch.float64 else leaf.dtype)
        if isinstance(leaf, torch.Generator):
            return None
        return torch.float32 if leaf is torch.float64 else leaf

    moved = call.changed(move)
    if "device" in call.named:
        return OpCall(moved.op, moved.args, {**moved.kwargs, "device": torch.device(running_backend().name)})
    return moved


def dropout_as_on_the_cpu(call: OpCall) -> tuple[Any, Any]:
    """A GPU has one op for it, which need not draw as the CPU's two do."""
    import torch

    values, kept_share = call.named["input"], 1 - call.named["p"]
    mask = torch.empty_like(values).bernoulli_(kept_share)
    return values * (mask / kept_share), mask.bool()


def copy_draws(call: OpCall, result: Any, on_device: OpCall) -> None:
    with contextlib.suppress(RuntimeError, TypeError):  # the device lacks the op, so the CPU's numbers stand
        for ours, drawn in zip(call.outputs(result), on_device.outputs(on_device.run())):
            ours.copy_(drawn.cpu())


def with_a_stream_each(plan: Plan, journal: Journal) -> OpCheckWatcher:
    """Gives each CPU generator a stream of the device's to itself. That suits a program which seeds once."""
    watcher = same_rounding(plan, journal)
    watcher.handle = SameDraws(watcher, shares_one_stream=False).run
    return watcher


def with_one_stream(plan: Plan, journal: Journal) -> OpCheckWatcher:
    """Lets both devices draw from the device's one stream.

    That suits a program which seeds before each device's turn, and draws its weights on the CPU in both.
    """
    watcher = same_rounding(plan, journal)
    watcher.handle = SameDraws(watcher, shares_one_stream=True).run
    return watcher


class SameDraws:
    def __init__(self, watcher: OpCheckWatcher, shares_one_stream: bool) -> None:
        self._watcher, self._shares_one_stream = watcher, shares_one_stream
        self._has_drawn = False
        # For each CPU generator: its state after its last draw, and that of the device's stream that stands in for it.
        self._streams: dict[int, tuple[Any, Any]] = {}

    def run(self, call: OpCall) -> Any:
        if not draws_random_numbers(call.op, call.args, call.kwargs):
            return self._watcher.check(call)
        if call.uses_gpu:
            return self._draw_on_the_device(call)
        if not self._shares_one_stream or call.named.get("generator") is not None:
            return self._draw_from_its_own_stream(call)
        on_device = moved_to_device(call)
        result = call.run()
        copy_draws(call, result, on_device)
        return result

    def _draw_on_the_device(self, call: OpCall) -> Any:
        if not self._has_drawn:
            self._has_drawn = True
            subject = self._watcher.current_caller() or call.name
            self._watcher.journal.note("changed", kind="random_numbers", subject=subject, line=line_in_program())
        if call.name == "native_dropout" and 0 < call.named["p"] < 1 and call.named["train"] is not False:
            return dropout_as_on_the_cpu(call)
        return call.run()

    def _draw_from_its_own_stream(self, call: OpCall) -> Any:
        import torch

        generator, device_generator = call.named.get("generator"), running_backend().default_generator()
        generator = generator or torch.default_generator
        left_at, stream = self._streams.get(generator.initial_seed(), (None, None))
        is_newly_seeded = left_at is None or not torch.equal(left_at, generator.get_state())
        programs_stream, on_device = device_generator.get_state(), moved_to_device(call)
        result = call.run()  # it also moves the CPU's generator on, so that seeding it again can be seen
        if is_newly_seeded:
            device_generator.manual_seed(generator.initial_seed())
        else:
            device_generator.set_state(stream)
        copy_draws(call, result, on_device)
        self._streams[generator.initial_seed()] = (generator.get_state(), device_generator.get_state())
        device_generator.set_state(programs_stream)
        return result
