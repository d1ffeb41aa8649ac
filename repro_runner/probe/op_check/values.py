"""Values before "fixed": the op check on a program that was reported for another symptom."""

from __future__ import annotations

import ast
import contextlib
import timeit
from types import CodeType
from typing import Any

from repro_runner.probe.failures import MAX_CAUGHT, describe_error
from repro_runner.probe.first_iterations import LEAST_ITERATIONS, FirstIterations
from repro_runner.probe.loops import LOOP_HOOK
from repro_runner.probe.op_check.cpu_runs import run_reference
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.op_check.watcher import OpCheckWatcher


class ValueWatcher(OpCheckWatcher):
    _has_cut = False
    _refusals: frozenset[object] = frozenset()

    def rewrite(self, tree: ast.Module) -> ast.Module:
        loops = self.hooks[LOOP_HOOK] = FirstIterations(
            tree, self.plan.iterations, self.plan.seconds, follows_changes=True
        )
        loops.on_cut = self._note_cut
        return super().rewrite(tree)

    def watch(self, code: CodeType) -> None:
        repeat = timeit.Timer.timeit

        def briefly(timer: Any, number: int = 1_000_000) -> float:
            done = min(number, LEAST_ITERATIONS)
            return repeat(timer, done) * number / max(done, 1)

        timeit.Timer.timeit = briefly  # type: ignore[method-assign, assignment]
        super().watch(code)

    def _run_on_device(self, call: OpCall) -> Any:
        try:
            return super()._run_on_device(call)
        except Exception as error:
            self._note_if_the_cpu_answers(call, error)
            raise

    def _note_if_the_cpu_answers(self, call: OpCall, error: Exception) -> None:
        """A new error can be the fix only if the CPU refuses the very same call."""
        message = describe_error(error)["message"]
        if message in self._refusals or len(self._refusals) >= MAX_CAUGHT:
            return
        self._refusals |= {message}
        with contextlib.suppress(Exception):
            on_cpu = call.copied_to_cpu()
            run_reference(on_cpu, on_cpu)
            self.journal.note("refused_alone", message=message)

    def _note_cut(self) -> None:
        if not self._has_cut:
            self._has_cut = True
            self.journal.note("loop_cut")
