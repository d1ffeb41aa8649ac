"""The process of one trial. It may start ahead of the trial, and then imports torch while it waits for its order."""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from repro_runner.probe.journal import Journal
from repro_runner.probe.main import import_torch, run_once
from repro_runner.probe.plan import Plan

PACKAGE = Path(__file__).resolve().parents[1]
START_FILE, GIVEN_FILE, ORDER_FILE = "repro.py", "given.py", "order.json"
POLL_SECONDS = 0.01


class QuickExit:
    """Once it has a status, ends the process before Python takes torch apart, which is a tenth of a short trial."""

    status: int | None = None

    def __call__(self) -> None:
        if self.status is None:
            return
        del sys.modules["__main__"]  # the program's own objects may print as they go
        gc.collect()
        with suppress(Exception):  # the program may have closed it
            sys.stdout.flush()
        os._exit(self.status)


def starting_files() -> dict[str, bytes]:
    """Returns the files that make `python FOLDER/repro.py` a trial's process.

    A module with a `__path__` is a package. So the trial and its workers can import ours from where it is installed,
    and nothing else that is installed beside it.
    """
    start = f"from {__name__} import serve_one_trial\n\nraise SystemExit(serve_one_trial(__file__))\n"
    return {"repro_runner.py": f"__path__ = [{str(PACKAGE)!a}]\n".encode(), START_FILE: start.encode()}


def serve_one_trial(start_file: str) -> int:
    """Runs the order in the file's folder. A process that starts ahead is given its variables, as a JSON argument."""
    folder = Path(start_file).absolute().parent
    quick_exit = QuickExit()
    atexit.register(quick_exit)  # the first to be registered runs last
    if sys.argv[1:]:
        os.environ.update(json.loads(sys.argv[1]))
        import_torch()
    while not (folder / ORDER_FILE).exists():
        time.sleep(POLL_SECONDS)
    order = json.loads((folder / ORDER_FILE).read_text("utf-8"))
    module, name = order["probe"]
    probe = getattr(import_module(module), name)
    sys.path[:0] = order["import_path"]
    source = (folder / GIVEN_FILE).read_text("utf-8")
    plan = Plan(**order["plan"])
    status = run_once(source, probe, plan, Journal(folder))
    if getattr(probe, "skips_teardown", False) and not plan.untouched:
        quick_exit.status = status
    return status
