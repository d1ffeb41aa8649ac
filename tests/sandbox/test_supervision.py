"""What holds with and without confinement."""

import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from repro_runner.sandbox import Command, choose_sandbox

MIB = 2**20
DAEMONISE = """
import os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        open("daemon", "w").close()
        time.sleep(60)
    os._exit(0)
while not os.path.exists("daemon"):
    time.sleep(0.01)
"""
RUNNER = """
import signal, sys
from pathlib import Path
from repro_runner.builds import inspect_interpreter
from repro_runner.sandbox import Command, choose_sandbox

signal.signal(signal.SIGINT, signal.default_int_handler)
name, folder, code = sys.argv[1:]
paths = inspect_interpreter(Path(sys.executable)).read_paths
command = Command([sys.executable, "-c", code], Path(folder), paths, {}, 60, 2**30, disk_bytes=2**22)
print(choose_sandbox(name != "none").run(command).stopped_by)
"""


@pytest.fixture(params=[True, False], ids=["confined", "unconfined"])
def sandbox(request):
    return choose_sandbox(request.param)


def working_in(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.cwd() == str(folder) else []
    return found


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("pass", (0, None)),
        ("raise SystemExit(134)", (134, None)),
        ("import os; os.abort()", (None, "SIGABRT")),
        ("import ctypes; ctypes.string_at(0)", (None, "SIGSEGV")),
        ("import os; os.killpg(0, 9)", (None, "SIGKILL")),
    ],
)
def test_an_exit_code_and_a_signal_are_told_apart(run, folder, code, ending):
    ended = run(code)
    assert (ended.code, ended.signal, ended.stopped_by) == (*ending, None)
    assert [path.name for path in folder.iterdir()] == ["tmp"]


def test_a_program_that_cannot_start_says_so(sandbox, folder):
    ended = sandbox.run(Command(["/no/such/python"], folder, [], {}, 60, 2**30))
    assert ended.code
    assert "/no/such/python" in ended.stderr


def test_the_environment_holds_nothing_of_the_runners(run, folder, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    code = """
        import os, resource, sys
        print(*map(os.environ.get, ["GITHUB_TOKEN", "ASKED", "HOME", "TMPDIR"]), os.getcwd(), repr(sys.stdin.read()))
        print(resource.getrlimit(resource.RLIMIT_CORE))
    """
    ended = run(code, environment={"ASKED": "1", "HOME": "/elsewhere"})
    assert ended.stdout == f"None 1 {folder} {folder}/tmp {folder} ''\n(0, 0)\n"


def test_much_output_keeps_its_head_and_tail_and_stops_nothing(run):
    ended = run("import os\nfor i in range(100_000): print(i, flush=True)\nos.write(2, b'\\xff')", output_bytes=1000)
    assert (ended.code, ended.stderr) == (0, "\ufffd")
    assert ended.stdout.startswith("0\n1\n") and ended.stdout.endswith("99999\n")
    assert "[587890 bytes left out]" in ended.stdout and len(ended.stdout) < 1100


def test_time_runs_out_even_for_a_program_that_closed_its_output(run):
    ended = run("import os, time; os.close(1); os.close(2); time.sleep(30)", seconds=0.3)
    assert (ended.stopped_by, ended.code, ended.signal) == ("time", None, "SIGKILL")


def test_the_memory_of_all_processes_counts_together(run):
    code = "import os, time; os.fork(); os.fork(); held = b'x' * 60 * 2**20; time.sleep(30)"
    assert run(code, memory_bytes=150 * MIB).stopped_by == "memory"


def test_pages_that_workers_share_count_once(run):
    code = "import os, time; held = b'x' * 60 * 2**20; os.fork(); os.fork(); time.sleep(0.3)"
    assert run(code, memory_bytes=150 * MIB).stopped_by is None


def test_too_many_processes_are_stopped(run, folder):
    code = "import os, time\nfor _ in range(4): os.fork()\ntime.sleep(30)"
    assert run(code, processes=8).stopped_by == "processes"
    assert working_in(folder) == []


@pytest.mark.parametrize(
    "code",
    [
        "open('one', 'wb').write(bytes(12 * 2**20))",
        "import time\nfor name in range(12): open(f'tmp/{name}', 'wb').write(bytes(2**20))\ntime.sleep(30)",
        "for name in range(2000): open(str(name), 'w').close()",
    ],
    ids=["one file", "many files", "empty files"],
)
def test_too_much_on_disk_is_stopped(run, code):
    assert run(code, disk_bytes=4 * MIB).stopped_by == "disk"


@pytest.mark.skipif(sys.platform != "linux", reason="the small disk is a bubblewrap tmpfs")
def test_filling_the_disk_from_outside_the_folder_is_stopped(tmp_path):
    code = "for name in range(12): open(f'../{name}', 'wb').write(bytes(2**20))"
    small_disk = ["--size", str(32 * MIB), "--tmpfs", tmp_path, "--dir", tmp_path / "trial"]
    runner = [sys.executable, "-c", RUNNER, "none", tmp_path / "trial", code]
    assert subprocess.check_output(["bwrap", "--dev-bind", "/", "/", *small_disk, *runner]) == b"disk\n"


def test_a_daemon_neither_survives_nor_delays_the_end(run, folder):
    ended = run(DAEMONISE, seconds=30)
    assert (ended.code, ended.stopped_by, working_in(folder)) == (0, None, [])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_nothing_survives_the_runner(sandbox, folder, ending):
    argv = [sys.executable, "-c", RUNNER, sandbox.name, folder, DAEMONISE + "time.sleep(60)"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as runner:
        assert eventually((folder / "daemon").exists)
        assert len(working_in(folder)) >= 2
        runner.send_signal(ending)
    assert eventually(lambda: not working_in(folder))
