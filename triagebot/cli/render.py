"""`triagebot render`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from repro_runner.records.base import DEFAULT_DEVICE
from triagebot.cli.options import DeviceOption, ReportArgument, SymptomOption


def render(
    report: ReportArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: stdout.")] = None,
    device: DeviceOption = None,
    symptom: SymptomOption = None,
) -> None:
    """Write the report's standalone script."""
    from triagebot.script import render_script
    from triagebot.usecases.reading import read_report

    script = render_script(read_report(report, symptom), device or DEFAULT_DEVICE).encode()
    if output:
        output.write_bytes(script)
    else:
        sys.stdout.buffer.write(script)
        sys.stdout.flush()
