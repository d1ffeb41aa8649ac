"""Lays a check and the program out as one test file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

from repro_runner.contract import DraftTest
from repro_runner.program.standalone import preamble, reads_arguments
from repro_runner.searches.drafting.body import body_of
from repro_runner.searches.drafting.checks import CHECKS, Seen
from repro_runner.terminal import printable

NAME_WORDS = 7


@dataclass(frozen=True)
class DraftedTest:
    text: str
    failure: str
    """A pattern for what it prints when it fails because of the bug."""


def drafts(search: DraftTest, seen: Seen) -> Iterator[DraftedTest]:
    """The plainest first."""
    templates = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(literal=repr, comment=lambda text: printable(text)[:100])
    job = seen.job
    settings = preamble(job.program, [], {**search.environment, **job.environment}).splitlines()
    for check in CHECKS[job.symptom](seen) if job.symptom in CHECKS else ():
        body = body_of(check.tree, job.device)
        future = [line for line in body.imports if line.startswith("from __future__")]
        text = templates.get_template(f"{check.template}.py.j2").render(
            check.values,
            search=search,
            name=_name(search.title, job.symptom),
            device=job.device,
            opening=future + settings,
            imports=[line for line in dict.fromkeys(body.imports) if line not in future + settings],
            code=body.code,
            arguments=search.arguments if reads_arguments(job.program) else None,
            repeats=seen.repeats,
        )
        yield DraftedTest(text, check.failure)


def _name(title: str, symptom: str) -> str:
    words = [word for word in re.findall(r"[a-z0-9]+", title.lower()) if word not in ("mps", "torch", "bug", "on")]
    return "_".join(words[:NAME_WORDS])[:60] or symptom
