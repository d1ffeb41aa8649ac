"""Measures memory against the work done, which is the number of torch calls on the device's tensors.

A clock would not do, since an application that loads data, waits for a request or shares the machine does no work.
"""

from __future__ import annotations

import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from types import FrameType
from typing import Any, Callable, ContextManager

from repro_runner.probe.backends import REPORTED_BACKEND, Backend, torch_function
from repro_runner.probe.counters import counters_reader
from repro_runner.probe.interception import intercepting_functions
from repro_runner.probe.journal import Journal

LEAST_STRIDE = 8  # calls between two samples
THINNING = 1000  # the stride is this fraction of the stage so far, so that hours of work make a small file
POLL_SECONDS = 0.005
LONGEST_CALL_SECONDS = 30


class Gauge:
    """A stage is a stretch of work that is sampled as one curve. Between two stages, the application is paused."""

    def __init__(self, backend: Backend, journal: Journal) -> None:
        self._backend, self._journal = backend, journal
        self.calls = 0
        self.working_threads: set[int] = set()
        self.around_each_call: Callable[[], ContextManager[None]] | None = None
        self.before_each_sample: Callable[[], None] | None = None
        self.is_over = False
        self._stage = self._stage_began = self._next_sample = 0
        self._lowest_allocated = sys.maxsize
        self._has_met_torch = self._is_paused = False
        self._lock, self._unpaused = threading.Lock(), threading.Event()
        self._unpaused.set()

    def attach(self) -> None:
        """Follows this thread and each later one, from when the application has imported torch in its own way."""
        os.register_at_fork(after_in_child=self._leave_a_worker_alone)
        threading.setprofile(self._wait_for_torch)
        sys.setprofile(self._wait_for_torch)

    def begin_stage(self, number: int) -> None:
        self._stage, self._stage_began, self._lowest_allocated = number, self.calls, sys.maxsize
        self._next_sample, self.around_each_call, self.before_each_sample = 0, None, None
        self.resume()

    def pause(self) -> None:
        """Holds each working thread at its next torch call, and waits for the calls that are under way.

        A backward pass runs without the GIL, and crashes if its graph is looked at meanwhile.
        """
        self._unpaused.clear()
        self._is_paused = True
        deadline = time.monotonic() + LONGEST_CALL_SECONDS
        while any(map(self._is_in_a_call, list(self.working_threads))):
            if time.monotonic() > deadline:
                raise TimeoutError("a torch call did not return, so the application could not be paused")
            time.sleep(POLL_SECONDS)

    def resume(self) -> None:
        self._is_paused = False
        self._unpaused.set()

    def _is_in_a_call(self, thread: int) -> bool:
        innermost = sys._current_frames().get(thread)
        codes = [frame.f_code for frame, _ in traceback.walk_stack(innermost)] if innermost else []
        return Gauge._run_call.__code__ in codes and Gauge._hold.__code__ not in codes

    def _hold(self) -> None:
        self._unpaused.wait()

    def let_it_work(self, calls: float, seconds: float) -> None:
        """Resumes the application, and pauses it again after so many calls or seconds."""
        enough, deadline = self.calls + calls, time.monotonic() + seconds
        self.resume()
        while self.calls < enough and time.monotonic() < deadline and not self.is_over:
            time.sleep(POLL_SECONDS)
        self.pause()

    def _leave_a_worker_alone(self) -> None:
        self.around_each_call, self._next_sample, self._has_met_torch = None, sys.maxsize, True
        self._tensor_type: Any = ()
        self._is_paused = False
        threading.setprofile(None)  # type: ignore[arg-type, unused-ignore]
        sys.setprofile(None)

    def _wait_for_torch(self, frame: FrameType, event: str, argument: object) -> None:
        """A torch mode belongs to one thread, so each thread has to enter it by itself."""
        torch = sys.modules.get("torch")
        if torch is None or getattr(torch.__spec__, "_initializing", False):
            return
        sys.setprofile(None)
        with self._lock:
            if not self._has_met_torch:
                self._has_met_torch = True
                self._meet(torch)
        try:
            intercepting_functions(self._run_call).__enter__()
        except (ImportError, AttributeError, TypeError):
            self._journal.note("torch_is_too_old")

    def _meet(self, torch: Any) -> None:
        self._tensor_type, self._is_on_device = torch.Tensor, f"is_{self._backend.name}"
        self._read, self._read_allocated = counters_reader(self._backend.name), self._backend.counter("allocated")
        self._is_compiling = torch_function("compiler.is_dynamo_compiling", "_utils.is_compiling") or bool
        # Asking after CUDA would start its driver before the application has chosen a card.
        lacks_device = self._backend is REPORTED_BACKEND and not self._backend.is_available()
        commit = getattr(torch.version, "git_version", None)
        self._journal.note("torch", version=str(torch.__version__), commit=commit, lacks_device=lacks_device)

    def _run_call(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if self._is_compiling():
            return function(*args, **kwargs)
        is_work = args and isinstance(args[0], self._tensor_type) and getattr(args[0], self._is_on_device, False)
        while self._is_paused and (is_work or threading.get_ident() in self.working_threads):
            self._hold()
        if is_work:
            self.calls += 1
            # The lowest reading of a step leaves out its temporaries, wherever the step begins.
            self._lowest_allocated = min(self._lowest_allocated, self._read_allocated())
            if self.calls >= self._next_sample:
                self._sample()
        around = self.around_each_call
        if around is None:
            return function(*args, **kwargs)
        with around():
            return function(*args, **kwargs)

    def _sample(self) -> None:
        self.working_threads.add(threading.get_ident())
        self._next_sample = self.calls + max(LEAST_STRIDE, (self.calls - self._stage_began) // THINNING)
        relieve = self.before_each_sample
        if relieve:
            relieve()
        allocated, driver, process = self._read()
        lowest, self._lowest_allocated = min(self._lowest_allocated, allocated), sys.maxsize
        with suppress(OSError):  # a full disk of ours is no reason for the application to fail
            self._journal.sample(self._stage, self.calls, (lowest, driver, process))
