"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

from repro_runner.records.base import Device, Symptom
from triagebot.errors import BadInput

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
