"""Runs on a build's Python. It imports torch, and then answers each request as `sandbox/keeper.py` would, by a fork."""

import atexit
import ctypes
import json
import marshal
import os
import runpy
import socket
import sys
import sysconfig
import tempfile
import threading
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36
PACKAGES = sysconfig.get_path("purelib")


def start_coverage(packages, settings):
    os.environ["COVERAGE_PROCESS_CONFIG"] = settings
    sys.path.append(packages)
    import coverage

    coverage.process_startup()
    sys.path.pop()  # or a toy build would gain all our packages


def import_ahead(folder):
    """Imports what the trial in this folder would. Later trials then find it done."""
    from repro_runner.probe import main, standby

    with suppress(Exception):  # the trial then meets the error by itself
        if find_spec("torch"):
            main.import_torch()
        import_module(json.loads(Path(folder, standby.ORDER_FILE).read_text("utf-8"))["probe"][0])


def serve(requests):
    """Returns the arguments of a trial in each forked process. In the server it never returns."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that the watchdog finds a trial's orphans
    while True:
        folder, descriptors, _, _ = socket.recv_fds(requests, 4096, 3)
        if not folder:
            raise SystemExit
        folder, (channel, stdout, stderr) = os.fsdecode(folder), descriptors
        import_ahead(folder)
        with suppress(ChildProcessError):  # the orphans of earlier trials
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        with os.fdopen(channel, "rb", closefd=False) as stream:
            argv, environment, _, _ = marshal.load(stream)
        trial = os.fork()
        if trial == 0:
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            for descriptor in (*descriptors, requests.detach()):
                os.close(descriptor)
            enter(folder, environment)
            become(argv[0])
            return argv[2:]
        os.write(channel, b"started\n")
        status = os.waitstatus_to_exitcode(os.waitpid(trial, 0)[1])
        with suppress(OSError):  # the watchdog has ended the trial, and gone
            os.write(channel, b"%d\n" % status)
        for descriptor in descriptors:
            os.close(descriptor)


def enter(folder, environment):
    os.setsid()
    os.chdir(folder)
    os.environ.update(environment)
    sys.path[0], tempfile.tempdir = folder, None


def become(python):
    """Takes on a toy build's packages, in a server that has no torch of its own."""
    if python != sys.executable:
        prefix = str(Path(python).parents[1])
        sys.path[sys.path.index(PACKAGES)] = PACKAGES.replace(sys.prefix, prefix)
        sys.executable, sys.prefix, sys.exec_prefix = python, prefix, prefix


def leave(status):
    """Ends as Python does, but frees no object, since that would copy every page of the server's memory."""
    threading._shutdown()
    atexit._run_exitfuncs()
    os._exit(status)


if __name__ == "__main__":
    if sys.argv[2:]:
        start_coverage(*sys.argv[2:])
    sys.argv = serve(socket.socket(fileno=int(sys.argv[1])))
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        leave(ending.code)
