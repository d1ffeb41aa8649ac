"""What an executor does, and how its output is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Literal, Protocol

from pydantic import ValidationError

from repro_runner.contract import MAX_RESULT_BYTES, Job, Result
from triagebot.errors import TriageError
from triagebot.store.tables import Execution

# Enough to see how a trial ended, and little enough to keep in the database for good.
MAX_LOG_BYTES = 64 * 2**10
MAX_LOGS = 64


class NotStarted(TriageError):
    """The job was certainly not handed over, and can be offered again."""


@dataclass(frozen=True)
class Progress:
    state: Literal["waiting", "running", "lost", "ended"]
    """`lost` is a job that stopped through no fault of its own, and may be started again."""
    result: Result | None = None
    """A search's may be partial, and then comes with `running` or with an error."""
    error: str = ""
    logs: dict[str, str] = field(default_factory=dict)


class Executor(Protocol):
    """No method waits for the job, and each works on a job that an earlier process started."""

    host: str | None
    """Set if only instances on this host can see the jobs."""
    check_seconds: float
    grace_seconds: float
    """How long a started job may go unseen by `find`."""

    def runners(self, configured: list[list[str]]) -> list[str]:
        """The machines that a run is spread over."""

    def has_room(self, under_way: int) -> bool: ...

    def start(self, execution: Execution, about_to: Callable[[], None]) -> str | None:
        """Calls `about_to` just before the hand-over. Returns the job's handle, if that is known at once."""

    def find(self, execution: Execution) -> str | None: ...

    def check(self, execution: Execution) -> Progress: ...

    def stop(self, execution: Execution) -> None:
        """Asks the job to end, and keeps what it leaves for `check`."""

    def discard(self, execution: Execution) -> None:
        """Stops the job if it is still going, and drops what it left."""

    def close(self) -> None: ...


def read_output(job: Job, names: Iterable[str], open_file: Callable[[str], IO[bytes]], otherwise: str) -> Progress:
    """Reads a runner's output folder, all of which is untrusted."""

    def read(name: str, limit: int) -> bytes:
        with open_file(name) as file:
            return file.read(limit)

    names = sorted(names)
    log_names = [name for name in names if name.startswith("logs/") and name.endswith((".log", ".txt"))][:MAX_LOGS]
    logs = {_text(PurePosixPath(name).name)[:200]: _tail(read(name, MAX_RESULT_BYTES)) for name in log_names}
    failure = (last_line(_tail(read("error.txt", MAX_RESULT_BYTES))) or otherwise) if "error.txt" in names else ""
    if "result.json" not in names:
        return Progress("ended", error=failure or otherwise, logs=logs)
    try:
        result = _validated(job, read("result.json", MAX_RESULT_BYTES + 1))
    except TriageError as error:
        return Progress("ended", error=failure or str(error), logs=logs)
    if result.finding and result.finding.ending == "interrupted":
        return Progress("ended", result=result, error=failure or otherwise, logs=logs)
    return Progress("ended", result=None if failure else result, error=failure, logs=logs)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:500]


def _validated(job: Job, data: bytes) -> Result:
    if len(data) > MAX_RESULT_BYTES:
        raise TriageError("the runner's result is too large")
    try:
        result = Result.model_validate_json(data)
    except ValidationError:
        raise TriageError("the runner's result is not valid; the runner and the App may differ in version") from None
    if (result.job_id, result.symptom, result.device) != (job.id, job.symptom, job.device):
        raise TriageError("the runner's result belongs to another job")
    return result


def _tail(data: bytes) -> str:
    return data[-MAX_LOG_BYTES:].decode(errors="replace")


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
