"""Job to Result: the one entry point of the command line, the local executor and the Actions workflow."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.build_provider import BuildProvider
from repro_runner.builds import Build, BuildStore, Download, MemrayStore, default_folder
from repro_runner.judge.lookup import error_in_another_block
from repro_runner.launcher import JobContext, Progress
from repro_runner.machine import describe_machine
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding
from repro_runner.records.job import Job
from repro_runner.records.result import CaseResult, Result
from repro_runner.sandbox import choose_sandbox
from repro_runner.saved_trials import SavedTrials
from repro_runner.screening import passes_screening
from repro_runner.verdicts import judge_builds


@dataclass(frozen=True)
class RunnerOptions:
    """What the machine's operator decides, and a Job cannot."""

    data_dir: Path = field(default_factory=default_folder)
    wheels: Path | None = None
    sandbox: bool = True
    logs: Path | None = None
    trials: Path | None = None
    """A folder that receives what each trial of the job's program left."""
    earlier_trials: Path | None = None
    """Such a folder, whose trials need not run again."""
    download: Download | None = None
    """Fetches a wheel's link in place of a plain request, for a caller that holds a token."""


def run_job(
    job: Job,
    options: RunnerOptions,
    progress: Progress = lambda message: None,
    keep: Callable[[Result], None] = lambda result: None,
) -> Result:
    """A search hands `keep` a Result after each of its steps, so that an interruption loses nothing."""
    started, job = time.monotonic(), job.without_its_script()
    context = JobContext(job, choose_sandbox(options.sandbox, job.device), progress, options.logs)
    context.saved = SavedTrials(options.trials, options.earlier_trials)
    machine = describe_machine(context.sandbox.name)

    def result(
        builds: list[BuildResult],
        control: BuildResult | None = None,
        finding: AnyFinding | None = None,
        cases: Sequence[CaseResult] = (),
    ) -> Result:
        measured = Result(
            job_id=job.id,
            symptom=context.job.symptom,
            device=job.device,
            machine=machine,
            builds=builds,
            control=control,
            seconds=time.monotonic() - started,
            trial_seconds=context.trial_seconds,
            finding=finding,
            cases=list(cases),
        )
        return provider.completed(measured)

    with ExitStack() as held:
        store = BuildStore(options.data_dir, options.wheels, progress, download=options.download)
        provider = BuildProvider(context, store, held, options.data_dir)
        context.memray_for = MemrayStore(options.data_dir, held).folder_for
        held.callback(context.stop_looking_ahead)
        if job.search is None:
            builds = provider.provide(job.builds)
            rows, control = judge_builds(context, builds)
            cases = _investigate_cases(context, provider, builds)
            of_cases = [row for case in cases if not case.is_alternative for row in case.builds]
            if claim := error_in_another_block(context.job.claim, rows, of_cases):
                context.job = context.job.read_as("exception", claim)
                rows, control = judge_builds(context, builds)
            return result(rows, control, cases=cases)
        from repro_runner.searches.running import run_search

        finding, rows = run_search(job.search, context, provider, lambda found, rows: keep(result(rows, finding=found)))
        return result(rows, finding=finding)


def _investigate_cases(
    context: JobContext, provider: BuildProvider, builds: Sequence[Build | BuildResult]
) -> list[CaseResult]:
    results: list[CaseResult] = []
    for position, case in enumerate([*context.job.cases, *context.job.alternatives]):
        is_alternative = position >= len(context.job.cases)
        program = {"symptom": case.symptom, "program": case.program, "claim": case.claim}
        settings = {"arguments": case.arguments, "report_environment": case.environment}
        own = context.for_job(context.job.model_copy(update=program | settings))
        own_builds = provider.with_packages(builds, case.packages, case.models)
        if not is_alternative or passes_screening(own, own_builds):
            rows, control = judge_builds(own, own_builds, f"case {len(results) + 2}, ")
            found = CaseResult(label=case.label, symptom=own.job.symptom, builds=rows, control=control)
            results.append(found.model_copy(update={"is_alternative": is_alternative}))
        own.stop_looking_ahead()
        context.trial_seconds += own.trial_seconds
    return results
