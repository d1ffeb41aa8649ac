"""ReproSpec to one standalone file."""

from dataclasses import dataclass

from repro_runner.carrying import carry
from repro_runner.inlining import probe_modules
from repro_runner.records.base import DEFAULT_DEVICE, Device, Symptom
from repro_runner.records.claims import Claim
from repro_runner.scripts import SYMPTOM_PROBES
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script.programs import claim_of, packages_of, program_of
from triagebot.script.rendering import render

__all__ = ["claim_of", "packages_of", "program_of", "render_script", "trial_script"]

_CHECK_OF_VALUES = "op_check.carrying_on"  # it imports the other watchers that the proof of a clear build runs
_CARRIED = (
    "repro_runner.by_hand.judging:judge_by_hand",
    "repro_runner.records.claims:Claim",
    "repro_runner.records.claims:DisabledTest",
)


@dataclass(frozen=True)
class _Judge:
    """The part of a script that judges its trials."""

    probe_modules: tuple[str, ...]
    source: str
    claim: Claim


def render_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    """The script for a person: it runs its own trials, and says whether the bug shows."""
    return _script(spec, device, judges_itself=True)


def trial_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    """The script for a Job, which has to be small. It makes one run, and leaves the judging to the runner."""
    return _script(spec, device, judges_itself=False)


def _script(spec: ReproSpec, device: Device, judges_itself: bool) -> str:
    program, symptom = program_of(spec), spec.symptom
    if symptom is None:
        raise BadInput("The report does not say what goes wrong. Name the symptom with --symptom.")
    if spec.is_drafted:  # these are about the reporter's own fragment, which does not run
        spec = spec.model_copy(update={"repairs": [], "arguments": [], "environment": {}})
    judge = _judge_for(spec, symptom) if judges_itself else None
    return render(symptom, spec=spec, program=program, device=device, probe=SYMPTOM_PROBES[symptom], judge=judge)


def _judge_for(spec: ReproSpec, symptom: Symptom) -> _Judge:
    modules = ("main", SYMPTOM_PROBES[symptom].module, _CHECK_OF_VALUES)
    examiner = f"repro_runner.judge.symptoms.{symptom}:EXAMINER"
    return _Judge(
        probe_modules=modules,
        source=carry(examiner, *_CARRIED, present=probe_modules(*modules)),
        claim=claim_of(spec),
    )
