"""Runs jobs on the App's own machine, one at a time.

The runner's process inherits two file locks, the machine's and the job's. They last exactly as long as it does, so
after a crash the App can tell whether the job still runs, and collects it instead of running it again.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from repro_runner import variables
from repro_runner.records.result import Result
from repro_runner.terminal import INTERRUPTED
from triagebot.app.engine.instance import host_name
from triagebot.app.executors.base import NotStarted, Progress, last_line, read_output
from triagebot.app.executors.relay import WheelRelay
from triagebot.settings import PREFIX, Settings
from triagebot.store.tables import Execution

# What the runner needs to find tools and install builds. Nothing else of the App's environment reaches it.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "PYTHONPATH", "DEVELOPER_DIR", "LD_LIBRARY_PATH"),
    *("HF_ENDPOINT", "HF_HOME"),  # by name, so that HF_TOKEN stays behind
)
_INHERITED_PREFIXES = ("HF_HUB_", "HF_XET_", "LC_", "XDG_", "UV_", "PIP_", "SSL_CERT_", PREFIX)
_INHERITED_SUFFIXES = ("_PROXY", "_CA_BUNDLE")
_PATIENCE_SECONDS = 10  # for the runner to end its trial and clean up


class LocalExecutor:
    check_seconds = 1.0
    grace_seconds = 0.0

    def __init__(self, settings: Settings, wheels: Path | None, relay: WheelRelay) -> None:
        self._relay = relay
        self.host: str | None = host_name(settings.app_dir)
        self._jobs = settings.app_dir / "jobs"
        self._jobs.mkdir(exist_ok=True)
        self._machine_lock = self._jobs / "machine.lock"
        self._options = [
            "--data-dir",
            str(settings.data_dir),
            *(["--wheels", str(wheels.absolute())] if wheels else []),
        ]
        self._children: dict[Path, subprocess.Popen[bytes]] = {}

    def has_room(self, under_way: int) -> bool:
        return not _is_locked(self._machine_lock)

    def start(self, execution: Execution, about_to: Callable[[], None]) -> str:
        folder = self._jobs / execution.job_id
        job = self._relay.with_paths(execution.job)
        with ExitStack() as stack:
            machine = stack.enter_context(_lock(self._machine_lock))
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            (folder / "job.json").write_text(job.model_dump_json(), encoding="utf-8")
            about_to()  # only now, so that a full disk does not count as a start
            self._children[folder] = child = subprocess.Popen(
                [sys.executable, "-m", "repro_runner", "run", "job.json", "--out", "out", *self._options],
                cwd=folder,
                env=_with_loopback_unproxied(runner_environment(execution.extra_packages)),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stack.enter_context((folder / "runner.log").open("wb")),
                pass_fds=(machine, stack.enter_context(_lock(folder / "job.lock"))),
                start_new_session=True,  # so that Ctrl-C reaches it through `close` alone
            )
        (folder / "pid").write_text(str(child.pid))
        return execution.job_id

    def find(self, execution: Execution) -> str | None:
        return execution.job_id if (self._jobs / execution.job_id).is_dir() else None

    def check(self, execution: Execution) -> Progress:
        folder = self._jobs / execution.job_id
        if self._is_running(folder):
            return Progress("running", result=_so_far(execution, folder / "out"))
        out, child = folder / "out", self._children.get(folder)
        # Without a result, only the exit status of our own child tells a failure from an interruption.
        was_interrupted = child is None or child.wait() < 0 or child.wait() == INTERRUPTED
        if was_interrupted and not (out / "result.json").is_file():
            return Progress("lost")
        names = [
            path.relative_to(out).as_posix() for path in out.rglob("*") if path.is_file() and not path.is_symlink()
        ]
        said = last_line((folder / "runner.log").read_text(errors="replace"))
        reason = "the runner was stopped" if was_interrupted else said or "the runner failed"
        progress = read_output(execution.job, names, lambda name: (out / name).open("rb"), reason)
        had_found_nothing = progress.error and progress.result and not progress.result.builds
        return Progress("lost") if was_interrupted and had_found_nothing else progress

    def stop(self, execution: Execution) -> None:
        self._stop(self._jobs / execution.job_id)

    def discard(self, execution: Execution) -> None:
        folder = self._jobs / execution.job_id
        self._stop(folder)
        shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        """Stops the job that this process started. The next start runs it again."""
        for folder in list(self._children):
            self._stop(folder)

    def _is_running(self, folder: Path) -> bool:
        if child := self._children.get(folder):
            return child.poll() is None
        return folder.is_dir() and _is_locked(folder / "job.lock")

    def _stop(self, folder: Path) -> None:
        for how in (signal.SIGTERM, signal.SIGKILL):
            if self._is_running(folder):  # which also means that the pid is still the runner's
                with suppress(OSError, ValueError):
                    os.kill(int((folder / "pid").read_text()), how)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while self._is_running(folder) and time.monotonic() < deadline:
                time.sleep(0.05)
        self._children.pop(folder, None)


def _so_far(execution: Execution, out: Path) -> Result | None:
    if not (execution.job.search and (out / "result.json").is_file()):
        return None
    return read_output(execution.job, ["result.json"], lambda name: (out / name).open("rb"), "").result


def runner_environment(extra_packages: list[str]) -> dict[str, str]:
    own = {PREFIX + field.upper() for field in Settings.model_fields}
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.upper() not in own
        and (name in _INHERITED or name.startswith(_INHERITED_PREFIXES) or name.upper().endswith(_INHERITED_SUFFIXES))
    }
    return environment | {variables.EXTRA_PACKAGES: ",".join([*variables.extra_packages(), *extra_packages])}


def _with_loopback_unproxied(environment: dict[str, str]) -> dict[str, str]:
    """The runner may have to fetch a wheel from the App, which no proxy could reach."""
    unproxied = environment.get("no_proxy") or environment.get("NO_PROXY")
    return environment | {"no_proxy": ",".join(filter(None, [unproxied, "127.0.0.1", "localhost"]))}


@contextmanager
def _lock(path: Path) -> Iterator[int]:
    """Held until the descriptor is closed here and in every child that inherited it."""
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise NotStarted("another job has the machine") from None
        yield file.fileno()


def _is_locked(path: Path) -> bool:
    try:
        with _lock(path):
            return False
    except NotStarted:
        return True
