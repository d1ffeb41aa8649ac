"""`repro-runner doctor`: whether this machine can run a job, and how to mend it if not."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

import psutil
import typer
from uv import find_uv_bin

from repro_runner.builds import Build, BuildStore, default_folder
from repro_runner.builds.store import breaks_compiling, builds_folder
from repro_runner.calibration import measurements
from repro_runner.errors import RunnerError
from repro_runner.machine import ROSETTA_FAULT, describe_machine, is_under_rosetta, is_virtual_mac
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.requests import BuildRequest
from repro_runner.sandbox import choose_sandbox, self_test
from repro_runner.sandbox.base import KEEPER
from repro_runner.sandbox.folders import SCRATCH_PREFIX, scratch_parent
from repro_runner.sandbox.seatbelt import find_toolchain
from repro_runner.sandbox.selftest import gpu_fault

FREE_GB = 4.0  # a trial may write 2 GiB, and three new Mac builds take up to 1.8 GB
LEAST_MACOS = 15  # the wheels of torch 2.15 and later are tagged for 14
CACHED_BUILDS_TO_TRY = 3  # one may be too new for this macOS
SWEEP_SECONDS = 2  # how long the processes of a job that has just been killed may linger


@dataclass(frozen=True)
class Diagnosis:
    status: Literal["ok", "warn", "FAIL"]
    text: str


def doctor(
    build: Annotated[
        list[Path] | None, typer.Option(metavar="PYTHON", help="Test the GPU with this interpreter's torch.")
    ] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where builds are kept.")] = None,
    free_gb: Annotated[float, typer.Option(help="The free disk space to require.")] = FREE_GB,
    full: Annotated[bool, typer.Option("--full", help="Also measure whether the thresholds hold here.")] = False,
    device: Annotated[
        Device | None, typer.Option(help="Where --full measures: by default mps, or cpu off a Mac.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Receives the curves and margins of --full.")] = Path("doctor.json"),
) -> None:
    """Check that this machine can run jobs, and say how to mend what it lacks."""
    folder = data_dir or default_folder()
    if not run_doctor(folder, build or [], free_gb=free_gb, say=typer.echo, needs_gpu=device in (None, DEFAULT_DEVICE)):
        raise typer.Exit(1)
    if device is None:  # an interpreter that was given has just shown that it has the GPU
        device = DEFAULT_DEVICE if build or sys.platform == "darwin" else "cpu"
    if full and not _thresholds_hold(BuildStore(folder, progress=typer.echo), build or [], device, out):
        raise typer.Exit(1)


def _thresholds_hold(store: BuildStore, pythons: Sequence[Path], device: Device, out: Path) -> bool:
    """Measures on the first of the interpreters, or else on `stable`. Says a line for each program."""
    try:
        out.touch()
    except OSError as error:
        raise RunnerError(f"cannot write to {out}: {error.strerror}") from None
    with store.provide(BuildRequest(name="stable", python=str(pythons[0]) if pythons else None)) as build:
        sandbox, measured = choose_sandbox(device=device), []
        typer.echo(f"Measuring with torch {build.version} on {device}.")
        for measurement in measurements(sandbox, build, device):
            typer.echo(_line(measurement.name, Diagnosis("ok" if measurement.holds else "FAIL", measurement.text)))
            measured.append(measurement)
    failed = [measurement.name for measurement in measured if not measurement.holds]
    report = {
        "holds": not failed,
        "triagebot": version("triagebot"),
        "torch": build.version,
        "device": device,
        "machine": describe_machine(sandbox.name).model_dump(),
        "measurements": [asdict(measurement) for measurement in measured],
    }
    out.write_text(json.dumps(report) + "\n", "utf-8")
    conclusion = f"do not hold on this machine ({', '.join(failed)})" if failed else "hold on this machine"
    typer.echo(f"The thresholds {conclusion}. The curves and margins are in {out}.")
    return not failed


def _line(name: str, diagnosis: Diagnosis) -> str:
    return f"{diagnosis.status:<5} {name:<10} {diagnosis.text}"


def run_doctor(
    folder: Path,
    pythons: Sequence[Path] = (),
    *,
    free_gb: float = FREE_GB,
    say: Callable[[str], None] = print,
    needs_gpu: bool = True,
) -> bool:
    """Says one line for each check. The last line of a failure repeats the first fault."""
    checks: dict[str, Callable[[], Diagnosis]] = {
        "machine": _check_machine,
        "disk": lambda: _check_disk(folder, free_gb),
        "uv": _check_uv,
        "processes": _check_processes,
        "sandbox": _check_sandbox,
    }
    if needs_gpu:
        checks["GPU"] = lambda: _check_gpu(BuildStore(folder), pythons)
    faults = []
    for name, check in checks.items():
        try:
            finding = check()
        except (RunnerError, OSError) as error:
            finding = Diagnosis("FAIL", str(error))
        say(_line(name, finding))
        faults += [f"{name}: {finding.text}"] if finding.status == "FAIL" else []
    say(f"This machine cannot run jobs ({faults[0]})" if faults else "This machine can run jobs.")
    return not faults


def _check_machine() -> Diagnosis:
    machine = describe_machine("none")
    text = f"{machine.chip}, {machine.system}, {machine.ram_bytes / 2**30:.0f} GiB"
    if is_under_rosetta():
        return Diagnosis("FAIL", ROSETTA_FAULT)
    if is_virtual_mac():
        return Diagnosis(
            "warn", f"{text}; a virtual GPU runs other kernels than a real one: run on the hardware itself"
        )
    if machine.macos and int(machine.macos.partition(".")[0]) < LEAST_MACOS:
        advice = f"the newest releases of torch install here, but see no GPU before macOS {LEAST_MACOS}"
        return Diagnosis("warn", f"{text}; {advice}")
    if machine.macos and find_toolchain() is None:
        return Diagnosis("warn", f"{text}; torch.compile needs a C++ compiler: run `xcode-select --install`")
    return Diagnosis("ok", text)


def _check_disk(folder: Path, free_gb: float) -> Diagnosis:
    builds = builds_folder(folder)
    places = [folder, builds.parent]
    for place in places:
        try:
            place.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=place).close()
        except OSError as error:
            advice = "set TRIAGEBOT_DATA_DIR to another folder"
            return Diagnosis("FAIL", f"cannot write to {place} ({error.strerror}): {advice}")
    places.append(scratch_parent())
    free, place = min((shutil.disk_usage(place).free / 10**9, place) for place in places)
    if free < free_gb:
        advice = "make room, or lower TRIAGEBOT_BUILDS_GB and TRIAGEBOT_ARCHIVE_GB"
        return Diagnosis("FAIL", f"{free:.1f} GB free at {place}, and a job needs {free_gb:g}: {advice}")
    if breaks_compiling(builds):
        advice = "set TRIAGEBOT_DATA_DIR to a path with no space or quote"
        return Diagnosis("warn", f"torch.compile fails for builds in {builds}: {advice}")
    return Diagnosis("ok", f"{free:.0f} GB free at {place}")


def _check_uv() -> Diagnosis:
    with suppress(OSError, subprocess.CalledProcessError):
        return Diagnosis("ok", subprocess.check_output([find_uv_bin(), "--version"], text=True).strip())
    return Diagnosis("FAIL", "uv does not run: reinstall repro-runner")


def _check_processes() -> Diagnosis:
    strays = set(_strays())
    if strays:
        time.sleep(SWEEP_SECONDS)
        strays &= set(_strays())
    if strays:
        pids = " ".join(map(str, sorted(strays)))
        return Diagnosis("FAIL", f"an earlier trial left processes: run `kill -9 {pids}`, and restart if they stay")
    return Diagnosis("ok", "no trial left any behind")


def _strays() -> Iterator[int]:
    """Processes that work in a trial's folder with no keeper above them."""
    trial_folders = str(scratch_parent() / SCRATCH_PREFIX)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            in_a_trial = process.cwd().startswith(trial_folders)
            if in_a_trial and not any(map(_is_keeper, [process, *process.parents()])):
                yield process.pid


def _is_keeper(process: psutil.Process) -> bool:
    with suppress(psutil.AccessDenied, SystemError):  # psutil 7.2 raises the last for some processes on macOS
        return any(Path(argument).name == KEEPER.name for argument in process.cmdline())
    return False


def _check_sandbox() -> Diagnosis:
    sandbox = choose_sandbox()
    self_test(sandbox, [], "cpu")
    return Diagnosis(
        "ok", f"{sandbox.name} keeps files, other processes and the network out of reach; memory can be read"
    )


def _check_gpu(store: BuildStore, given: Sequence[Path]) -> Diagnosis:
    if not given and describe_machine("none").macos is None:
        return Diagnosis("warn", "not a Mac: run reports with --device cpu")
    pythons = given or store.cached(CACHED_BUILDS_TO_TRY)
    if not pythons:
        return Diagnosis("warn", "not tested, as no build is cached yet: pass --build PYTHON")
    for python in pythons:
        with store.provide(BuildRequest(name="doctor", python=str(python))) as build:
            finding = _check_gpu_with(build)
        if finding.status == "ok":
            break
    return finding


def _check_gpu_with(build: Build) -> Diagnosis:
    fault = gpu_fault(choose_sandbox(), build)
    if fault is None:
        return Diagnosis("ok", f"torch {build.version} computes on it inside the sandbox")
    if gpu_fault(choose_sandbox(enabled=False), build) is None:
        advice = """`log stream --predicate 'sender == "Sandbox"'` names what seatbelt.sb must allow"""
        return Diagnosis("FAIL", f"it works outside the sandbox but not inside ({fault}): {advice}")
    advice = "use Apple Silicon with a macOS that this torch supports, from a logged-in session"
    return Diagnosis("FAIL", f"torch {build.version} cannot use it ({fault}): {advice}")
