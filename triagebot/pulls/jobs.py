"""The jobs of a check: one for each issue, and one for the tests that the pull request adds."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from repro_runner.records.base import DEFAULT_DEVICE, MAX_FURTHER_CASES, Device
from repro_runner.records.claims import DisabledTest
from repro_runner.records.job import Job, JobCase
from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest, WheelFile
from triagebot.jobs import make_job
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import CiWheel
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of
from triagebot.verdict import verdict_without_running

Link = Callable[[CiWheel], str]
"""Where the runner can fetch a wheel's artifact."""

MOST_TESTS = 1 + MAX_FURTHER_CASES
TEST_TRIALS = 3  # each loads the whole test file, and a new test is meant to fail every time


def can_run(spec: ReproSpec) -> bool:
    """Asking for a check is the request that a disabled test waits for, but it does not widen the scope."""
    return spec.in_scope and verdict_without_running(spec, forced=True) is None


def wheel_requests(wheels: Mapping[str, CiWheel], link: Link) -> list[BuildRequest]:
    """`wheels` are by name, oldest first."""
    requests = []
    for position, (name, wheel) in enumerate(wheels.items()):
        file = WheelFile(location=link(wheel), sha256=wheel.sha256, commit=wheel.commit)
        requests.append(BuildRequest(name=name, wheel=file, position=position))
    return requests


def issue_job(
    spec: ReproSpec,
    check: PullCheck,
    link: Link,
    *,
    device: Device = DEFAULT_DEVICE,
    limits: Limits | None = None,
    environment: dict[str, str] | None = None,
) -> Job:
    builds = wheel_requests(check.builds, link)
    return make_job(spec, builds=builds, device=device, limits=limits, environment=environment)


def added_tests_job(
    check: PullCheck, link: Link, *, device: Device = DEFAULT_DEVICE, limits: Limits | None = None
) -> Job | None:
    """The first few added tests, each as one of the job's programs. None if the pull request adds none."""
    if not check.added.tests:
        return None
    first, *further = map(_spec_of, check.added.tests[:MOST_TESTS])
    limits = replace(limits or Limits(), trials=TEST_TRIALS)
    job = issue_job(first, check, link, device=device, limits=limits)
    cases = [
        JobCase(label=spec.title, symptom="disabled_test", program=program_of(spec), claim=spec.claim())
        for spec in further
    ]
    return job.model_copy(update={"cases": cases})


def _spec_of(test: DisabledTest) -> ReproSpec:
    return ReproSpec(title=f"{test.suite}.{test.name}", in_scope=True, symptom="disabled_test", test=test)
