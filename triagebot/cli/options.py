"""The arguments and flags that several commands share, declared once."""

import functools
import inspect
import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro_runner.records.base import Device, Symptom
from repro_runner.records.repro import Limits
from repro_runner.terminal import say
from triagebot.errors import BadInput

if TYPE_CHECKING:
    from triagebot.api import RunOptions

ReportArgument = Annotated[
    str,
    typer.Argument(
        metavar="REPORT",
        help="A Markdown, .py, .ipynb or spec file, `gh issue view --json` output, -, an issue's URL or owner/repo#N.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
DeviceOption = Annotated[Device | None, typer.Option("--device", help="Default: mps. Naming one overrides the scope.")]
SymptomOption = Annotated[Symptom | None, typer.Option("--symptom", help="What to look for, if not what was read.")]
BuildsOption = Annotated[
    list[str] | None,
    typer.Option("--build", help="reported, stable, nightly, a version, NAME=PYTHON or NAME=FILE.whl. Repeatable."),
]
WheelsOption = Annotated[Path | None, typer.Option("--wheels", help="Take torch builds from this folder alone.")]
OutOption = Annotated[Path | None, typer.Option("--out", help="A folder for the script, result, comment and logs.")]
FromOption = Annotated[
    Path | None, typer.Option("--from", metavar="DIR", help="An earlier --out folder, whose trials need not run again.")
]
SandboxOption = Annotated[bool, typer.Option("--sandbox/--no-sandbox", help="Switch it off only for code you trust.")]
SecondsOption = Annotated[float, typer.Option("--seconds", min=0.1, help="The time budget of a loop or a trial.")]
IterationsOption = Annotated[
    int | None, typer.Option("--iterations", min=1, help="Leaks: run each loop exactly this long.")
]
MaxMemoryOption = Annotated[
    str | None, typer.Option("--max-memory", metavar="SIZE", help="A ceiling such as 8GB. Default: half of RAM.")
]
StallOption = Annotated[float, typer.Option("--stall-seconds", min=0.1, help="Hangs: how long a statement may take.")]
BudgetOption = Annotated[
    float, typer.Option("--budget", min=0.1, metavar="SECONDS", help="Start nothing after this long, and report.")
]
EnvironmentOption = Annotated[
    list[str] | None, typer.Option("--env", metavar="NAME=VALUE", help="A variable for the script. Repeatable.")
]
DEFAULTS = Limits()


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([KMGT])(?:I?B)?", text.strip().upper())
    if not found or not float(found[1]):
        raise BadInput(f"--max-memory {text} should be a size such as 8GB or 512MiB")
    return max(int(float(found[1]) * 1024 ** ("KMGT".index(found[2]) + 1)), 1)


def variables(settings: list[str]) -> dict[str, str]:
    for setting in settings:
        if not re.match(r"[A-Za-z_]\w*=", setting):
            raise BadInput(f"--env {setting} should be NAME=VALUE")
    return dict(setting.split("=", 1) for setting in settings)


@dataclass(frozen=True)
class RunFlags:
    build: BuildsOption = None
    device: DeviceOption = None
    wheels: WheelsOption = None
    out: OutOption = None
    as_json: JsonOption = False
    seconds: SecondsOption = DEFAULTS.seconds
    iterations: IterationsOption = None
    max_memory: MaxMemoryOption = None
    stall_seconds: StallOption = DEFAULTS.stall_seconds
    env: EnvironmentOption = None
    sandbox: SandboxOption = True

    def run_options(self) -> "RunOptions":
        from triagebot.api import RunOptions

        return RunOptions(
            builds=self.build or (),
            device=self.device,
            limits=limits_of(self.seconds, self.iterations, self.max_memory, self.stall_seconds),
            environment=variables(self.env or []),
            wheels=self.wheels,
            sandbox=self.sandbox,
            out=self.out,
            progress=say,
        )


@dataclass(frozen=True)
class FlagsWithoutBuilds(RunFlags):
    """`--build` is not offered, but still read, so that it is refused with the reason."""

    build: Annotated[list[str] | None, typer.Option("--build", hidden=True)] = None


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def limits_of(seconds: float, iterations: int | None, max_memory: str | None, stall_seconds: float) -> Limits:
    ceiling = byte_count(max_memory) if max_memory else None
    if not math.isfinite(seconds + stall_seconds):
        raise BadInput("A number of seconds has to be finite.")
    return Limits(seconds=seconds, iterations=iterations, memory_bytes=ceiling, stall_seconds=stall_seconds)


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of the command's parameter `flags` in its place, and gathers them again."""
    record = inspect.signature(command).parameters["flags"].annotation
    shared = inspect.signature(record).parameters
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += shared.values() if parameter.name == "flags" else [parameter]
    signature = inspect.Signature(parameters)

    @functools.wraps(command)
    def gathering(*arguments: object, **named: object) -> None:
        given = signature.bind(*arguments, **named).arguments
        flags = record(**{name: given.pop(name) for name in shared if name in given})
        command(flags=flags, **given)

    vars(gathering)["__signature__"] = signature
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering
