"""ReproSpec to Job."""

import uuid
from pathlib import Path

from packaging.version import InvalidVersion, Version

from repro_runner.contract import BuildRequest, Device, Job, Limits
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of, render_script

CHANNELS = ("stable", "nightly")
TEST_PACKAGES = ["expecttest", "hypothesis", "psutil", "pytest", "pyyaml"]  # what PyTorch's test suite imports


def _request(text: str, spec: ReproSpec) -> BuildRequest:
    name, has_python, python = text.partition("=")
    if has_python:
        if not name or not python:
            raise BadInput(f"--build {text} should be NAME=PYTHON, such as mine=.venv/bin/python")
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
    """Each name is `reported`, `stable`, `nightly`, a version or NAME=PYTHON. With none, the three defaults."""
    defaults = ["reported", *CHANNELS] if spec.reported.torch else list(CHANNELS)
    requests = [_request(name, spec) for name in dict.fromkeys(names or defaults)]
    if len({request.name for request in requests}) < len(requests):
        raise BadInput("Two builds have the same name.")
    return requests


def make_job(
    spec: ReproSpec,
    *,
    job_id: str | None = None,
    builds: list[BuildRequest] | None = None,
    device: Device = "mps",
    limits: Limits | None = None,
    environment: dict[str, str] | None = None,
) -> Job:
    script = render_script(spec, device)
    assert spec.symptom, "render_script refuses a spec without one"
    return Job(
        id=job_id or uuid.uuid4().hex,
        symptom=spec.symptom,
        device=device,
        program=program_of(spec),
        script=script,
        claim=spec.claim(),
        builds=builds or build_requests([], spec),
        packages=TEST_PACKAGES if spec.test else spec.packages,
        environment=environment or {},
        limits=limits or Limits(),
    )
