"""The rules of a diagnosis, on made-up samples."""

import sys
from collections import deque
from functools import lru_cache
from pathlib import Path

import pytest

from repro_runner.diagnosis.command import BadCommand, read_command
from repro_runner.diagnosis.findings import Finding, outcome_of, stayed_level
from repro_runner.diagnosis.proof import without_values
from repro_runner.diagnosis.stages import Stage
from repro_runner.errors import BuildUnavailable
from repro_runner.isolation.culprit import CallLeak, Culprit
from repro_runner.probe.application.variables import OwnFiles, Variable, Weight, growing_variables, kind_of, variables
from repro_runner.probe.calls.data import RecordedCall, TensorSpec
from repro_runner.probe.calls.source import source_of_call
from repro_runner.probe.journal import SAMPLE
from repro_runner.probe.memory.held import Held
from repro_runner.records.diagnosis import Holder
from triagebot.answer.verdict import render_comment
from triagebot.report.spec import ReproSpec
from triagebot.verdict import Verdict

MIB = 2**20
LABEL = TensorSpec("int64", (1,), (1,), high=9999, data=(4242).to_bytes(8, "little"), data_dtype="int64")
CALL = RecordedCall("aten::neg", "torch.neg", [{"tensor": 0}], {}, (LABEL,))


def stage(calls=40_000, seconds=20, allocated=lambda call: 0, driver=lambda call: 0, process=lambda call: 0):
    """Each step takes 40 calls, and has temporaries in all but its first eight."""
    rows = [
        SAMPLE.pack(0, at, int(allocated(at)) + at % 40 * MIB, int(driver(at)), int(process(at)))
        for at in range(0, calls, 8)
    ]
    return Stage.read(b"".join(rows) + b"cut", 0, seconds)


def judged(watched, holders=(), culprits=(), last=None, has_failed=False):
    return outcome_of(watched, last or watched, Finding(watched, list(holders), list(culprits)), has_failed)


def holder(kind, device=0, host=0):
    return Holder("self.kept", "main.py", kind, device, host)


@pytest.mark.parametrize(
    "growth",
    [lambda call: 0, lambda call: min(call, 200) * MIB, lambda call: min(call, 20_000) * 5000],
    ids=["level", "warm-up", "a cache that fills and stops"],
)
def test_an_application_that_settles_is_clear(growth):
    assert judged(stage(allocated=growth, process=growth)) == ("clear", None)


def test_four_bytes_a_step_show_beneath_megabytes_of_temporaries():
    leaking = stage(allocated=lambda call: call // 40 * 4)
    assert judged(leaking) == ("shows", None)
    assert leaking.rates == {"allocated": pytest.approx(0.1, rel=0.05)}


@pytest.mark.parametrize(
    ("watched", "has_failed", "doubt"),
    [
        (stage(), True, "failed"),
        (stage(calls=0), False, "no_work"),
        (stage(calls=500), False, "too_little_work"),
        (stage(calls=4000, seconds=1), False, "too_little_work"),
        (stage(calls=4000, seconds=1, driver=lambda call: call * 5000), False, "too_little_work"),
        (stage(driver=lambda call: (call > 25_000) * 8 * MIB), False, "one_step"),
    ],
)
def test_an_application_that_fails_or_does_too_little_is_never_clear(watched, has_failed, doubt):
    assert judged(watched, has_failed=has_failed) == ("unsure", doubt)


def test_an_application_that_leaks_until_it_fails_shows():
    assert judged(stage(driver=lambda call: call * 5000), has_failed=True) == ("shows", None)


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (holder("data", host=100), ("shows", None)),
        (holder("bounded", host=100), ("unsure", "filling")),
        (holder("records", host=100), ("clear", None)),
        (holder("records", host=1), ("shows", None)),
    ],
)
def test_what_holds_the_growth_decides_whether_it_is_a_leak(kept, expected):
    assert judged(stage(process=lambda call: call * 100), [kept]) == expected


def test_a_list_of_losses_does_not_keep_a_curve_in_doubt():
    creeping = stage(process=lambda call: call * 30)
    assert outcome_of(creeping, creeping, None, False, records=1) == ("unsure", "unsteady")
    assert outcome_of(creeping, creeping, None, False, records=28) == ("clear", None)


def test_a_leak_that_stops_after_the_experiments_is_in_doubt():
    assert judged(stage(driver=lambda call: call * 5000), last=stage(calls=20_000)) == ("unsure", "stopped_growing")


def test_growth_that_slows_shows_only_once_its_op_is_proved():
    slowing = stage(driver=lambda call: 200 * MIB * (1 - 0.9999**call))
    assert judged(slowing) == ("unsure", "unsteady")
    assert judged(slowing, culprits=[Culprit(CALL, leak=CallLeak("driver", 5000))]) == ("shows", None)


