"""ReproSpec to one standalone file."""

from repro_runner.contract import DEFAULT_DEVICE, Device
from repro_runner.scripts import SYMPTOM_PROBES
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script.programs import claim_of, packages_of, program_of
from triagebot.script.rendering import render

__all__ = ["claim_of", "packages_of", "program_of", "render_script", "trial_script"]


def render_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    return trial_script(spec, device)


def trial_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    """The script that a Job holds."""
    program, symptom = program_of(spec), spec.symptom
    if symptom is None:
        raise BadInput("The report does not say what goes wrong. Name the symptom with --symptom.")
    if spec.is_drafted:  # these are about the reporter's own fragment, which does not run
        spec = spec.model_copy(update={"repairs": [], "arguments": [], "environment": {}})
    return render(symptom, spec=spec, program=program, device=device, probe=SYMPTOM_PROBES[symptom])
