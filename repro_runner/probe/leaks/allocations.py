"""Where leaked bytes were allocated, by memray, and which Python objects pile up."""

from __future__ import annotations

import gc
import itertools
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import CodeType
from typing import Any, Sequence

from repro_runner.probe.journal import PROGRAM_FILE
from repro_runner.probe.loops import Site
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.watcher import MemoryWatcher

SEEN_SHARE = 0.3  # of the growth has to lie in one function; malloc does not see what a GPU's driver maps
PILING_UP = 0.5  # objects for each iteration
MOST_TYPES = 3
MOST_RECORDS = 50  # stacks that are resolved, the largest first
WARM_UP_SHARE = 4  # this fraction of a loop runs before anything is counted
# Every allocation passes through some of these, so they say nothing of whose it is.
PLUMBING = re.compile(
    r"<unknown>|operator new|\w*alloc|\w*memalign|mmap|memray|_*(gnu_cxx|cxa_|libc_)|std::|c10::|caffe2::"
    r"|_?Py[A-Z_]|pybind11::|THPVariable_(New|Wrap)|at::(detail|_ops|cpu|impl|TensorIterator\w*)::"
    r"|at::(native::)?\w*(empty|resize|zeros|ones|clone|contiguous|copy|create_out|to\b)|at::\w+$"
    r"|at::(mkl|cuda::(blas|sparse|solver))::"  # each of these only forwards to one function of a library
)
TORCHS_OWN = ("at::", "torch::", "THP")
INTERPRETER = re.compile(r"_?PyEval_|call_trace")


class Allocations:
    """Compares the process at `stop` with what it was at `start`. memray's file is kept in the folder."""

    def __init__(self, folder: Path) -> None:
        self._file, self._tracking = folder / "allocations.bin", ExitStack()

    def start(self) -> None:
        """Tracks allocations too, if memray can be imported and can run here."""
        tracker = None
        with suppress(Exception):
            import memray

            whole = memray.FileFormat.AGGREGATED_ALLOCATIONS
            tracker = memray.Tracker(self._file, native_traces=True, trace_python_allocators=True, file_format=whole)
        self._types = live_types()
        if tracker:
            # memray leaves out the frames that were on the stack of the thread which started it.
            with suppress(Exception), ThreadPoolExecutor(1) as other_thread:
                other_thread.submit(self._tracking.enter_context, tracker).result()

    def stop(self, iterations: int, rate: float, lines: Sequence[int] = ()) -> dict[str, Any]:
        """Returns `allocated_in` and `piling_up`, for a loop that has gained `rate` bytes in each iteration.

        With `lines`, only what those lines of the program allocated counts. Another op's bounded cache may be larger.
        """
        gc.collect()
        self._tracking.close()
        gained = live_types() - self._types
        # Python's own containers come with almost any object.
        types = [kind for kind, count in gained.most_common() if count >= PILING_UP * iterations]
        names = [kind.__name__ for kind in types if kind.__module__ not in ("builtins", "collections", "weakref")]
        function = None
        with suppress(Exception):
            function = self._largest_holder(SEEN_SHARE * rate * iterations, lines)
        return {"allocated_in": function, "piling_up": list(dict.fromkeys(names))[:MOST_TYPES]}

    def _largest_holder(self, least_bytes: float, lines: Sequence[int]) -> str | None:
        import memray

        records = sorted(memray.FileReader(self._file).get_leaked_allocation_records(), key=lambda each: -each.size)
        if lines:
            records = [record for record in records if _passes_through(record.stack_trace(), lines)]
        held: Counter[str | None] = Counter()
        for record in records[:MOST_RECORDS]:
            held[telling_function([name for name, _, _ in record.native_stack_trace()])] += record.size
        function, size = held.most_common(1)[0]
        return function if size >= max(least_bytes, sum(record.size for record in records) / 2) else None


def _passes_through(stack: list[tuple[str, str, int]], lines: Sequence[int]) -> bool:
    return any(Path(file).name == PROGRAM_FILE and line in lines for _, file, line in stack)


def live_types() -> Counter[type]:
    gc.collect()
    return Counter(map(type, gc.get_objects()))


def telling_function(stack: list[str]) -> str | None:
    """Returns the innermost native function that is no allocator or wrapper. None if Python code allocated.

    One of torch's own goes before that of a library which it called, such as MKL or Metal.
    """
    native = itertools.takewhile(lambda name: not INTERPRETER.match(name), map(bare_name, stack))
    telling = [name for name in native if name and not PLUMBING.match(name)]
    own = [name for name in telling if name.startswith(TORCHS_OWN)]
    return next(iter(own or telling), None)


def bare_name(symbol: str) -> str:
    """Strips a C++ function of its template arguments, its parameters and its result type."""
    name, count = symbol.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = re.subn(r"(?<=\w)<[^<>]*>", "", name)
    name = name.partition("(")[0].strip()
    return name if name.startswith("operator") else name.rpartition(" ")[2]


class AllocationWatcher(MemoryWatcher):
    """Its task gives the `line` of the loop that grew, its `rate`, the `op_lines`, and the folder of `memray`."""

    def watch(self, code: CodeType) -> None:
        self._leak = self.plan.task
        sys.path += filter(None, [self._leak["memray"]])  # last, so the program's own packages win
        self._allocations = Allocations(self.journal.folder or Path())
        self._has_begun = False
        super().watch(code)
        if not self._has_begun:
            self._repeat_program(code)

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        run = super()._begin(site, length)
        if site.line == self._leak["line"] and not self._has_begun:
            self._has_begun, self._start = True, 0
            run.after_each = lambda: self._after_an_iteration(run)
        return run

    def _after_an_iteration(self, run: LoopRun) -> None:
        is_late = run.stopped_by or run.count >= self.plan.iterations
        if not self._start and run.count >= min(self.plan.iterations // WARM_UP_SHARE, 50):
            self._start = run.count
            self._allocations.start()
        elif self._start and is_late:
            found = self._allocations.stop(run.count - self._start, self._leak["rate"], self._leak["op_lines"])
            self.journal.note("allocations", **found)
            raise SystemExit  # the rest of the program has nothing to add
