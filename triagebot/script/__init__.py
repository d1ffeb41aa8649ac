"""ReproSpec to one standalone file."""

from repro_runner.contract import DEFAULT_DEVICE, Device, DisabledTest
from repro_runner.inlining import inline_probe
from repro_runner.scripts import SYMPTOM_PROBES
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script.literals import comment_line, program_literal
from triagebot.templating import template_environment

__all__ = ["program_of", "render_script"]


def _render(template: str, **values: object) -> str:
    environment = template_environment()
    environment.filters.update(literal=repr, program_literal=program_literal, comment_line=comment_line)
    return environment.get_template(f"scripts/{template}.py.j2").render(inline_probe=inline_probe, **values)


def _test_program(test: DisabledTest) -> str:
    return _render("one_test", test=test, file=test.path)


def program_of(spec: ReproSpec) -> str:
    """The code that the script runs."""
    if spec.test:
        return _test_program(spec.test)
    if not spec.runnable:
        why = spec.obstacle or f"it lacks {'; '.join(spec.missing) or 'code'}"
        raise BadInput(f"The report has nothing to run: {why}")
    return spec.code if spec.code.endswith("\n") else spec.code + "\n"


def render_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    program = program_of(spec)
    if spec.symptom is None:
        raise BadInput("The report does not say what goes wrong. Name the symptom with --symptom.")
    return _render(spec.symptom, spec=spec, program=program, device=device, probe=SYMPTOM_PROBES[spec.symptom])
