"""What the runner knows of each symptom once a build has shown it. Whether a build shows it is the judge's business."""

from repro_runner.isolation.bugs.base import Bug
from repro_runner.isolation.bugs.failure import Crash, Error, Hang
from repro_runner.isolation.bugs.leak import Leak
from repro_runner.isolation.bugs.slow import Slowness
from repro_runner.isolation.bugs.wrong_result import WrongResult
from repro_runner.records.evidence import BuildResult
from repro_runner.records.job import AnyJob

__all__ = ["Bug", "bug_in"]

_BY_SYMPTOM: dict[str, type[Bug]] = {
    "leak": Leak,
    "wrong_result": WrongResult,
    "exception": Error,
    "unsupported_op": Error,
    "crash": Crash,
    "hang": Hang,
    "slow": Slowness,
}


def bug_in(job: AnyJob, shown: BuildResult) -> Bug:
    """Returns the bug of a build that shows. A symptom with no class of its own is not traced, and gets no test."""
    return _BY_SYMPTOM.get(job.symptom, Bug).of(job, shown)
