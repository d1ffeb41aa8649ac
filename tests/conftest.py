import fcntl
import gc
import io
import itertools
import platform
import signal
import subprocess
import sys
import uuid
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path

import pytest

from tests.forking import ToyServers, forking_trials
from tests.simulator import make_build

ON_APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"


def has_cuda():
    if not Path("/dev/nvidiactl").exists():
        return False
    import torch

    return torch.cuda.is_available()


def pytest_addoption(parser):
    parser.addoption("--sandboxed", action="store_true", help="Fork no trial: start each one in the real sandbox.")


def pytest_configure():
    # A shell's background job ignores SIGINT, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make millions of lasting objects, which the garbage collector would search again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("mac") and not ON_APPLE_SILICON:
        pytest.skip("needs Apple Silicon")
    if item.get_closest_marker("cuda") and not has_cuda():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def private_data_dir(request, tmp_path_factory, monkeypatch):
    """Most tests need no folder, and making one takes longer than they do."""
    if "tmp_path" in request.fixturenames:
        folder = request.getfixturevalue("tmp_path")
    else:
        folder = tmp_path_factory.getbasetemp() / uuid.uuid4().hex
    monkeypatch.setenv("TRIAGEBOT_DATA_DIR", str(folder / "data"))


@pytest.fixture(scope="session")
def toy_servers(tmp_path_factory):
    with ExitStack() as held:
        yield ToyServers(held, tmp_path_factory.mktemp("bare"))


@pytest.fixture
def forked_trials(request, monkeypatch, toy_servers):
    """Forks the trials of each job in this process, unless the test is marked `sandboxed`. See `tests/forking`."""
    is_sandboxed = request.config.getoption("sandboxed") or request.node.get_closest_marker("sandboxed")
    with nullcontext() if is_sandboxed or sys.platform != "linux" else forking_trials(monkeypatch, toy_servers):
        yield


@pytest.fixture
def call_main(monkeypatch, capfd):
    """`call_main(main, "--version")` runs a command in this process, which spares it a second or two of imports."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}

    def call(main, *arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["command", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        capfd.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        return subprocess.CompletedProcess(arguments, ending.value.code, *capfd.readouterr())

    yield call
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def triagebot(call_main, forked_trials, tmp_path, monkeypatch):
    """Runs the `triagebot` command in the test's folder."""
    from triagebot.cli.main import main

    monkeypatch.chdir(tmp_path)
    return partial(call_main, main)


@pytest.fixture(scope="session")
def simulator():
    if sys.platform != "linux":
        pytest.skip("the simulated mps device needs Linux")
    with Path(make_build.__file__).open() as lock:  # one worker compiles the device, and the others find it done
        fcntl.flock(lock, fcntl.LOCK_EX)
        make_build.compiled_device(make_build.torch_folder())
    return make_build


@pytest.fixture(scope="session")
def simulated_build(simulator, tmp_path_factory):
    """`simulated_build("2.6.0", "lstm:driver_leak:800000")` is the interpreter of a torch with that fault."""
    folder, numbers = tmp_path_factory.mktemp("builds"), itertools.count()

    def build(version, *faults):
        return simulator.write_venv(folder / str(next(numbers)), version, [*map(simulator.fault, faults)])

    return build


@pytest.fixture(scope="session")
def simulated_wheel(simulator):
    """`simulated_wheel(folder, "2.6.0", fault...)` writes a wheel named torch into the folder."""
    return lambda folder, version, *faults: simulator.write_wheel(folder, version, [*map(simulator.fault, faults)])
