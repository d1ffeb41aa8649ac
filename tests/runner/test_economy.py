"""A verdict runs only the trials that its evidence needs, each in a fresh process."""

import _thread
import threading
import time
from pathlib import Path

import psutil
import pytest

from repro_runner import launcher, processes
from repro_runner.probe.standby import PACKAGE
from repro_runner.sandbox import Sandbox

pytestmark = pytest.mark.sandboxed

LOOP = "while True:\n    torch.op()\n"


@pytest.fixture
def started_ahead(monkeypatch):
    started = []

    class Recorded(processes.StandbyProcess):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            started.append(self)

    monkeypatch.setattr(launcher, "StandbyProcess", Recorded)
    return started


def test_processes_start_ahead_with_the_programs_variables_and_none_is_left(investigate, started_ahead):
    fault = "if size == 1 and calls == 1 and SEEN == 'early': raise RuntimeError('it fails')"
    code = "torch.SEEN = __import__('os').environ['MODE']\ntorch.op()\n"
    children = set(psutil.Process().children())
    run = investigate("exception", code, stable=fault, nightly="pass", environment={"MODE": "early"})
    assert (run.verdict, run.stable.shown, run.nightly.trials) == ("fixed_in_nightly", 4, 5)
    assert len(started_ahead) >= 7
    assert not any(Path(process.folder).exists() for process in started_ahead)
    assert set(psutil.Process().children()) <= children


def test_nothing_starts_beside_a_trial_that_measures_time(investigate, started_ahead):
    stalls = "time.sleep(60)"
    run = investigate("hang", "torch.op()\n", stable=stalls, nightly=stalls, limits={"stall_seconds": 0.3})
    assert (run.verdict, started_ahead) == ("reproducible", [])


@pytest.mark.parametrize(("rate", "trials"), [(400_000, 1), (600_000, 2)])
def test_two_builds_that_leak_alike_confirm_each_other(investigate, rate, trials):
    run = investigate("leak", LOOP, stable="memory.driver += 400_000", nightly=f"memory.driver += {rate}")
    assert [(build.outcome, build.trials) for build in (run.stable, run.nightly)] == [("shows", trials)] * 2
    assert run.nightly.memory.pattern == "retained"


REAL, WARM_UP = "memory.driver += 100_000", "if calls < 1200: memory.driver += 100_000"


@pytest.mark.parametrize("faults", [(WARM_UP, REAL, REAL), (REAL, WARM_UP, REAL), (REAL, REAL, WARM_UP)])
def test_a_long_warm_up_does_not_pass_for_the_leak_of_another_build(investigate, faults):
    builds = dict(zip(["reported", "stable", "nightly"], faults, strict=True))
    run = investigate("leak", LOOP, op_seconds=0.001, **builds)
    assert [row.outcome == "shows" for row in run.result.builds] == [fault == REAL for fault in faults]


def test_a_cache_that_may_be_bounded_on_one_build_is_confirmed_on_each(investigate):
    code = "for step in range(10**9):\n    torch.op(step)\n"
    fills = "memory.driver += 100_000"
    run = investigate("leak", code, stable=fills, nightly=f"if calls < 2500: {fills}", op_seconds=0.001)
    assert (run.stable.outcome, run.stable.trials) == ("shows", 2)
    assert run.nightly.outcome != "shows"


def test_a_clear_build_repeats_only_the_kind_of_run_that_showed_the_bug(investigate):
    run = investigate("wrong_result", "assert torch.op() == 4\n", stable="return 5", nightly="return 4")
    on_nightly = [name for name in run.logs if "nightly" in name]
    assert (run.verdict, run.nightly.trials, len(on_nightly)) == ("fixed_in_nightly", 5, 6)


def test_a_trial_imports_the_probe_from_where_it_is_installed_and_cannot_change_it(investigate, tmp_path):
    code = """
    import importlib.util, multiprocessing, os
    def work():
        from repro_runner.probe import main
        print(main.__file__, os.access(main.__file__, os.W_OK), importlib.util.find_spec("pydantic"))
    if __name__ == "__main__":
        worker = multiprocessing.get_context("spawn").Process(target=work)
        worker.start()
        worker.join()
        torch.op()
    """
    run = investigate("exception", code, stable="raise RuntimeError('it fails')")
    assert (run.stable.output, run.stable.failure.lines) == (f"{PACKAGE}/probe/main.py False None\n", [11])
    assert f'File "{PACKAGE}/probe/watcher.py"' in (tmp_path / "logs" / run.logs[0]).read_text()


@pytest.mark.sandboxed
def test_ctrl_c_just_as_a_process_has_started_ahead_leaves_none(investigate, monkeypatch):
    class Interrupted(processes.StandbyProcess):
        def start(self, variables):
            super().start(variables)
            raise KeyboardInterrupt

    monkeypatch.setattr(launcher, "StandbyProcess", Interrupted)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        investigate("exception", "torch.op()\n", stable="pass")
    assert set(threading.enumerate()) <= threads


def test_ctrl_c_while_the_thread_of_a_standby_process_starts_leaves_it_nothing_to_run(investigate, monkeypatch):
    start, workers = threading.Thread.start, []

    def start_and_interrupt(thread):
        start(thread)
        workers.append(thread)
        raise KeyboardInterrupt

    commands = []
    monkeypatch.setattr(Sandbox, "run", lambda sandbox, command: commands.append(command))
    monkeypatch.setattr(threading.Thread, "start", start_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        investigate("exception", "torch.op()\n", stable="pass")
    workers[0].join()
    assert commands == []


def test_ctrl_c_that_comes_just_before_the_wait_for_a_trial_still_ends_it(investigate, started_ahead):
    def interrupt_without_waking():
        while not any((process.folder / "started").exists() for process in started_ahead):
            time.sleep(0.05)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_without_waking, daemon=True).start()
    fault = "open('started', 'w'); time.sleep(20); print('it ran to its end')"
    with pytest.raises(KeyboardInterrupt):
        investigate("exception", "torch.op()\n", stable=fault, limits={"seconds": 30})
    assert started_ahead[0]._exit.result().stdout == ""


def test_a_checked_trial_still_prints_what_the_program_prints_as_it_ends(investigate):
    code = "class Meter:\n    def __del__(self):\n        print('best: inf')\nmeter = Meter()\nassert torch.op() == 4\n"
    assert investigate("wrong_result", code, nightly="return 4", limits={"trials": 1}).nightly.outcome != "shows"
