import os
import socket
import sys
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap's mounts")


def was_refused(ended):
    return ended.code == 1 and "Errno" in ended.stderr.splitlines()[-1]


def test_a_canary_file_cannot_be_read(run, tmp_path):
    (canary := tmp_path / "canary").write_text("secret")
    code = f"print(open({str(canary)!r}).read())"
    assert was_refused(run(code))
    assert run(code, read_paths=[canary]).stdout == "secret\n"


def test_the_home_folder_and_the_runners_own_are_hidden(run, tmp_path, monkeypatch):
    for name in ("home", "work"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    assert was_refused(run(f"import os; os.listdir({str(Path.home())!r})"))
    assert was_refused(run(f"import os; os.listdir({str(Path.cwd())!r})"))


def test_a_loopback_listener_cannot_be_reached(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert was_refused(run(f"import socket; socket.create_connection({listener.getsockname()})"))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_nothing_outside_the_folder_can_be_changed(run, tmp_path, folder):
    (result := tmp_path / "result.json").write_text("true")
    assert was_refused(run(f"open({str(result)!r}, 'w').write('forged')", read_paths=[tmp_path]))
    run(f"open('mine', 'w').write('kept'); open('../{folder.name}-beside', 'w')")
    assert (result.read_text(), (folder / "mine").read_text()) == ("true", "kept")
    assert not Path(f"{folder}-beside").exists()


def test_a_link_left_by_one_run_opens_nothing_for_the_next(run, tmp_path):
    (tmp_path / "canary").write_text("secret")
    assert run(f"import os; os.rmdir('tmp'); os.symlink({str(tmp_path)!r}, 'tmp')").code == 0
    assert was_refused(run("open('tmp/canary')"))


def test_the_runner_cannot_be_signalled(run):
    assert was_refused(run(f"import os; os.kill({os.getpid()}, 0)"))


@linux_only
@pytest.mark.parametrize("place", ["/tmp", "/dev/shm"])
def test_private_mounts_count_against_the_disk_limit(run, place):
    code = f"for name in range(12): open(f'{place}/{{name}}', 'wb').write(bytes(2**20))"
    assert run(code, disk_bytes=4 * 2**20).stopped_by == "disk"


@linux_only
def test_a_file_without_a_name_counts_against_the_disk_limit(run):
    code = """
        import tempfile, time
        files = [tempfile.TemporaryFile() for _ in range(12)]
        for file in files: file.write(bytes(2**20))
        time.sleep(30)
    """
    assert run(code, disk_bytes=4 * 2**20).stopped_by == "disk"


@linux_only
@pytest.mark.parametrize("path", ["/file", "/dev/file"])
def test_there_is_no_unbounded_place_to_write(run, path):
    assert "Read-only file system" in run(f"open({path!r}, 'w')").stderr


@linux_only
def test_the_probe_can_read_its_counters(run):
    assert run("assert open('/proc/self/statm').read() and open('/proc/cpuinfo').read()").code == 0


def test_a_program_can_watch_its_own_memory(run):
    assert run("import psutil; assert psutil.Process().memory_info().rss < psutil.virtual_memory().total").code == 0


def test_workers_can_share_memory_and_sockets(run):
    code = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        with context.Manager() as manager, context.Pool(2) as pool:
            print(manager.list(pool.map(abs, [-1, -2])))
    """
    assert run(code).stdout == "[1, 2]\n"
