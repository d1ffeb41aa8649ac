"""Lays a check out as one test file."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from repro_runner.probe.backends import REPORTED_BACKEND
from repro_runner.probe.op_check.comparison import FULL_PRECISION, TOLERANCES
from repro_runner.program.standalone import preamble, reads_arguments
from repro_runner.records.evidence import IsolatedCall
from repro_runner.records.requests import DraftTest
from repro_runner.searches.drafting.body import Body, body_of
from repro_runner.searches.drafting.call_checks import call_checks
from repro_runner.searches.drafting.checks import program_checks
from repro_runner.searches.drafting.evidence import Check, Seen
from repro_runner.terminal import printable

NAME_WORDS = 7
IDLE_WORDS = (REPORTED_BACKEND.name, "torch", "bug", "on")


@dataclass(frozen=True)
class DraftedTest:
    text: str
    failure: str
    """A pattern for what it prints when it fails because of the bug."""
    call: IsolatedCall | None = None
    """What it tests. None if it runs the reporter's program."""
    checks_values: bool = True


def drafts(search: DraftTest, seen: Seen) -> Iterator[DraftedTest]:
    """The best first: those that assert on the values, and of each sort those of the isolated call."""
    call = seen.isolated.call if seen.isolated else None
    offered: list[tuple[Check, IsolatedCall | None]] = [(check, call) for check in call_checks(seen)]
    offered += [(check, None) for check in program_checks(seen)]
    offered.sort(key=lambda pair: pair[0].reference is None)
    for check, tested in offered:
        yield DraftedTest(_file(search, seen, check, tested), check.failure, tested, check.reference is not None)


def _file(search: DraftTest, seen: Seen, check: Check, call: IsolatedCall | None) -> str:
    job = seen.job
    settings = preamble(job.program, [], {**search.environment, **job.environment}).splitlines()
    body = Body([], "")
    if check.tree:
        body = body_of(copy.deepcopy(check.tree), job.device)
    elif call:
        settings = _variables_of(call)
    opening = [line for line in body.imports if line.startswith("from __future__")] + settings
    common = {
        "search": search,
        "name": _name(search.title, job.symptom),
        "backend": seen.backend,
        "opening": opening,
        "imports": [line for line in dict.fromkeys(body.imports) if line not in opening],
        "code": body.code,
        "arguments": search.arguments if reads_arguments(job.program) and not call else None,
        "repeats": seen.repeats,
        "stall_seconds": seen.stall_seconds,
        "reference": check.reference,
    }
    optional = dict.fromkeys(["op", "reading", "refusal"])
    return _templates().get_template(f"{check.template}.py.j2").render({**optional, **common, **check.values})


def _variables_of(call: IsolatedCall) -> list[str]:
    """The statements with which the isolated program sets the variables that torch reads."""
    settings = [line for line in call.program.splitlines() if line.startswith("os.environ")]
    return ["import os", *settings] if settings else []


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(literal=repr, comment=lambda text: printable(text)[:100])
    templates.globals.update(reported=REPORTED_BACKEND.name, tolerances=TOLERANCES, full_precision=FULL_PRECISION)
    return templates


def _name(title: str, symptom: str) -> str:
    words = [word for word in re.findall(r"[a-z0-9]+", title.lower()) if word not in IDLE_WORDS]
    return "_".join(words[:NAME_WORDS])[:60] or symptom
