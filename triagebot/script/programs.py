"""What runs for a report: the reporter's code, one of PyTorch's tests, or our own draft for an op that it names."""

from dataclasses import replace

from repro_runner.records.base import Symptom
from repro_runner.records.claims import Claim
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script.rendering import render

TEST_PACKAGES = ["expecttest", "hypothesis", "psutil", "pytest", "pyyaml"]  # what PyTorch's test suite imports
DRAFT_PACKAGES = ["expecttest"]
# A failure above this line of a draft is in making the samples, and so is never the bug.
_DRAFTED_CALL = "on_device.run()"


def program_of(spec: ReproSpec) -> str:
    """The code that the script runs."""
    if spec.test:
        return render("one_test", test=spec.test)
    if spec.is_drafted:
        return _drafted_program(spec)
    if not spec.runnable:
        why = spec.obstacle or f"it lacks {'; '.join(spec.missing) or 'code'}"
        raise BadInput(f"The report has nothing to run: {why}")
    return spec.code if spec.code.endswith("\n") else spec.code + "\n"


def symptom_of(spec: ReproSpec) -> Symptom:
    if spec.symptom is None:
        raise BadInput("The report does not say what goes wrong. Name the symptom with --symptom.")
    return spec.symptom


def what_runs(spec: ReproSpec) -> ReproSpec:
    """Drops the repairs and settings of the reporter's own fragment, where our draft runs in its place."""
    if spec.is_drafted:
        return spec.model_copy(update={"repairs": [], "arguments": [], "environment": {}})
    return spec


def claim_of(spec: ReproSpec) -> Claim:
    """What a trial of that code is compared with. The reporter's output says nothing about a draft's."""
    if not spec.is_drafted:
        return replace(spec.claim(), named_op=None)
    return replace(spec.claim(), failing_statement=_DRAFTED_CALL, output=None, expected=[])


def packages_of(spec: ReproSpec) -> list[str]:
    if spec.test:
        return TEST_PACKAGES
    return DRAFT_PACKAGES if spec.is_drafted else spec.packages


def _drafted_program(spec: ReproSpec) -> str:
    return render(
        "drafted",
        op=spec.named_op,
        hints=spec.op_hints.model_dump(exclude_defaults=True),
        symptom=spec.symptom,
        call_line=_DRAFTED_CALL,
        is_any_error=spec.symptom in ("exception", "unsupported_op") and not spec.error_message,
    )
