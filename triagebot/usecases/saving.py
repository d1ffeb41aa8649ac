"""What `--out` receives."""

import json
import re
from pathlib import Path

from repro_runner.records.evidence import Curve
from repro_runner.records.result import Result
from triagebot.answer.summary import summary_of
from triagebot.answer.verdict import render_comment
from triagebot.curve_csv import write_curve
from triagebot.report.spec import ReproSpec
from triagebot.verdict import Verdict, in_order


def save_run(folder: Path, spec: ReproSpec, verdict: Verdict, script: str | None) -> None:
    for earlier in [*folder.glob("curve-*.csv"), folder / "curves.png"]:
        earlier.unlink(missing_ok=True)
    results = [machine.result.model_dump(mode="json") for machine in verdict.machines]
    files = {
        "spec.json": spec.model_dump_json(indent=2),
        "result.json": json.dumps({**summary_of(spec, verdict), "results": results}),
        "comment.md": render_comment(spec, verdict, script),
        "repro.py": script,
    }
    for name, text in files.items():
        if text:
            (folder / name).write_text(text, "utf-8")
    if verdict.deciding and (curves := _curves(verdict.deciding.result)):
        from triagebot.answer.picture import curves_png

        for name, curve in curves.items():
            write_curve(folder / f"curve-{re.sub(r'[^A-Za-z0-9._+-]+', '-', name)}.csv", curve)
        (folder / "curves.png").write_bytes(curves_png(curves))


def _curves(result: Result) -> dict[str, Curve]:
    builds = {build.name: build for build in in_order(result.builds)} | {"CPU control": result.control}
    return {name: build.memory.curve for name, build in builds.items() if build and build.memory and build.memory.curve}
