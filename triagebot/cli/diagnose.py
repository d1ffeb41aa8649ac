"""`triagebot diagnose`: finds the leak in a person's own application."""

import json
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repro_runner.probe.journal import STDERR
from repro_runner.records.base import DEFAULT_DEVICE
from repro_runner.terminal import say
from triagebot.cli import options

if TYPE_CHECKING:
    from repro_runner.records.diagnosis import Diagnosis

REPORT_FILE, CURVE_FILE, PICTURE_FILE = "report.md", "curve-application.csv", "curves.png"


def diagnose(
    command: Annotated[list[str], typer.Argument(metavar="-- PYTHON main.py ARGS", help="As you start it yourself.")],
    seconds: Annotated[float, typer.Option(min=0.1, help="How long its work is watched.")] = options.DEFAULTS.seconds,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the curves and for report.md, an issue to file.")
    ] = None,
    as_json: options.JsonOption = False,
    device: options.DeviceOption = None,
    max_memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="End it once a leak has gained this. Default: a quarter of RAM.")
    ] = None,
    env: options.EnvironmentOption = None,
) -> None:
    """Run your own application, with no sandbox, and say whether it leaks, where and why."""
    from repro_runner import diagnosis
    from triagebot.answer.diagnosis import diagnosis_answer, diagnosis_json, progress_line
    from triagebot.answer.terminal import show

    chosen = diagnosis.DiagnosisOptions(
        device=device or DEFAULT_DEVICE,
        limits=options.limits_of(seconds, None, max_memory, options.DEFAULTS.stall_seconds),
        environment=options.variables(env or []),
        stdout=STDERR if as_json else None,
        progress=say,
        show_curve=lambda memory, seconds_left: say(progress_line(memory, seconds_left)),
    )
    application = diagnosis.read_command(command)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    _set_on_the_first_ctrl_c(chosen.interrupted)
    found = diagnosis.diagnose(application, chosen)
    if as_json:
        options.print_json(diagnosis_json(found))
    else:
        show(diagnosis_answer(found))
    if out:
        save(found, out)
    if found.isolated:
        say(f"An issue is ready to file in {out / REPORT_FILE}" if out else "With --out, this drafts an issue to file.")


def _set_on_the_first_ctrl_c(interrupted: threading.Event) -> None:
    def handle(number: int, frame: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        say("triagebot: finishing with what is known. Press Ctrl-C again to leave with no answer.")

    signal.signal(signal.SIGINT, handle)


def save(found: "Diagnosis", folder: Path) -> None:
    """Write the files of `--out`, and remove those of an earlier diagnosis that this one does not have."""
    from triagebot.answer.diagnosis import SIGNATURE, UNIT, as_result, diagnosis_json, headline, issue_markdown
    from triagebot.answer.picture import curves_png
    from triagebot.curve_csv import write_curve

    report, issue = folder / REPORT_FILE, issue_markdown(found)
    if issue:
        report.write_text(issue, "utf-8")
    elif report.is_file() and SIGNATURE.markdown().encode() in report.read_bytes():
        report.unlink()
    (folder / "diagnosis.json").write_text(json.dumps(diagnosis_json(found), indent=2), "utf-8")
    for name in (CURVE_FILE, PICTURE_FILE):
        (folder / name).unlink(missing_ok=True)
    if found.build.memory and found.build.memory.curve:
        write_curve(folder / CURVE_FILE, found.build.memory.curve)
    picture = curves_png(headline(found), as_result(found), unit=UNIT)
    if picture:
        (folder / PICTURE_FILE).write_bytes(picture)
