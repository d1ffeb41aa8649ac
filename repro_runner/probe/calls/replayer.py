"""Runs many single calls in one process, in place of the program, and journals each stage before it begins."""

from __future__ import annotations

import faulthandler
import re
import time
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from types import CodeType
from typing import Any, Iterator

from repro_runner.probe.calls.growth import CallRunner, GrowthMeter
from repro_runner.probe.interception import intercepting_ops
from repro_runner.probe.op_check.checking import op_checker_for
from repro_runner.probe.op_check.operands import OpCall, is_tensor, leaves
from repro_runner.probe.op_check.references import NO_VALUES, draws_random_numbers
from repro_runner.probe.watcher import Watcher

CPU_LACKS_IT = re.compile(r"not implemented for|Could not run")
MOST_RETURNED_VALUES = 4096
SECONDS_FOR_A_LOOP = 5.0
MOST_REPEATS, SECONDS_FOR_REPEATS = 10, 0.05
TIMINGS, SECONDS_FOR_TIMINGS = 5, 0.5


def on_fresh_inputs(runner: CallRunner) -> Iterator[None]:
    """A quick call is made several times, since a bug may come and go."""
    deadline = time.monotonic() + SECONDS_FOR_REPEATS
    for _ in range(MOST_REPEATS):
        runner.set_up()
        yield
        if time.monotonic() > deadline:
            return


@contextmanager
def without_onednn() -> Iterator[None]:
    """Turns oneDNN off. Its LSTM takes a state of another batch size, and writes past the end of it."""
    import torch

    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = was_enabled


class OpListing:
    """The ops of a call that compute something, and whether they give the same values each time."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.draws = False

    def __call__(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        call = OpCall(op, args, kwargs)
        if not call.is_view and call.name not in NO_VALUES and not call.name.startswith("as_strided"):
            self.names.append(call.schema.name)
            self.draws |= draws_random_numbers(op, args, kwargs)
        return call.run()


class ReplayWatcher(Watcher):
    """Its task lists the `replays`. What each may ask for is in `repro_runner.isolation.replays`."""

    skips_teardown = True

    def watch(self, code: CodeType) -> None:
        self._checker = op_checker_for(self)
        deadline = time.monotonic() + self.plan.seconds
        for replay in self.plan.task["replays"]:
            if time.monotonic() > deadline:
                break
            self._progress = {"number": replay["number"]}
            self.journal.note_call(stage="done", **self._answer(replay), **self._progress)
        faulthandler.cancel_dump_traceback_later()

    def _enter(self, stage: str) -> None:
        self.journal.note_call(stage=stage, **self._progress)
        seconds = self.plan.stall_seconds + (3 * SECONDS_FOR_A_LOOP if stage == "loop" else 0)
        faulthandler.dump_traceback_later(seconds, exit=True, file=self.journal.stack_file)

    def _answer(self, replay: dict[str, Any]) -> dict[str, Any]:
        """About the first of the replay's alternatives that is a valid call."""
        for position, source in enumerate(replay["alternatives"]):
            self._progress["alternative"] = position
            if replay["cpu"] != "unasked":
                self._enter("cpu")
                try:
                    with without_onednn() if "lstm" in source["expression"].lower() else nullcontext():
                        listed = self._listed(CallRunner(device="cpu", **source))
                except Exception as error:
                    if replay["cpu"] != "may_lack_it" or not CPU_LACKS_IT.search(str(error)):
                        continue
                if replay["cpu"] == "alone":
                    return listed
            runner = CallRunner(device=self.plan.device, **replay["manner"], **source)
            return self._on_device(replay, runner)
        return {"is_valid": False}

    @staticmethod
    def _listed(runner: CallRunner) -> dict[str, Any]:
        ops = OpListing()
        runner.set_up()
        with intercepting_ops(ops):
            result = runner.call()
        first = next(filter(is_tensor, leaves(result)), None)
        is_small = first is not None and first.numel() <= MOST_RETURNED_VALUES and "sparse" not in str(first.layout)
        if first is None or not is_small or first.is_complex() or ops.draws or not ops.names:
            return {"ops": ops.names[:100]}
        values = first.detach().double().flatten().tolist()
        return {"ops": ops.names[:100], "values": values, "shape": list(first.shape)}

    def _on_device(self, replay: dict[str, Any], runner: CallRunner) -> dict[str, Any]:
        answer: dict[str, Any] = {}
        try:
            self._enter("set_up")
            runner.set_up()
            self.synchronize()
        except Exception:
            return {"is_valid": False}
        try:
            if replay["leak"]:
                self._enter("loop")
                answer["growth"] = self._growth(runner, **replay["leak"])
            elif replay["twins"]:
                answer["timing"] = self._timing(runner, replay["twins"][self._progress["alternative"]])
            elif replay["untouched"]:
                self._enter("call")
                for _ in on_fresh_inputs(runner):
                    runner.call()
                    self.synchronize()
        except Exception as error:
            return {"error": str(error)[:2000]}
        if self.backend.is_gpu:
            self._enter("check")
            answer.update(self._checked(runner))
        return answer

    def _growth(self, runner: CallRunner, counter: str, rate: float, on_new_inputs: bool) -> dict[str, Any]:
        return asdict(GrowthMeter(self.plan.device, counter).measure(runner, rate, SECONDS_FOR_A_LOOP, on_new_inputs))

    def _timing(self, runner: CallRunner, twin_source: dict[str, Any]) -> dict[str, float]:
        self._enter("cpu")
        twin = CallRunner(device="cpu", **twin_source)
        twin.set_up()
        twin_seconds = self._best_time(twin)
        self._enter("loop")
        return {"seconds": self._best_time(runner), "twin_seconds": twin_seconds}

    def _best_time(self, runner: CallRunner) -> float:
        """Of two calls at least, since the first may compile a graph."""
        times: list[float] = []
        while len(times) < 2 or (len(times) < TIMINGS and sum(times) < SECONDS_FOR_TIMINGS):
            started = time.perf_counter()
            runner.call()
            self.synchronize()
            times.append(time.perf_counter() - started)
        return min(times)

    def _checked(self, runner: CallRunner) -> dict[str, Any]:
        mistakes, checked = [], set()

        def check(op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
            call = OpCall(op, args, kwargs)
            if call.name in NO_VALUES or not call.uses_gpu:
                return call.run()
            result, outcome = self._checker.run(call)
            if outcome.status != "unchecked":
                checked.add(call.schema.name)
            if outcome.mistake:
                mistakes.append({"op": call.schema.name, **asdict(outcome.mistake)})
            return result

        try:
            for _ in on_fresh_inputs(runner):
                with intercepting_ops(check):
                    runner.call()
                if mistakes:
                    break
        except Exception as error:
            return {"check_error": str(error)[:2000]}
        return {"mistakes": mistakes[:20], "ops": sorted(checked)[:100]}
