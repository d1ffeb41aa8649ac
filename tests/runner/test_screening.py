"""Another reading of a report is tried on the reporter's build. It can show a bug, but never clear one."""

import pytest

from triagebot.report.spec import ReportedCase

CODE = "torch.op(2)\n"
RAISES = "raise RuntimeError('no kernel')"
AS_EXCEPTION = ReportedCase(label="as an exception", symptom="exception", code=f"import torch\n{CODE}")
OTHER_PROGRAM = ReportedCase(label="another program", symptom="exception", code="import torch\ntorch.op(200)\n")
RAISES_IF_LARGE = f"if size > 100: {RAISES}"


def test_the_reading_that_shows_decides(investigate):
    run = investigate("crash", CODE, alternatives=[AS_EXCEPTION], reported=RAISES, nightly=RAISES)
    assert run.verdict == "reproducible"
    assert [(case.symptom, case.is_alternative) for case in run.result.cases] == [("exception", True)]


def test_a_reading_that_does_not_show_is_tried_on_the_reporters_build_alone(investigate):
    builds = {"reported": f"if size < 100: {RAISES}", "nightly": "pass"}
    run = investigate("exception", CODE, alternatives=[OTHER_PROGRAM], **builds)
    assert (run.verdict, run.result.cases) == ("fixed_in_nightly", [])
    assert {log.rpartition("-")[2] for log in run.logs if "screening" in log} == {"reported.log"}


def test_another_reading_that_is_fixed_does_not_clear_a_failure_that_never_showed(investigate):
    run = investigate("exception", CODE, alternatives=[OTHER_PROGRAM], reported=RAISES_IF_LARGE, nightly="pass")
    assert [build.outcome for build in run.result.cases[0].builds] == ["shows", "clear"]
    assert run.verdict == "inconclusive"


@pytest.mark.long
def test_another_reading_that_still_shows_holds_a_fix_back(investigate):
    run = investigate("exception", CODE, alternatives=[OTHER_PROGRAM], reported=RAISES, nightly=RAISES_IF_LARGE)
    assert run.verdict == "partly_fixed"
