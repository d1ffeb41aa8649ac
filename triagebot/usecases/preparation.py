"""The builds and the runner's options for a run. Bad ones are refused before anything slow starts."""

import tempfile
from pathlib import Path

from repro_runner.builds import inspect_interpreter
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions
from triagebot.errors import BadInput
from triagebot.jobs import build_requests
from triagebot.report.spec import ReproSpec


def checked_builds(names: list[str] | None, spec: ReproSpec) -> list[BuildRequest]:
    requests = build_requests(names or [], spec)
    for request in requests:
        try:
            if request.python:
                inspect_interpreter(Path(request.python))
        except BuildUnavailable as error:
            raise BadInput(f"--build {request.name}: {error}") from error
    return requests


def runner_options(wheels: Path | None, sandbox: bool, out: Path | None) -> RunnerOptions:
    if wheels and not wheels.is_dir():
        raise BadInput(f"--wheels {wheels} is not a folder")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=out, buffering=0) as file:
            file.write(b"A full disk should show now, not after the run.")
        for earlier in out.glob("logs/[0-9][0-9][0-9]-*.log"):
            earlier.unlink()
    return RunnerOptions(wheels=wheels and wheels.absolute(), sandbox=sandbox, logs=out and out / "logs")
