"""ReproSpec to Job."""

import uuid
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from packaging.version import InvalidVersion, Version

from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.job import Job, JobCase
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest, WheelFile
from triagebot.answer.searches.definition import definition_of
from triagebot.errors import BadInput
from triagebot.report.repro.models import model_requests
from triagebot.report.spec import ReproSpec
from triagebot.script import claim_of, packages_of, program_of, symptom_of, what_runs

CHANNELS = ("stable", "nightly")


def _request(text: str, spec: ReproSpec) -> BuildRequest:
    name, has_python, python = text.partition("=")
    if has_python:
        if not name or not python:
            raise BadInput(f"--build {text} should be NAME=PYTHON or NAME=FILE.whl, such as mine=.venv/bin/python")
        if python.endswith(".whl"):
            return BuildRequest(name=name, wheel=WheelFile(location=str(Path(python).expanduser().absolute())))
        # Not resolved: a virtual environment's interpreter is a link to another.
        return BuildRequest(name=name, python=str(Path(python).expanduser().absolute()))
    if name == "reported":
        if not spec.reported.torch:
            raise BadInput("The report does not say which torch it was made on, so there is no `reported` build.")
        return BuildRequest(name=name, version=spec.reported.torch, nearest=True)
    if name not in CHANNELS:
        try:
            Version(name)
        except InvalidVersion:
            raise BadInput(f"{name[:80]!r} is not a build: use reported, stable, nightly or a version") from None
    return BuildRequest(name=name, version=name)


def build_requests(names: list[str], spec: ReproSpec) -> list[BuildRequest]:
    """Each name is `reported`, `stable`, `nightly`, a version, NAME=PYTHON or NAME=FILE.whl.

    With no names, the builds are the first three.
    """
    defaults = ["reported", *CHANNELS] if spec.reported.torch else list(CHANNELS)
    requests = [_request(name, spec) for name in dict.fromkeys(names or defaults)]
    if len({request.name for request in requests}) < len(requests):
        raise BadInput("Two builds have the same name.")
    return requests


def make_job(
    spec: ReproSpec,
    *,
    builds: list[BuildRequest] | None = None,
    device: Device = DEFAULT_DEVICE,
    limits: Limits | None = None,
    environment: dict[str, str] | None = None,
) -> Job:
    program = program_of(spec)
    labels = [case.label for case in [*spec.cases, *spec.alternatives]]
    others = [_job_case(label, program) for label, program in zip(labels, spec.programs()[1:], strict=True)]
    return Job(
        id=uuid.uuid4().hex,
        symptom=symptom_of(spec),
        device=device,
        program=program,
        arguments=what_runs(spec).arguments,
        report_environment=what_runs(spec).environment,
        claim=claim_of(spec),
        builds=builds or build_requests([], spec),
        packages=packages_of(spec),
        models=model_requests(spec.code, spec.arguments, spec.models),
        cut_down_models=spec.cut_down_models,
        environment=environment or {},
        limits=limits or Limits(),
        written_by=version("triagebot"),
        cases=others[: len(spec.cases)],
        alternatives=others[len(spec.cases) :],
    )


def _job_case(label: str, spec: ReproSpec) -> JobCase:
    assert spec.symptom, "each further case has one"
    return JobCase(
        label=label,
        symptom=spec.symptom,
        program=spec.code,
        claim=spec.claim(),
        arguments=spec.arguments,
        environment=spec.environment,
        packages=spec.packages,
        models=model_requests(spec.code, spec.arguments, spec.models),
    )


def make_search_job(
    spec: ReproSpec,
    kind: str,
    arguments: Sequence[str] = (),
    *,
    builds: list[BuildRequest] | None = None,
    device: Device = DEFAULT_DEVICE,
    limits: Limits | None = None,
    environment: dict[str, str] | None = None,
    seconds: float | None = None,
) -> Job:
    """`arguments` are a sweep's, such as `C=1..8`, and `seconds` replaces the search's default budget.

    A search is about the first program alone. A bisection takes `builds` as its whole history. With None it has
    every release and nightly that can be had.
    """
    definition = definition_of(kind)
    job = make_job(spec, builds=builds, device=device, limits=limits, environment=environment)
    if arguments and definition.arguments is None:
        raise BadInput(f"{kind} takes no arguments")
    if spec.test and not definition.takes_disabled_tests:
        raise BadInput(f"One of PyTorch's tests can be run and bisected, but {kind} needs a reporter's own program.")
    if spec.is_drafted and kind in ("sweep", "minimize"):
        raise BadInput(f"The report has no program to {kind}. Our draft for its op can be run, isolated and bisected.")
    search = definition.request(spec, arguments, builds)
    if seconds is not None:
        if not 0 < seconds < float("inf"):
            raise BadInput("A budget has to be a positive, finite number of seconds.")
        search = search.model_copy(update={"seconds": seconds})
    return job.model_copy(update={"search": search, "cases": [], "alternatives": []})
