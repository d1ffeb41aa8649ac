"""The `repro-runner` command."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from repro_runner.builds import default_folder
from repro_runner.doctor import doctor
from repro_runner.errors import RunnerError
from repro_runner.records.job import Job
from repro_runner.records.result import Result
from repro_runner.runner import RunnerOptions, run_job
from repro_runner.terminal import run_command, say, version_option

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(doctor)


@app.callback()
def _about(_: Annotated[bool, version_option("repro-runner")] = False) -> None:
    """Run triagebot's jobs on this machine."""


def _read_job(path: Path) -> Job:
    """A field that this runner does not know is refused: to ignore part of a job could clear a build."""
    text = path.read_bytes()
    try:
        return Job.model_validate_json(text, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))} {first['msg']}"
        raise RunnerError(f"{path} is not a job that this runner can read: {problem}{_upgrade_advice(text)}") from error


def _upgrade_advice(job: bytes) -> str:
    own = version("triagebot")
    try:
        needed = json.loads(job)["written_by"]
    except (ValueError, KeyError, TypeError):
        return ""
    return f". It needs version {needed} of the runner, and this is {own}" if needed not in (None, own) else ""


def _write(out: Path, result: Result) -> None:
    partial = out / "result.json.partial"
    partial.write_text(result.model_dump_json(), "utf-8")
    partial.replace(out / "result.json")


@app.command()
def run(
    job: Annotated[Path, typer.Argument(help="A Job, as JSON.")],
    out: Annotated[Path, typer.Option(help="Receives result.json and logs/.")],
    data_dir: Annotated[Path | None, typer.Option(help="Where builds are cached.")] = None,
    wheels: Annotated[Path | None, typer.Option(help="Take torch builds from this folder alone.")] = None,
    sandbox: Annotated[bool, typer.Option(help="Switch it off only for code that you trust.")] = True,
) -> None:
    """Run a job and write its result. A search writes it as it goes, so a stopped one leaves what it had found."""
    parsed = _read_job(job)
    out.mkdir(parents=True, exist_ok=True)
    options = RunnerOptions(data_dir or default_folder(), wheels, sandbox, out / "logs")
    _write(out, run_job(parsed, options, say, lambda so_far: _write(out, so_far)))


@app.command()
def path() -> None:
    """Print the folder of this package, from which a script that `/repro script` posted takes its judge."""
    print(Path(__file__).parent)


def main() -> None:
    run_command("repro-runner", app)
