"""Writes `isolated.py` and the regression test. Both take a call's statements from `templates/macros.py.j2`."""

from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from repro_runner.isolation.writing.wrapping import wrapped
from repro_runner.probe.backends import REPORTED_BACKEND
from repro_runner.probe.calls.source import reads_the_step
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.terminal import printable


def rendered(template: str, values: Mapping[str, object]) -> str:
    return _templates().get_template(f"{template}.py.j2").render(values)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(literal=repr, wrapped=wrapped, comment=lambda text: printable(text)[:100])
    templates.tests.update(stepped=reads_the_step)
    templates.globals.update(reported=REPORTED_BACKEND.name, tolerances=TOLERANCES, full_precision=FULL_PRECISION)
    return templates
