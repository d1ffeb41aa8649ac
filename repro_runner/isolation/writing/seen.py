"""What a test is written from, and the facts that its assertions take from that."""

import ast
import inspect
import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from repro_runner.isolation.writing.body import let_errors_through
from repro_runner.isolation.writing.recorded import RecordedValues
from repro_runner.probe.backends import BACKENDS, Backend
from repro_runner.probe.suite import op_samples
from repro_runner.records.base import Counter
from repro_runner.records.evidence import BuildResult, Memory
from repro_runner.records.findings import Isolated
from repro_runner.records.job import Job

FEWEST_STEPS = 100
PLAIN_GROWTH = 2**27  # bytes; far above the steps in which the allocators grow
LIMIT_SHARE = 4  # the test fails at this fraction of the growth that was measured
MAX_LINES = 5

Reference = Literal["cpu", "recorded", "ops", "printed", "own"]
"""What a test holds its values against: the same call on the CPU, the good build's values, each op on the CPU, the
good build's output, or an assertion that is there already (the reporter's, or that the call is refused)."""


@dataclass(frozen=True)
class Seen:
    """What the program did on the bad build, and on the good one if there is one."""

    job: Job
    bad: BuildResult
    good: BuildResult | None
    bad_output: str = ""
    good_output: str = ""
    isolated: Isolated | None = None
    recorded: RecordedValues | None = None
    """What the isolated call returns on the good build."""

    @property
    def backend(self) -> Backend:
        return BACKENDS[self.job.device]

    def tree(self) -> ast.Module:
        tree = ast.parse(self.job.program)
        if self.bad.failure and self.bad.failure.kind == "exception":
            let_errors_through(tree, self.bad.failure.lines)
        return _with_our_modules_written_out(tree) if self.job.claim.named_op else tree

    def telling_output(self) -> dict[str, list[str]]:
        """Returns the lines that only the good build prints, and the last of the bad build's."""
        bad, good = _printed_lines(self.bad_output, self.bad), _printed_lines(self.good_output, self.good)
        only_when_good = [line for line in good if line not in bad]
        return {"right": only_when_good[:MAX_LINES], "wrong": bad[-MAX_LINES:]}


def _printed_lines(output: str, row: BuildResult | None) -> list[str]:
    """Leaves out those that name the build."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    for mark in (row.version, row.commit) if row else ():
        lines = [line for line in lines if not mark or mark not in line]
    return lines


def _with_our_modules_written_out(draft: ast.Module) -> ast.Module:
    """Puts the module that chooses a draft's samples in place of its import, since a test has to stand alone."""
    body: list[ast.stmt] = []
    for statement in draft.body:
        if isinstance(statement, ast.ImportFrom) and statement.module == op_samples.__name__:
            body += ast.parse(inspect.getsource(op_samples)).body[1:]
        else:
            body.append(statement)
    return ast.parse(ast.unparse(ast.Module(body, [])))


@dataclass(frozen=True)
class Check:
    """One way to test for the bug."""

    template: str
    tree: ast.Module | None
    """The program that the test runs. None for a test of the isolated call."""
    failure: str
    """A pattern for what the test prints when it fails because of the bug. A signal counts by its name."""
    values: Mapping[str, object] = field(default_factory=dict)
    """For the template."""
    reference: Reference | None = None
    """None if the test has no assertion on the values."""


@dataclass(frozen=True)
class Refusal:
    """The clean error that a test expects, where that is the fix."""

    error: str
    message: str = ""
    unlike: str = ""
    """With no `message`: words of the bug's own error, which the clean one must not have."""


@dataclass(frozen=True)
class LeakLimit:
    """How long a leak's test runs, and what the counter gained between a quarter and three quarters of that."""

    counter: Counter
    steps: int
    growth: int

    FAILURE = "AssertionError.*memory grew"

    @property
    def limit(self) -> int:
        return max(self.growth // LIMIT_SHARE, 1)

    def reading(self, backend: Backend) -> str:
        """The expression with which the test reads the counter."""
        public = backend.public_counters.get(self.counter)
        return f"torch.{public}()" if public else "process_memory()"


def leak_limit(memory: Memory | None) -> LeakLimit | None:
    """None without a curve, as when memory ran out before one could be measured."""
    if not memory or not memory.counter or not memory.curve:
        return None
    curve, rate = memory.curve, max(memory.bytes_per_iteration or 0, 1)
    longest = memory.iterations // 2 if memory.out_of_memory else memory.iterations
    if memory.pattern == "keyed_by_shape":
        longest = curve.repeated_from or longest
    wanted = max(FEWEST_STEPS, math.ceil(2 * PLAIN_GROWTH / rate))
    steps = max(min(wanted, longest) // 4, 1) * 4
    levels = curve.counters[memory.counter]

    def level_at(step: int) -> int:
        return levels[min(bisect_left(curve.iterations, step), len(levels) - 1)]

    measured = level_at(3 * steps // 4) - level_at(steps // 4)
    return LeakLimit(memory.counter, steps, measured if measured > 0 else int(rate * steps / 2))
