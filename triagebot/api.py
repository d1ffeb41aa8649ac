"""Runs a report on this machine, and saves what came of it, for `import triagebot` and for the commands."""

import json
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro_runner.builds import inspect_interpreter
from repro_runner.errors import BuildUnavailable
from repro_runner.records.base import DEFAULT_DEVICE, Device, Symptom
from repro_runner.records.evidence import Curve
from repro_runner.records.job import Job
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.records.result import Result
from repro_runner.runner import RunnerOptions, run_job
from triagebot.answer.charts import CONTROL
from triagebot.answer.summary import summary_of
from triagebot.answer.verdict import render_comment
from triagebot.answer.words.headlines import headline
from triagebot.curve_csv import as_judged, write_curve
from triagebot.errors import BadInput
from triagebot.jobs import build_requests, make_job
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script
from triagebot.sources import load_spec
from triagebot.verdict import Verdict, decide, in_order, verdict_without_running


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    builds: Sequence[str] = ()
    """Each is `reported`, `stable`, `nightly`, a version, NAME=PYTHON or NAME=FILE.whl. Default: the first three."""
    device: Device | None = None
    """Naming one runs a report even if it is out of scope."""
    limits: Limits = field(default_factory=Limits)
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables for the script."""
    wheels: Path | None = None
    """Take torch builds from this folder alone."""
    sandbox: bool = True
    out: Path | None = None
    """A folder for the logs of the trials, and for what is saved afterwards."""
    progress: Callable[[str], None] = lambda message: None
    """Called with a line for each step, and from another thread every ten seconds of a long trial."""

    @property
    def chosen_device(self) -> Device:
        return self.device or DEFAULT_DEVICE

    def forces(self, spec: ReproSpec) -> bool:
        """Say whether a person has asked for a run that the App would not start, such as of one of torch's tests."""
        return self.device is not None or (spec.in_scope and spec.test is not None)


def read_report(report: str | Path, symptom: Symptom | None = None) -> ReproSpec:
    """Read a file, an issue's URL or `owner/repo#N` into a spec. `symptom` replaces the one that is read."""
    return load_spec(str(report), symptom=symptom)


@dataclass(frozen=True)
class Answer:
    """What came of running a report."""

    spec: ReproSpec
    verdict: Verdict
    script: str | None = None
    """None if there was nothing to run."""

    def summary(self) -> dict[str, Any]:
        """Give what `triagebot run --json` prints."""
        return summary_of(self.spec, self.verdict)

    def comment(self) -> str:
        """Write the Markdown that the App would post."""
        return render_comment(self.spec, self.verdict, self.script)

    def save(self, folder: Path) -> None:
        """Write the files of `triagebot run --out`."""
        folder.mkdir(parents=True, exist_ok=True)
        save_run(folder, self.spec, self.verdict, self.script)


def job_for(spec: ReproSpec, builds: list[BuildRequest], options: RunOptions) -> Job:
    environment = dict(options.environment)
    return make_job(spec, builds=builds, device=options.chosen_device, limits=options.limits, environment=environment)


def run_report(spec: ReproSpec, options: RunOptions | None = None) -> Answer:
    """Run the report's programs in the sandbox on each build, and decide the verdict."""
    options = options or RunOptions()
    builds = checked_builds(list(options.builds), spec)
    runner = runner_options(options.wheels, options.sandbox, options.out)
    forced = options.forces(spec)
    verdict = verdict_without_running(spec, forced=forced)
    if verdict:
        return Answer(spec, verdict)
    job = job_for(spec, builds, options)
    result = run_job(job, runner, options.progress)
    return Answer(spec, decide(spec, [result], forced=forced), render_script(spec, job.device))


def checked_builds(names: list[str] | None, spec: ReproSpec) -> list[BuildRequest]:
    """Turn the names into requests, and refuse a bad interpreter before anything slow starts."""
    requests = build_requests(names or [], spec)
    for request in requests:
        try:
            if request.python:
                inspect_interpreter(Path(request.python))
        except BuildUnavailable as error:
            raise BadInput(f"--build {request.name}: {error}") from error
    return requests


def runner_options(wheels: Path | None, sandbox: bool, out: Path | None, start: Path | None = None) -> RunnerOptions:
    """Check the folders, clear what an earlier run left unless this one starts from it, and make the options."""
    if start and not any(start.glob("trials/*.zip")):
        raise BadInput(f"--from {start} holds no trials. It should be the --out folder of a run or a search.")
    if wheels and not wheels.is_dir():
        raise BadInput(f"--wheels {wheels} is not a folder")
    if out:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=out, buffering=0) as file:
            file.write(b"A full disk should show now, not after the run.")
        stale_trials = [] if start and start.samefile(out) else out.glob(f"trials/{'[0-9a-f]' * 24}-*.zip")
        for earlier in [*out.glob("logs/[0-9][0-9][0-9]-*.log"), *stale_trials]:
            earlier.unlink()
    return RunnerOptions(
        wheels=wheels and wheels.absolute(),
        sandbox=sandbox,
        logs=out and out / "logs",
        trials=out and out / "trials",
        earlier_trials=start and start / "trials",
    )


def save_run(folder: Path, spec: ReproSpec, verdict: Verdict, script: str | None) -> None:
    """Write the files of `--out`, and remove the curves of an earlier run."""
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
        picture = curves_png(headline(spec, verdict), verdict.deciding.result)
        if picture:
            (folder / "curves.png").write_bytes(picture)


def _curves(result: Result) -> dict[str, Curve]:
    builds = {build.name: build for build in in_order(result.builds)} | {CONTROL: result.control}
    curves = {}
    for name, build in builds.items():
        if build and build.memory and build.memory.curve:
            curves[name] = as_judged(build.memory.curve, build.memory.pattern)
    return curves
