import json
from types import SimpleNamespace

import pytest

from repro_runner import progress, saved_trials
from repro_runner.probe.journal import SAMPLE
from repro_runner.probe.plan import Plan
from repro_runner.progress import so_far
from repro_runner.records.repro import Limits
from tests import toy_torch
from triagebot.api import RunOptions, run_report
from triagebot.cli.searching import run_search
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec

PLAN = Plan(iterations=1000, seconds=60)
GOES_ON = Plan(seconds=60, to_end=True, task={"early_end": {"iterations": 300, "rate": 20}})


def samples(count, rate):
    return b"".join(SAMPLE.pack(0, step, 0, rate * step, 2**27) for step in range(count + 1))


@pytest.mark.parametrize(
    ("plan", "taken", "line"),
    [
        (PLAN, samples(250, 2048), "250 steps, driver +2.0 KiB per step so far, about 30 s left"),
        (Plan(seconds=60, to_end=True), samples(250, 0) + b"half", "250 steps, level so far, about 50 s left"),
        (PLAN, samples(1000, 2048), "still running after 25 s, at most 275 s left"),
        (Plan(seconds=8), samples(250, 0), "250 steps, level so far, at most 275 s left"),
        (Plan(), b"", "still running after 25 s, at most 275 s left"),
        (GOES_ON, samples(250, 2048), "250 steps, driver +2.0 KiB per step so far, about 2 s left"),
    ],
    ids=["growing", "level", "after the loop", "past its time", "no loop", "about to end early"],
)
def test_progress_gives_the_rate_so_far_and_the_time_left(plan, taken, line):
    assert so_far(plan, taken, elapsed=25, in_loop=10, seconds=300, unit="step") == line


@pytest.mark.parametrize(
    ("epochs", "batches", "rate"), [(900, 4, "390.6 KiB per epoch"), (3, 400, "97.7 KiB per step")]
)
def test_progress_says_whether_it_counts_steps_or_epochs(tmp_path, monkeypatch, epochs, batches, rate):
    monkeypatch.setattr(progress, "LOOK_SECONDS", 0.05)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    code = f"import torch\nfor epoch in range({epochs}):\n    for batch in range({batches}):\n        torch.op()\n"
    # The toy's clock is made up, so only a real wait leaves time for a line of progress.
    fault = "memory.driver += 100_000; __import__('select').select([], [], [], 0.001)"
    python = toy_torch.write_build(tmp_path / "stable", "2.6.0", fault, op_seconds=0.005)
    lines = []
    options = RunOptions(builds=[f"stable={python}"], limits=Limits(seconds=3), progress=lines.append)
    run_report(ReproSpec(symptom="leak", runnable=True, code=code), options)
    assert any(rate in line for line in lines), lines


SPEC = ReproSpec(symptom="leak", runnable=True, code="import torch\nfor _ in range(2000):\n    torch.op()\n")


def test_a_search_takes_the_trials_of_an_earlier_run(tmp_path):
    python = toy_torch.write_build(tmp_path / "stable", "2.6.0", "memory.driver += 400_000")
    given, lines = {"builds": [f"stable={python}"], "limits": Limits(seconds=6)}, []
    earlier = run_report(SPEC, RunOptions(out=tmp_path / "run", **given))
    found = run_search("isolate", SPEC, RunOptions(progress=lines.append, **given), start=tmp_path / "run")
    trials = [line for line in lines if "screening" in line or "confirming" in line]
    assert [line.endswith("(from the earlier run)") for line in trials] == [True, True]
    assert json.dumps(found.summary()["builds"]["stable"]["memory"]) == json.dumps(
        earlier.summary()["builds"]["stable"]["memory"]
    )


def test_the_trials_of_another_probe_are_not_taken(monkeypatch):
    def name():
        return saved_trials.SavedTrials().name_of(SimpleNamespace(python="python", version="2.6", variables=()), {}, {})

    before = name()
    assert name() == before
    monkeypatch.setattr(saved_trials, "_probe_digest", lambda: "an older one")
    assert name() != before


def test_a_folder_with_no_trials_is_refused(tmp_path):
    with pytest.raises(BadInput, match="holds no trials"):
        run_search("isolate", SPEC, RunOptions(), start=tmp_path)
