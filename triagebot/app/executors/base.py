"""What an executor does, and how its output is read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Literal, Protocol

from pydantic import ValidationError

from repro_runner.records.base import MAX_RESULT_BYTES
from repro_runner.records.job import Job
from repro_runner.records.result import Result
from triagebot.errors import TriageError
from triagebot.store.tables import Execution

# Enough to see how a trial began and ended, and little enough to keep in the database.
MAX_LOG_BYTES = 64 * 2**10
MAX_LOGS = 64
_HEAD_BYTES = 4 * 2**10
_MAX_READ_BYTES = 256 * 2**20  # of one log, since a small zip file can unpack to any size


class NotStarted(TriageError):
    """The job was certainly not handed over, and can be offered again."""


class JobTooLong(TriageError):
    """The job cannot be handed over, however often it is offered."""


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
    logs = _logs([name for name in names if name.startswith("logs/") and name.endswith((".log", ".txt"))], open_file)
    failure = (last_line(_ends("error.txt", open_file)) or otherwise) if "error.txt" in names else ""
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


def _logs(names: list[str], open_file: Callable[[str], IO[bytes]]) -> dict[str, str]:
    """Of too many logs the first and the last are kept, with one more that says so."""
    kept = names if len(names) <= MAX_LOGS else names[: MAX_LOGS // 2] + names[-MAX_LOGS // 2 :]
    logs = {_text(PurePosixPath(name).name)[:200]: _ends(name, open_file) for name in kept}
    if len(kept) < len(names):
        logs["left-out.txt"] = f"[{len(names) - len(kept):,} logs from the middle of the job were left out]\n"
    return logs


def _ends(name: str, open_file: Callable[[str], IO[bytes]]) -> str:
    """A long file's start and end, around a line that says how much was cut."""
    with open_file(name) as file:
        head, tail, size = file.read(_HEAD_BYTES), b"", 0
        while size < _MAX_READ_BYTES and (chunk := file.read(2**20)):
            tail, size = (tail + chunk)[_HEAD_BYTES - MAX_LOG_BYTES :], size + len(chunk)
        if size > len(tail):
            head += f"\n[{size - len(tail):,} bytes were cut here]\n".encode()
        if file.read(1):
            tail += b"\n[the rest was not read]\n"
    return (head + tail).decode(errors="replace")


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()
