import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from repro_runner.errors import BuildUnavailable
from tests.builds.asking import imported, provided, request

INSTALL = """
import signal, sys
from pathlib import Path
from repro_runner.builds import BuildStore
from repro_runner.records.requests import BuildRequest
from repro_runner.errors import BuildUnavailable

signal.signal(signal.SIGINT, signal.default_int_handler)
folder = Path(sys.argv[1])
try:
    with BuildStore(folder).provide(BuildRequest(name="stable", version="2.6.0")):
        pass
except BuildUnavailable as error:
    print(error, [*folder.glob("builds/*")])
"""


@pytest.fixture
def environments(tmp_path):
    return lambda: sorted(path.name.partition("-")[0] for path in (tmp_path / "data" / "builds").glob("*"))


def test_concurrent_requests_share_one_installation(new_store, indexes, environments):
    indexes.nightly.add("torch", "2.7.0.dev20250101")
    with ThreadPoolExecutor(4) as pool:
        builds = list(pool.map(lambda _: provided(new_store(), "nightly"), range(4)))
    assert {imported(build, "torch") for build in builds} == {"2.7.0.dev20250101"}
    assert environments() == ["2.7.0.dev20250101"]
    assert sum(path.startswith("/files/") for path in indexes.nightly.requests) == 1


def test_the_least_recently_used_build_is_evicted(new_store, indexes, environments, monkeypatch):
    indexes.cpu.add("torch", "2.4.0", "2.5.0", "2.6.0", source="#" * 1_000_000)
    monkeypatch.setenv("TRIAGEBOT_BUILDS_GB", "0.0025")
    for version in ("2.4.0", "2.5.0", "2.4.0", "2.6.0"):
        build = provided(new_store(), version)
    assert environments() == ["2.4.0", "2.6.0"]
    assert imported(build, "torch") == "2.6.0"


def test_a_build_in_use_is_never_evicted(new_store, indexes, environments, monkeypatch):
    indexes.cpu.add("torch", "2.4.0", "2.5.0", "2.6.0")
    monkeypatch.setenv("TRIAGEBOT_BUILDS_GB", "0")
    with new_store().provide(request("2.4.0")) as held:
        provided(new_store(), "2.5.0")
        provided(new_store(), "2.6.0")
        assert (environments(), imported(held, "torch")) == (["2.4.0", "2.6.0"], "2.4.0")


def test_a_failed_installation_leaves_nothing_and_can_be_retried(store, indexes, environments):
    indexes.cpu.add("torch", "2.6.0", requires=["sympy"])
    with pytest.raises(BuildUnavailable, match=r"\A[^\n]*sympy[^\n]*\Z"):
        provided(store, "2.6.0")
    assert environments() == []
    indexes.default.add("sympy", "1.0")
    assert imported(provided(store, "2.6.0"), "sympy") == "1.0"


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
@pytest.mark.long
def test_an_interrupted_installation_never_passes_for_a_build(store, indexes, environments, tmp_path, ending):
    indexes.cpu.add("torch", "2.6.0")
    reached, proceed = threading.Event(), threading.Event()
    indexes.default.before_download = lambda name: (reached.set(), proceed.wait(60))
    with subprocess.Popen([sys.executable, "-c", INSTALL, tmp_path / "data"], stderr=subprocess.DEVNULL) as runner:
        assert reached.wait(60)
        (uv,) = psutil.Process(runner.pid).children()
        runner.send_signal(ending)
    if ending == signal.SIGINT:
        assert (environments(), uv.is_running()) == ([], False)
    else:
        uv.kill()
    proceed.set()
    assert store.cached() == []
    assert imported(provided(store, "2.6.0"), "numpy") == "2.1.0"
    assert environments() == ["2.6.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="the small disk is a bubblewrap tmpfs")
@pytest.mark.long
def test_a_full_disk_gets_one_line_and_leaves_no_build(indexes, tmp_path):
    indexes.cpu.add("torch", "2.6.0", source="#" * 2_000_000)
    (small := tmp_path / "small").mkdir()
    on_a_small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "1000000", "--tmpfs", small]
    said = subprocess.check_output([*on_a_small_disk, sys.executable, "-c", INSTALL, small], text=True)
    assert said == "the disk is too full to install torch 2.6.0 []\n"


@pytest.mark.parametrize("lost", ["bin", "lib/*/site-packages/torch", "lib/*/site-packages/numpy"])
def test_a_build_that_lost_a_folder_is_made_again(store, indexes, lost):
    indexes.cpu.add("torch", "2.6.0")
    shutil.rmtree(next(provided(store, "2.6.0").python.parents[1].glob(lost)))
    build = provided(store, "2.6.0")
    assert (imported(build, "torch"), imported(build, "numpy")) == ("2.6.0", "2.1.0")


def test_a_data_folder_that_is_a_file_gets_one_line(store, tmp_path):
    (tmp_path / "data").touch()
    with pytest.raises(BuildUnavailable, match="cannot prepare"):
        provided(store, "2.6.0")
