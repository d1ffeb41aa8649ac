import fcntl
import gc
import itertools
import platform
import sys
from pathlib import Path

import pytest

from tests.simulator import make_build

ON_APPLE_SILICON = sys.platform == "darwin" and platform.machine() == "arm64"


def has_cuda():
    if not Path("/dev/nvidiactl").exists():
        return False
    import torch

    return torch.cuda.is_available()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Imports make millions of lasting objects, which the garbage collector would search again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    if item.get_closest_marker("mac") and not ON_APPLE_SILICON:
        pytest.skip("needs Apple Silicon")
    if item.get_closest_marker("cuda") and not has_cuda():
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def private_data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("TRIAGEBOT_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def trusted_sandbox(monkeypatch):
    """Spares a job the sandbox's self-test, which takes three processes on a toy build. `tests/sandbox` covers it."""
    monkeypatch.setattr("repro_runner.build_provider.self_test", lambda *arguments: None)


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
