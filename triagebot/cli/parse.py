"""`triagebot parse`: what the bot reads from a report."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from triagebot.report.spec import ReportedCase, ReproSpec

Rows = list[tuple[str, object]]

_LABEL_WIDTH = 14
_OUTPUT_LINES = 12


def parse(
    report: Annotated[
        str, typer.Argument(help="A Markdown, JSON, .py or .ipynb file, -, an issue's URL or owner/repo#N.")
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the spec. Once edited, it is itself a REPORT.")
    ] = False,
    follow_links: Annotated[
        bool | None, typer.Option(help="Fetch linked gists and files. By default, only for an issue read from GitHub.")
    ] = None,
) -> None:
    """Show what the bot reads from a report: scope, symptom, code, further cases and versions."""
    from triagebot.sources import load_spec

    spec = load_spec(report, follow_links=follow_links)
    if as_json:
        typer.echo(json.dumps(spec.model_dump(mode="json"), indent=2))
        return
    _show([*_report_rows(spec), *_claim_rows(spec), *_origin_rows(spec)], spec.code)
    for case in spec.cases:
        typer.echo()
        _show([("Case", case.label), ("Link", case.url), ("Symptom", case.symptom), *_claim_rows(case)], case.code)


def _show(rows: Rows, code: str) -> None:
    for label, value in rows:
        if value:
            text = _inert(str(value)).replace("\n", "\n" + " " * _LABEL_WIDTH)
            typer.echo(typer.style(label.ljust(_LABEL_WIDTH), bold=True) + text)
    if code:
        typer.echo("\n" + _inert(code.rstrip()))


def _report_rows(spec: "ReproSpec") -> Rows:
    return [
        ("Title", spec.title),
        ("In scope", f"{'yes' if spec.in_scope else 'no'}. {spec.scope_reason}"),
        ("Symptom", spec.symptom or "not stated"),
        ("Also tried", "\n".join(alternative.label for alternative in spec.alternatives)),
        (
            "Test",
            spec.test and f"{spec.test.label} on {', '.join(spec.test.platforms) or 'all platforms'}",
        ),
        ("Named op", spec.named_op),
        ("Runnable", "yes" if spec.runnable else "no"),
        ("Missing", "\n".join(spec.missing)),
        ("Obstacle", spec.obstacle),
    ]


def _claim_rows(spec: "ReproSpec | ReportedCase") -> Rows:
    printed = (spec.output or "").splitlines()
    return [
        ("Warning", spec.warns_of_system_hang and "the reporter says that this can hang the whole machine"),
        ("Failure", ": ".join(filter(None, [spec.error_type or spec.signal, spec.error_message]))),
        ("Fails at", spec.failing_statement),
        ("Output", "\n".join(printed[:_OUTPUT_LINES] + ["..."] * (len(printed) > _OUTPUT_LINES))),
        ("Expected", "\n".join(spec.expected + ["an ordinary exception"] * spec.wants_error)),
        ("Growth", spec.bytes_per_iteration and f"{spec.bytes_per_iteration:,.0f} bytes per iteration"),
        ("Total growth", spec.grown_bytes and f"{spec.grown_bytes:,.0f} bytes"),
        ("Slowdown", spec.slowdown and f"{spec.slowdown:g} times"),
        ("About", ", ".join(spec.subjects)),
        ("Arguments", shlex.join(spec.arguments)),
        ("Environment", shlex.join(f"{name}={value}" for name, value in spec.environment.items())),
        ("Packages", ", ".join(spec.packages)),
        ("Models", ", ".join(spec.models)),
        ("Repairs", "\n".join(spec.repairs)),
    ]


def _origin_rows(spec: "ReproSpec") -> Rows:
    machine = spec.reported
    versions = {"torch": machine.torch, "macOS": machine.macos, "Python": machine.python}
    return [
        ("Reported on", ", ".join(filter(None, [*(f"{k} {v}" for k, v in versions.items() if v), machine.chip]))),
        ("Not run", "\n".join(f"{case.label}, because {case.reason}" for case in spec.omitted_cases)),
        ("Code from", spec.sources.get("code")),
    ]


def _inert(text: str) -> str:
    """Escape the characters with which a stranger's text could move the cursor, recolour or reverse the line."""
    return "".join(char if char.isprintable() or char in "\n\t" else ascii(char)[1:-1] for char in text)
