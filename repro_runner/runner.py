"""Job to Result: the one entry point of the command line, the local executor and the Actions workflow."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from repro_runner.bench import Progress, Workshop
from repro_runner.builds import Build, BuildStore, default_folder
from repro_runner.contract import BuildRequest, BuildResult, Job, Result
from repro_runner.errors import BuildUnavailable
from repro_runner.investigation import Investigation
from repro_runner.machine import describe_machine
from repro_runner.sandbox import choose_sandbox, self_test


@dataclass(frozen=True)
class RunnerOptions:
    """What the machine's operator decides, and a Job cannot."""

    data_dir: Path = field(default_factory=default_folder)
    wheels: Path | None = None
    sandbox: bool = True
    logs: Path | None = None


def run_job(job: Job, options: RunnerOptions, progress: Progress = lambda message: None) -> Result:
    started = time.monotonic()
    workshop = Workshop(job, choose_sandbox(options.sandbox), progress, options.logs)
    store = BuildStore(options.data_dir, options.wheels, progress)
    with ExitStack() as held:
        provided = [_provide(store, request, job, held, progress) for request in job.builds]
        _test_sandbox(workshop, [build for build in provided if isinstance(build, Build)])
        investigation = Investigation(workshop)
        cases = [investigation.add(build) if isinstance(build, Build) else build for build in provided]
        investigation.settle()
        rows = [case if isinstance(case, BuildResult) else investigation.result(case) for case in cases]
        control = investigation.control()
    return Result(
        job_id=job.id,
        symptom=job.symptom,
        device=job.device,
        machine=describe_machine(workshop.sandbox.name),
        builds=rows,
        control=control,
        seconds=time.monotonic() - started,
        trial_seconds=workshop.trial_seconds,
    )


def _provide(
    store: BuildStore, request: BuildRequest, job: Job, held: ExitStack, progress: Progress
) -> Build | BuildResult:
    try:
        return held.enter_context(store.provide(request, job.packages))
    except BuildUnavailable as error:
        progress(f"{request.name}: {error}")
        return BuildResult(name=request.name, outcome="not_run", reason=str(error))


def _test_sandbox(workshop: Workshop, builds: list[Build]) -> None:
    if builds and workshop.sandbox.confines:
        workshop.progress("testing the sandbox")
        started = time.monotonic()
        self_test(workshop.sandbox, builds, workshop.job.device)
        workshop.trial_seconds += time.monotonic() - started
