"""One run of the program: set the environment, prove what is running, run the program, record its end."""

from __future__ import annotations

import ast
import ctypes
import faulthandler
import gc
import itertools
import os
import platform
import sys
import tempfile
import traceback
from pathlib import Path

from repro_runner.probe.backends import running_backend, select_backend
from repro_runner.probe.device import ToDevice, gpus_to_leave
from repro_runner.probe.failures import describe_error, describe_exit, keep_fallback_warnings, os_exit_put_off
from repro_runner.probe.journal import PROGRAM_FILE, Journal
from repro_runner.probe.plan import CANNOT_TELL, Plan, physical_ram
from repro_runner.probe.watcher import Probe, Watcher

PROBE_VARIABLES = {"MPLBACKEND": "agg"}


def constant_setting(statement: ast.stmt) -> dict[str, str]:
    """The variable in `os.environ["A"] = "b"` or `os.environ.setdefault("A", "b")`."""
    nodes = list(ast.walk(statement)) if isinstance(statement, (ast.Assign, ast.Expr)) else []
    words = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes} - {None, "os"}
    texts = sorted((n.lineno, n.col_offset, str(n.value)) for n in nodes if isinstance(n, ast.Constant))
    if len(texts) == 2 and words in ({"environ"}, {"environ", "setdefault"}):
        return {texts[0][2]: texts[1][2]}
    return {}


def imports_torch(statement: ast.stmt) -> bool:
    return isinstance(statement, (ast.Import, ast.ImportFrom)) and "'torch" in ast.dump(statement)


def variables_before_torch(source: str) -> dict[str, str]:
    variables: dict[str, str] = {}
    for statement in itertools.takewhile(lambda statement: not imports_torch(statement), ast.parse(source).body):
        variables.update(constant_setting(statement))
    return variables


def import_torch() -> None:
    gc.disable()  # collecting while torch makes its many lasting objects takes a fifth of the import's time
    __import__("torch")
    gc.freeze()
    gc.enable()


def import_torch_as_the_program_would(source: str) -> None:
    """torch reads some variables on import and others on first use, and the probe does both before the program."""
    os.environ.update(variables_before_torch(source))
    import_torch()
    for statement in ast.parse(source).body:
        os.environ.update(constant_setting(statement))


def sysctl_value(name: str) -> str | None:
    """Reads one of macOS's text values. The `sysctl` program would print a refusal among the trial's last words."""
    if platform.system() != "Darwin":
        return None
    value = ctypes.create_string_buffer(256)
    size = ctypes.c_size_t(len(value))
    failed = ctypes.CDLL(None).sysctlbyname(name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0))
    return None if failed else value.value.decode()


def chip_name() -> str:
    return sysctl_value("machdep.cpu.brand_string") or platform.machine()


def macos_version() -> str | None:
    """`platform.mac_ver()` says 10.16 or 16.0 in a Python that was built with an older SDK."""
    return sysctl_value("kern.osproductversion") or platform.mac_ver()[0] or None


def note_what_runs(journal: Journal) -> None:
    import torch

    journal.note(
        "torch",
        version=str(torch.__version__),
        commit=getattr(torch.version, "git_version", None),
        gpu=running_backend().is_gpu and running_backend().is_available(),
        chip=chip_name(),
        macos=platform.mac_ver()[0] or None,
        ram_bytes=physical_ram(),
    )


def run_to_the_end(watcher: Watcher, source: str, path: Path) -> int:
    journal = watcher.journal
    try:
        watcher.watch(watcher.compile(source, path))
    except SystemExit as error:
        status = int(error.code) if isinstance(error.code, int) else 1
        journal.note("exit", status=status, **describe_exit(error))
        return status
    except Exception as error:
        traceback.print_exc()
        journal.note("exception", **describe_error(error))
        return 1
    finally:
        sys.setprofile(None)
    journal.note("finished")
    return 0


def run_once(source: str, probe: Probe, plan: Plan, journal: Journal) -> int:
    """Runs the program in this process, and returns its exit status."""
    sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]
    backend = select_backend(plan.device)
    os.environ.update({**PROBE_VARIABLES, **backend.environment, **plan.environment})
    import_torch_as_the_program_would(source)
    faulthandler.enable(journal.stack_file)  # after the import, to get in before handlers that libraries bring
    note_what_runs(journal)
    if not backend.is_available():
        print(f"This torch sees no {backend.title} device. Pass --device cpu to run on the CPU.", file=sys.stderr)
        return CANNOT_TELL
    arguments = list(map(ToDevice(backend).moved_text, plan.arguments))
    left_behind = [gpu.counter("driver") for gpu in gpus_to_leave(backend) if gpu.is_available()]
    keep_fallback_warnings()
    with os_exit_put_off(), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, PROGRAM_FILE)  # tracebacks, torch.jit and worker processes all read the file
        path.write_text(source, "utf-8")
        sys.argv = [str(path), *arguments]
        idle = sum(read() for read in left_behind)
        status = run_to_the_end(probe(plan, journal), source, path)
        if not backend.is_gpu and sum(read() for read in left_behind) > idle:
            journal.note("gpu_used")
    return status
