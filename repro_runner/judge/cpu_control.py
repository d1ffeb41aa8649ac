"""What a program does on the CPU of the same build, for telling the device's doing from the program's."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from repro_runner.judge.launching import Launcher
from repro_runner.judge.statements import statement_lines
from repro_runner.judge.trial import Trial
from repro_runner.probe.plan import Plan
from repro_runner.records.evidence import Failure

FEW_ITERATIONS = 20  # of a leak's loops; other watchers ignore it


def on_the_cpu(launcher: Launcher) -> Trial:
    moved, seconds = replace(launcher, device="cpu", probe=None), launcher.context.job.limits.seconds
    purpose, plan = "asking the CPU", Plan(untouched=True, iterations=FEW_ITERATIONS, seconds=seconds)
    return moved.once(purpose, lambda: moved.trial(purpose, plan, seconds=seconds))


def at_the_statement_of(failure: Failure, others: Sequence[Failure | None], program: str) -> list[Failure]:
    statement = statement_lines(program, failure.lines[-1:])
    return [other for other in others if other and statement & set(other.lines[-1:])]
