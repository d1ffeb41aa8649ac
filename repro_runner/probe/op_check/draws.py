"""Checks a random op by its range, distribution, repeats and seeding, and leaves both generators as it found them."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterator

from repro_runner.probe.backends import running_backend
from repro_runner.probe.op_check.allowance import FLOAT32_ROUNDING, rounding_of
from repro_runner.probe.op_check.comparison import copy_to_cpu, is_identical
from repro_runner.probe.op_check.cpu_runs import run_reference, widened
from repro_runner.probe.op_check.draw_ranges import DRAW_RULES, integer_range, parameter_tensors
from repro_runner.probe.op_check.draw_tests import distribution_mistake, meet_too_rarely, repeats_mistake
from repro_runner.probe.op_check.operands import OpCall, copy_to_device, is_inexact, is_tensor
from repro_runner.probe.op_check.outcomes import BrokenPromise, OpMistake, OpOutcome
from repro_runner.probe.op_check.refusals import outcome_of_cpu_error

SAMPLE_SIZE = 2**16  # values
MOST_REPLAYS = 256  # a small call is repeated to fill the sample
REPLAYED_CALLS = 8  # of one op, each unlike the others
SEEDS_TRIED = 32
FEWEST_TO_TEST = 32  # values; no test can reach its level on fewer


class CpuRefuses(Exception):
    """Its cause is the CPU's error."""


def device_generator() -> Any:
    """None before torch 2.0, and in a build without the device."""

    with suppress(AttributeError, RuntimeError):
        return running_backend().default_generator()
    return None


@contextmanager
def state_kept(generator: Any) -> Iterator[None]:
    state = generator.get_state()
    try:
        yield
    finally:
        generator.set_state(state)


