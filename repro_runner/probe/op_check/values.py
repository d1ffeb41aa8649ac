"""Values before "fixed": the op check on a program that was reported for another symptom."""

from __future__ import annotations

import ast
from typing import Any

from repro_runner.probe.failures import MAX_CAUGHT, describe_error
from repro_runner.probe.first_iterations import LEAST_ITERATIONS, FirstIterations, shortened_timeit
from repro_runner.probe.journal import Journal
from repro_runner.probe.loops import LOOP_HOOK
from repro_runner.probe.op_check.cpu_runs import run_reference
from repro_runner.probe.op_check.operands import OpCall
from repro_runner.probe.op_check.watcher import OpCheckWatcher
from repro_runner.probe.plan import Plan


def checking_values(plan: Plan, journal: Journal) -> OpCheckWatcher:
    """Checks the ops in the first iterations of the program's loops, and asks the CPU about each call that raises."""
    watcher = OpCheckWatcher(plan, journal)
    refusals: set[object] = set()

    def shorten_loops(tree: ast.Module) -> None:
        loops = FirstIterations(tree, plan.iterations, plan.seconds, follows_changes=True)
        loops.on_first_cut = lambda: journal.note("loop_cut")
        watcher.hooks[LOOP_HOOK] = loops

    def check_and_note_refusals(call: OpCall) -> Any:
        try:
            return watcher.check(call)
        except Exception as error:
            message = describe_error(error)["message"]
            if call.uses_gpu and message not in refusals and len(refusals) < MAX_CAUGHT:
                refusals.add(message)
                if cpu_answers(call):  # a new error can be the fix only if the CPU refuses the very same call
                    journal.note("refused_alone", message=message)
            raise

    watcher.edits.append(shorten_loops)
    watcher.surroundings.append(lambda: shortened_timeit(most=LEAST_ITERATIONS))
    watcher.handle = check_and_note_refusals
    return watcher


def cpu_answers(call: OpCall) -> bool:
    try:
        on_cpu = call.copied_to_cpu()
        run_reference(on_cpu, on_cpu)
    except Exception:
        return False
    return True
