"""Each program of a thread is run on every build, and gets its own rows."""

import pytest

from triagebot.report.spec import ReportedCase

RAISES = "if size >= {}: raise RuntimeError('Input size is not divisible')"
CLAIM = {"error_type": "RuntimeError", "error_message": "Input size is not divisible"}
LARGER = ReportedCase(
    label="a larger input",
    symptom="exception",
    code="import os, sys, torch\ntorch.op(int(sys.argv[1]) * int(os.environ['TIMES']))\n",
    arguments=["64"],
    environment={"TIMES": "2"},
    **CLAIM,
)


def test_a_case_that_still_shows_makes_it_partly_fixed(investigate):
    builds = {"stable": RAISES.format(2), "nightly": RAISES.format(100)}
    run = investigate("exception", "torch.op(2)\n", cases=[LARGER], **builds, **CLAIM)
    (case,) = run.result.cases
    assert (run.verdict, run.nightly.outcome) == ("partly_fixed", "clear")
    assert (case.label, [build.outcome for build in case.builds]) == ("a larger input", ["shows", "shows"])


@pytest.mark.long
def test_a_case_is_judged_by_its_own_symptom(investigate):
    leak = ReportedCase(label="a loop", symptom="leak", code="import torch\nwhile True:\n    torch.op(1)\n")
    stable = "memory.driver += 100_000\n" + RAISES.format(2)
    run = investigate("exception", "torch.op(2)\n", cases=[leak], stable=stable, nightly="pass", **CLAIM)
    assert (run.verdict, run.result.cases[0].builds[0].memory.counter) == ("fixed_in_nightly", "driver")


@pytest.mark.parametrize(("is_doubtful", "verdict"), [(False, "fixed_in_nightly"), (True, "inconclusive")])
def test_only_code_that_is_said_to_fail_makes_an_issue_fixed(investigate, is_doubtful, verdict):
    case = LARGER.model_copy(update={"is_doubtful": is_doubtful})
    run = investigate("exception", "torch.op(2)\n", cases=[case], stable=RAISES.format(100), nightly="pass", **CLAIM)
    assert run.verdict == verdict