def real_values(tensor: Any) -> Any:
    import torch

    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def sample_of(draw: Any) -> Any:
    """Its values in a row, in float64. Of a large draw, the first and the last ones."""
    import torch

    values = real_values(draw)
    if values.numel() <= SAMPLE_SIZE:
        return values.flatten().double()
    first = torch.arange(SAMPLE_SIZE // 2, device="cpu")
    return values.take(torch.cat([first, first + values.numel() - len(first)])).double()


class RandomCall:
    """One call of a random op, which can be made again on either device."""

    def __init__(self, call: OpCall, before: OpCall, run_on_device: Callable[[OpCall], Any]) -> None:
        self.call, self.before, self._run_on_device = call, before, run_on_device

    def checked_sample(self, outputs: list[Any]) -> Any:
        copies = [copy_to_cpu(output) for output in outputs]
        DRAW_RULES[self.call.family](self.before, [real_values(copy) for copy in copies])
        return sample_of(copies[0])

    def again_on_device(self) -> Any:
        """The sample of another call, which writes to fresh tensors of the same layout."""
        written = set(map(id, self.call.written))
        old_values = dict(zip(map(id, self.call.tensors), self.before.tensors))

        def fresh(leaf: Any) -> Any:
            if not is_tensor(leaf) or id(leaf) not in written:
                return leaf
            return copy_to_device(old_values[id(leaf)], leaf.device)

        call = self.call.changed(fresh) if written else self.call
        return self.checked_sample(call.outputs(self._run_on_device(call)))

    def on_cpu(self, times: int, seed: int) -> Any:
        """Half precision is drawn in float32, since some of the CPU's half kernels cut the tails short."""
        import torch

        call = self.before.replacing("generator", None)
        if DRAW_RULES[call.family] is not integer_range:  # whose range may depend on the dtype
            call = widened(call, bits=32)
        with state_kept(torch.default_generator):
            torch.default_generator.manual_seed(seed)
            try:
                return torch.stack([sample_of(run_reference(call, self.before)[0]) for _ in range(times)])
            except Exception as error:
                raise CpuRefuses from error


class DrawCheck:
    """A generator that cannot be restored or seeded is a mistake only in a program that does so, as `source` tells."""

    def __init__(
        self, run_on_device: Callable[[OpCall], Any], source: str, generator: Callable[[], Any] = device_generator
    ) -> None:
        self._run_on_device, self._default_generator = run_on_device, generator
        self._program_restores = bool(re.search(r"[gs]et_(rng_)?state|fork_rng|checkpoint", source))
        self._program_seeds = "seed" in source
        self._replayed: set[object] = set()
        self._replays_of_op: Counter[str] = Counter()
        self._can_restore = True
        self._cpu_seed = 2**40  # far from any that a program uses

    def prepare(self, call: OpCall, before: OpCall) -> Callable[[Any], OpOutcome]:
        if call.family not in DRAW_RULES:
            return lambda result: OpOutcome("random", "its draws cannot be told apart from the rest of its result")
        generator = call.named.get("generator") or self._default_generator()
        likeness = call.likeness()
        is_new = likeness not in self._replayed and self._replays_of_op[call.name] < REPLAYED_CALLS
        state = None
        if is_new and generator is not None and self._can_restore:
            self._replayed.add(likeness)
            self._replays_of_op[call.name] += 1
            state = generator.get_state()
        random_call = RandomCall(call, before, self._run_on_device)

        def judge(result: Any) -> OpOutcome:
            try:
                return self._outcome(random_call, call.outputs(result), generator, state)
            except BrokenPromise as error:
                return OpOutcome(mistake=OpMistake(str(error), "random"))
            except CpuRefuses as refusal:
                assert isinstance(refusal.__cause__, Exception)
                return outcome_of_cpu_error(before, refusal.__cause__)

        return judge

    def _draw_on_cpu(self, call: RandomCall, times: int) -> Any:
        self._cpu_seed += 2
        return call.on_cpu(times, self._cpu_seed)

    def _outcome(self, call: RandomCall, outputs: list[Any], generator: Any, state: Any) -> OpOutcome:
        """`state` is the generator's before the call, if the call is to be replayed."""
        import torch

        theirs = self._draw_on_cpu(call, 1)  # first, since the CPU may refuse the arguments
        first = call.checked_sample(outputs)
        if len(first) != theirs.shape[1]:
            raise BrokenPromise(f"it drew {len(first)} values, against {theirs.shape[1]} on the CPU")
        if not len(first):
            return OpOutcome()
        samples = [first]
        if state is not None:
            with state_kept(generator):
                samples += self._replays(call, first, generator, state)
        if len(samples) > 1:
            theirs = self._draw_on_cpu(call, len(samples))
        self._test_samples(call, torch.stack(samples), theirs, outputs[0])
        if generator is None and len(first) < FEWEST_TO_TEST:
            return OpOutcome("random", "it drew too few values to test, and this torch cannot replay it")
        return OpOutcome()

    def _replays(self, call: RandomCall, first: Any, generator: Any, state: Any) -> list[Any]:
        """The samples of the calls that would follow, if the generator can be put back afterwards."""
        after = generator.get_state()
        generator.set_state(state)
        self._can_restore = is_identical(call.again_on_device(), first)
        if self._program_restores and not self._can_restore:
            raise BrokenPromise("with the generator's state restored, it draws other values than before")
        if self._program_seeds:
            self._test_seeding(call, generator)
        if not self._can_restore:
            return []
        generator.set_state(after)
        return [call.again_on_device() for _ in range(min(MOST_REPLAYS - 1, SAMPLE_SIZE // len(first)))]

    def _test_seeding(self, call: RandomCall, generator: Any) -> None:
        def seeded(seed: int) -> Any:
            generator.manual_seed(seed)
            return call.again_on_device()

        first = seeded(0)
        if not is_identical(seeded(0), first):
            raise BrokenPromise("the same seed gives other values the second time")
        if all(is_identical(seeded(seed), first) for seed in range(1, SEEDS_TRIED)):
            on_cpu = self._draw_on_cpu(call, SEEDS_TRIED)
            if len(on_cpu.unique(dim=0)) == SEEDS_TRIED:
                raise BrokenPromise(f"{SEEDS_TRIED} seeds all give the same values")

    def _test_one_call(self, call: RandomCall, ours: Any, theirs: Any, resolution: float) -> None:
        """A few equal floats are proof by themselves, which counts where the fault does not come again."""
        is_suspect = 2 < len(ours) < FEWEST_TO_TEST * 4 and len(ours.unique()) == 1 and len(theirs.unique()) > 2
        if is_suspect and meet_too_rarely(len(ours), self._draw_on_cpu(call, 4096 // len(ours)), resolution):
            raise BrokenPromise(f"all {len(ours)} values are {float(ours[0]):.8g}")

    def _test_samples(self, call: RandomCall, ours: Any, theirs: Any, draw: Any) -> None:
        resolution = 4 * (rounding_of(draw.dtype) if is_inexact(draw) else FLOAT32_ROUNDING)
        has_parameters = bool(parameter_tensors(call.before))
        if is_inexact(draw) and not has_parameters:
            self._test_one_call(call, ours[0], theirs[0], resolution)
        if ours.numel() < FEWEST_TO_TEST:
            return
        if is_inexact(draw) and not draw.is_complex():
            theirs = theirs.to(draw.dtype).double()
        ours, theirs = (values.nan_to_num(0.0, 0.0, 0.0) for values in (ours, theirs))
        mistake = repeats_mistake(ours, theirs, draw.shape, resolution) or distribution_mistake(
            ours, theirs, resolution
        )
        if not mistake and has_parameters:
            # Each element has its own distribution, which a third draw stands for.
            third = self._draw_on_cpu(call, len(ours)).nan_to_num(0.0, 0.0, 0.0)
            gaps = [(values - third).abs() for values in (ours, theirs)]
            scale = float(third.abs().max()) / (float(gaps[1].mean()) or 1.0)
            if distribution_mistake(gaps[0], gaps[1], resolution * max(scale, 1.0)):
                mistake = "its values do not follow each element's own parameters"
        if mistake:
            raise BrokenPromise(mistake)