def test_a_cache_that_was_looked_into_does_not_explain_a_later_leak():
    finding = Finding(stage(process=lambda call: call * 9000), [holder("data", host=9000)])
    assert finding.fits(stage(process=lambda call: call * 8000))
    assert not finding.fits(stage(process=lambda call: call * 500))


def test_a_variable_explains_a_counter_on_which_it_shows_only_later():
    finding = Finding(stage(allocated=lambda call: call * 100), [holder("data", device=100, host=300)])
    assert finding.fits(stage(allocated=lambda call: call * 100, process=lambda call: call * 400))
    assert not finding.fits(stage(allocated=lambda call: call * 100, process=lambda call: call * 9000))


def test_a_relief_counts_only_after_work_in_which_the_leak_would_have_shown():
    leaking = stage(driver=lambda call: call * 1000)
    assert stayed_level(stage(calls=4000), leaking) is True
    assert stayed_level(stage(calls=4000, driver=lambda call: call * 500), leaking) is False
    assert stayed_level(stage(calls=100), leaking) is None


def test_the_small_program_has_not_even_a_single_value_of_the_application():
    assert "4242" in str(source_of_call(CALL))
    assert "4242" not in str(source_of_call(without_values(CALL)))


class Store:
    def __init__(self):
        self.rows = [b"kept"]


def test_a_variable_is_named_as_its_outermost_scope_reaches_it():
    store = Store()

    def inner(alias):
        return [variable for variable, value in variables(OwnFiles([Path(__file__).parent])) if value is alias]

    assert [variable.name for variable in inner(store.rows)] == ["store.rows"]


def test_libraries_below_the_application_are_not_its_own(tmp_path):
    own = OwnFiles([tmp_path])
    assert own.has(str(tmp_path / "pkg/model.py"))
    assert not own.has(str(tmp_path / ".venv/lib/python3.12/site-packages/torch/optim.py"))
    assert not own.has("<string>")


def test_only_a_variable_that_gains_all_the_time_is_growing():
    sizes = {"history": [0, 100, 200, 300], "batch": [100, 900, 200, 800], "model": [500] * 4}
    weighings = [
        {Variable(name, "main.py", ""): Weight(Held(device=each[at]), "data") for name, each in sizes.items()}
        for at in range(4)
    ]
    assert [(each["name"], each["device"]) for each in growing_variables(weighings, 30)] == [("history", 10)]


def test_a_container_is_told_by_its_limit_and_its_entries():
    values = [[0.5], [bytearray(8)], deque([bytearray(8)], 9), lru_cache(9)(abs), lru_cache(None)(abs)]
    assert list(map(kind_of, values)) == ["records", "data", "bounded", "bounded", "data"]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        ({"outputs": [bytearray(8)], "errors": []}, "data"),
        ({"outputs": [bytearray(8)], "step": 1}, "data"),
        ([bytearray(8), 0.5] * 100, "data"),
        ([[0.5] * 1000], "data"),
        ({"train": [{"step": 1, "loss": 0.5}] * 1000, "test": {"loss": [0.5] * 1000}}, "records"),
    ],
)
def test_a_container_holds_mere_records_only_if_all_its_parts_do(value, kind):
    assert kind_of(value) == kind


@pytest.mark.parametrize(
    ("words", "read"),
    [
        ([__file__, "-m", "x"], ([], "script", __file__, ["-m", "x"])),
        (["-uB", "-X", "dev", "-Wignore", __file__], (["-uB", "-X", "dev", "-W", "ignore"], "script", __file__, [])),
        (["-um", "pkg.train", "-c", "1"], (["-u"], "-m", "pkg.train", ["-c", "1"])),
        (["-mpkg"], ([], "-m", "pkg", [])),
        (["-c", "pass"], ([], "-c", "pass", [])),
    ],
)
def test_a_command_is_read_as_python_reads_it(words, read):
    command = read_command([sys.executable, *words])
    assert (command.flags, command.form, command.target, command.arguments) == read


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["./train.sh"], "not a Python interpreter"),
        (["main.py"], "not a Python interpreter"),
        (["/nowhere/python3.12", "main.py"], "no interpreter at"),
        ([sys.executable], "names no script"),
        ([sys.executable, "absent.py"], "no absent.py here"),
        ([sys.executable, "-m"], "needs a value"),
        ([sys.executable, "-i", __file__], "cannot run Python with -i"),
    ],
)
def test_a_command_that_starts_no_application_is_refused(words, message):
    with pytest.raises((BadCommand, BuildUnavailable), match=message):
        read_command(words)


@pytest.mark.parametrize("symptom", ["leak", "crash"])
def test_the_bot_suggests_diagnose_for_a_leak_with_no_code(symptom):
    comment = render_comment(ReproSpec(symptom=symptom), Verdict(kind="needs_info"), None)
    assert ("triagebot diagnose" in comment) == (symptom == "leak")
