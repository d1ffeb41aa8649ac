import pytest

from repro_runner.judge.completion import sidestepped
from repro_runner.judge.trial import Trial
from repro_runner.records.repro import Exit

WARNS = 'warnings.warn("No CUDA, falling back to CPU")'
TORCHS = "linalg_qr: this size is not supported, falling back to CPU"


@pytest.mark.parametrize(
    ("program", "stderr", "ops"),
    [
        (WARNS, f"program.py:1: UserWarning: No CUDA, falling back to CPU\n  {WARNS}", set()),
        ('log.warning("%s: falling back to CPU", name)', "WARNING:root:resize: falling back to CPU", set()),
        ("x.cos()  # may fall back to CPU", "program.py:1: UserWarning: old\n  x.cos()  # may fall back to CPU", set()),
        (WARNS, f"program.py:2: UserWarning: {TORCHS}", {"linalg_qr"}),
        ('quiet("falling back to CPU")', f"UserWarning: {TORCHS} (Triggered internally at Qr.mm:9.)", {"linalg_qr"}),
    ],
    ids=["a warning", "a log line", "an echoed line", "torch's beside its own", "torch's in the same words"],
)
def test_the_programs_own_words_are_not_torchs_fallback(program, stderr, ops):
    assert Trial("mps", Exit(0, None, None, "", stderr, 1), []).fallback_ops(program) == ops


def test_a_program_that_falls_back_on_the_newer_build_alone_has_sidestepped_the_bug():
    warning = "program.py:1: UserWarning: No CUDA, falling back to CPU"
    quiet, warned = (Trial("mps", Exit(0, None, None, "", stderr, 1), []) for stderr in ("", warning))
    assert sidestepped(warned, WARNS, [quiet], lambda error: False).outcome == "not_run"
    assert sidestepped(warned, WARNS, [warned], lambda error: False) is None
    assert sidestepped(warned, WARNS, [], lambda error: False) is None
