"""From a report to its verdict, on this machine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import run_job
from triagebot.answer.summary import summary_of
from triagebot.answer.verdict import render_comment
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script
from triagebot.usecases.options import RunOptions
from triagebot.usecases.preparation import checked_builds, runner_options
from triagebot.usecases.saving import save_run
from triagebot.verdict import Verdict, decide, verdict_without_running


@dataclass(frozen=True)
class Answer:
    """What came of running a report."""

    spec: ReproSpec
    verdict: Verdict
    script: str | None = None
    """None if there was nothing to run."""

    def summary(self) -> dict[str, Any]:
        """What `triagebot run --json` prints."""
        return summary_of(self.spec, self.verdict)

    def comment(self) -> str:
        """The Markdown that the App would post."""
        return render_comment(self.spec, self.verdict, self.script)

    def save(self, folder: Path) -> None:
        """Writes the files of `triagebot run --out`."""
        folder.mkdir(parents=True, exist_ok=True)
        save_run(folder, self.spec, self.verdict, self.script)


def job_for(spec: ReproSpec, builds: list[BuildRequest], options: RunOptions) -> Job:
    environment = dict(options.environment)
    return make_job(spec, builds=builds, device=options.chosen_device, limits=options.limits, environment=environment)


def run_report(spec: ReproSpec, options: RunOptions | None = None) -> Answer:
    """Runs the report's programs in the sandbox on each build, and decides the verdict."""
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
