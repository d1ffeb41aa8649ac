"""What the four search commands share: from flags to a job, and from a finding to the terminal and `--out`."""

import json
import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.text import Text

from repro_runner.contract import Job, Result, Swept
from repro_runner.runner import run_job
from repro_runner.terminal import printable, say
from triagebot.cli import display, options
from triagebot.cli.flags import limits_of
from triagebot.cli.search_options import Flags
from triagebot.comment.searches import wording
from triagebot.comment.searches.links import MainCommit, compare_link, no_lookup
from triagebot.comment.searches.markdown import render_finding
from triagebot.comment.searches.plots import plots_of, plots_png
from triagebot.comment.searches.summary import Json, finding_summary
from triagebot.comment.words import wording as verdict_wording
from triagebot.errors import BadInput
from triagebot.jobs import SearchKind, make_search_job
from triagebot.report.spec import ReproSpec
from triagebot.sources.commits import main_commit
from triagebot.usecases import preparation
from triagebot.usecases.reading import read_report
from triagebot.verdict import verdict_without_running

CODE_FILES = {"program": "minimal.py", "unverified": "unverified.py", "test": "test_regression.py"}
OWN_FILES = {"minimize": ["minimal.py", "unverified.py"], "test": ["test_regression.py"], "sweep": ["sweep.png"]}


def search(kind: SearchKind, report: str, flags: Flags, arguments: Sequence[str] = ()) -> None:
    spec = read_report(report, flags.symptom)
    job = _job(kind, spec, flags, arguments)
    runner = preparation.runner_options(flags.wheels, flags.sandbox, flags.out)
    latest: list[Result] = []

    def keep(result: Result) -> None:
        latest[:] = [result]
        if flags.out:
            _save_result(flags.out, finding_summary(spec, result, no_lookup), result)

    try:
        latest[:] = [run_job(job, runner, say, keep)]
    except KeyboardInterrupt:
        for result in latest:
            _report(spec, job, result, flags)
        raise
    _report(spec, job, latest[0], flags)


def _job(kind: SearchKind, spec: ReproSpec, flags: Flags, arguments: Sequence[str]) -> Job:
    forced = flags.device is not None or (spec.in_scope and spec.test is not None)
    if verdict := verdict_without_running(spec, forced=forced):
        why = [verdict_wording.headline(spec, verdict, printable), *verdict_wording.notes(spec, verdict, printable)]
        raise BadInput(" ".join(why))
    return make_search_job(
        spec,
        kind,
        arguments,
        builds=preparation.checked_builds(flags.build, spec) if flags.build else None,
        device=flags.device or "mps",
        limits=limits_of(flags.seconds, flags.iterations, flags.max_memory, flags.stall_seconds),
        environment=options.variables(flags.env or []),
        seconds=flags.budget,
    )


def _lookup(job: Job, flags: Flags) -> MainCommit:
    """Someone who brings their own builds may be offline, or may not want their commits sent anywhere."""
    are_own = flags.wheels or any(request.python for request in job.builds)
    return no_lookup if are_own and not os.environ.get("TRIAGEBOT_GITHUB_API_URL") else cache(main_commit)


def _report(spec: ReproSpec, job: Job, result: Result, flags: Flags) -> None:
    lookup = _lookup(job, flags)
    summary = finding_summary(spec, result, lookup)
    try:
        if flags.out:
            _save(flags.out, summary, result, job.script, render_finding(spec, result, main_commit=lookup))
    finally:
        if flags.as_json:
            display.print_json(summary)
        else:
            _show(summary, result, lookup)


def _show(summary: Json, result: Result, lookup: MainCommit) -> None:
    console, finding = Console(highlight=False), result.finding
    console.print(Text(summary["headline"], style="bold"))
    if isinstance(finding, Swept) and finding.points:
        console.print(display.table_of(wording.point_rows(finding, printable), "Point"))
    elif result.builds:
        console.print(display.table_of(wording.build_rows(result, printable)))
    for note in summary["notes"]:
        console.print(Text(note))
    if link := compare_link(result, lookup):
        console.print(Text(f"{link.text}: {link.url}" if link.url else link.text), soft_wrap=True)
    if code := summary.get("test") or summary.get("unverified") or (summary.get("is_smaller") and summary["program"]):
        shown = "".join(character if character.isprintable() or character == "\n" else " " for character in code)
        console.print(Text(f"\n{shown.rstrip()}"), soft_wrap=True)


def _save_result(folder: Path, summary: Json, result: Result) -> None:
    partial = folder / "result.json.partial"
    partial.write_text(json.dumps({**summary, "results": [result.model_dump(mode="json")]}), "utf-8")
    partial.replace(folder / "result.json")


def _save(folder: Path, summary: Json, result: Result, script: str, comment: str) -> None:
    _save_result(folder, summary, result)
    for earlier in OWN_FILES.get(result.finding.kind, []) if result.finding else []:
        (folder / earlier).unlink(missing_ok=True)
    code = {name: summary[key] for key, name in CODE_FILES.items() if summary.get(key)}
    for name, text in {"repro.py": script, "comment.md": comment, **code}.items():
        (folder / name).write_text(text, "utf-8")
    if plots := plots_of(result):
        (folder / "sweep.png").write_bytes(plots_png(plots))
