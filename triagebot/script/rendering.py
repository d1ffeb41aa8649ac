"""The templates of `templates/scripts`."""

from repro_runner.inlining import inline_probe
from triagebot.script.literals import comment_line, program_literal
from triagebot.templating import template_environment


def render(template: str, **values: object) -> str:
    environment = template_environment()
    environment.filters.update(literal=repr, program_literal=program_literal, comment_line=comment_line)
    return environment.get_template(f"scripts/{template}.py.j2").render(inline_probe=inline_probe, **values)
