"""`triagebot render`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from triagebot.cli.options import DeviceOption, ReportArgument, SymptomOption


def render(
    report: ReportArgument,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: stdout.")] = None,
    device: DeviceOption = None,
    symptom: SymptomOption = None,
) -> None:
    """Write the report's standalone script."""
    from triagebot.cli.reading import read_report
    from triagebot.script import render_script

    script = render_script(read_report(report, symptom), device or "mps").encode()
    if output:
        output.write_bytes(script)
    else:
        sys.stdout.buffer.write(script)
        sys.stdout.flush()
