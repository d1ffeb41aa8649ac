"""Starts the application as its interpreter would, carries out the runner's orders, and ends it as Ctrl-C would."""

from __future__ import annotations

import atexit
import builtins
import ctypes
import json
import os
import platform
import runpy
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from repro_runner.probe.application.experiments import Experiments
from repro_runner.probe.application.gauge import Gauge
from repro_runner.probe.application.variables import OwnFiles
from repro_runner.probe.backends import select_backend
from repro_runner.probe.journal import Journal

MAIN_THREAD_SECONDS = 3  # in which it may stop the other threads in its own way
THREAD_SECONDS = 5  # for their `finally` blocks


class Agent:
    """A thread of ours in the application. It reads one order from each line of a pipe, and answers in the journal."""

    def __init__(self, orders: int, journal: Journal, gauge: Gauge, experiments: Experiments) -> None:
        self._orders, self._journal, self._gauge, self._experiments = orders, journal, gauge, experiments
        self.is_ending = False
        self.main_has_ended, self.threads_have_ended = threading.Event(), threading.Event()
        self._busy, self._process = threading.Lock(), os.getpid()

    def start(self) -> None:
        os.set_inheritable(self._orders, False)
        atexit.register(self._finish_the_experiment)
        threading.Thread(target=self._serve, name="triagebot", daemon=True).start()

    def _serve(self) -> None:
        """The end of the pipe is the order to end, so that the application never outlives the runner."""
        with os.fdopen(self._orders, "rb", buffering=0) as orders:
            for line in orders:
                with self._busy:
                    self._carry_out(**json.loads(line))
        self._end_the_application()

    def _carry_out(self, stage: int, experiment: str | None, **settings: Any) -> None:
        self._gauge.begin_stage(stage)
        facts = None
        try:
            facts = getattr(self._experiments, experiment)(**settings) if experiment else {}
        except Exception:  # it costs only this experiment
            traceback.print_exc()
        self._journal.note("answer", stage=stage, facts=facts)

    def _finish_the_experiment(self) -> None:
        self._gauge.is_over = True
        if os.getpid() == self._process:
            with self._busy:
                self._gauge.begin_stage(-1)

    def _end_the_application(self) -> None:
        self.is_ending = True
        self._gauge.begin_stage(-1)
        if not self.main_has_ended.is_set():
            os.killpg(self._process, signal.SIGINT)  # a terminal sends it to the worker processes too
            self.main_has_ended.wait(MAIN_THREAD_SECONDS)
        self._end_other_threads()
        self.threads_have_ended.set()
        self.main_has_ended.wait()
        time.sleep(THREAD_SECONDS)
        os.killpg(self._process, signal.SIGINT)  # Python is still waiting for a thread or a worker that is blocked

    def _end_other_threads(self) -> None:
        """Raises SystemExit in each thread that works with torch, or that Python would wait for."""
        others = [thread for thread in threading.enumerate() if thread is not threading.main_thread()]
        threads = [thread for thread in others if not thread.daemon or thread.ident in self._gauge.working_threads]
        for thread in threads:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        deadline = time.monotonic() + THREAD_SECONDS
        for thread in threads:
            with suppress(RuntimeError):  # it has not begun yet
                thread.join(max(deadline - time.monotonic(), 0))


def note_errors_of_threads(journal: Journal) -> None:
    report = threading.excepthook

    def note_and_report(raised: Any) -> None:
        if raised.exc_type is not SystemExit:
            journal.note("failed", error=f"{raised.exc_type.__name__}: {raised.exc_value}")
        report(raised)

    threading.excepthook = note_and_report


def first_import_folder(form: str, target: str) -> Path:
    if form != "script":
        return Path.cwd()
    path = Path(target).resolve()
    return path if path.is_dir() else path.parent


def run_as_main(form: str, target: str, arguments: list[str]) -> None:
    """Does what `python target`, `python -m target` or `python -c target` does."""
    given = {name: value for name, value in vars(sys.modules["__main__"]).items() if name == "__annotations__"}
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(given, __builtins__=builtins)
    sys.argv = [target if form == "script" else form, *arguments]
    # This is the interpreter's own function. The public one takes `__main__` back when it returns.
    run_module = runpy._run_module_as_main  # type: ignore[attr-defined]
    if form == "-m":
        run_module(target)
    elif form == "-c":
        exec(compile(target, "<string>", "exec", dont_inherit=True), vars(main))
    elif Path(target).is_dir():
        run_module("__main__", alter_argv=False)
    else:
        main.__file__ = str(Path(target).absolute())
        vars(main)["__cached__"] = None
        exec(compile(Path(target).read_bytes(), main.__file__, "exec", dont_inherit=True), vars(main))


def run_application(folder: Path, settings: dict[str, Any]) -> None:
    """`settings` give the `device`, the pipe of `orders`, and the command's `form`, `target` and `arguments`."""
    form, target = settings["form"], settings["target"]
    journal, backend, home = Journal(folder), select_backend(settings["device"]), first_import_folder(form, target)
    sys.path.remove(str(folder))
    if str(folder) in sys.path:  # Python put our script's folder there, as it does without -I or -P
        sys.path[sys.path.index(str(folder))] = str(home)
    has_torch = "torch" in sys.modules or find_spec("torch") is not None
    journal.note("python", version=platform.python_version(), has_torch=has_torch)
    if not has_torch:
        return
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job is started deaf to it
    gauge = Gauge(backend, journal)
    experiments = Experiments(gauge, backend, OwnFiles([home, Path.cwd()]), folder)
    agent, process = Agent(settings["orders"], journal, gauge, experiments), os.getpid()
    agent.start()
    note_errors_of_threads(journal)
    gauge.attach()
    try:
        run_as_main(form, target, settings["arguments"])
    except KeyboardInterrupt:
        if not agent.is_ending:
            raise
    except Exception as error:
        journal.note("failed", error=f"{type(error).__name__}: {error}")
        raise
    finally:
        agent.main_has_ended.set()
        if agent.is_ending and os.getpid() == process:
            agent.threads_have_ended.wait()
