"""A three-build verdict on a wrong result, against the same verdict by an earlier commit.

    python -m tests.benchmarks.verdict_run [COMMIT]

Each side is timed from the start of the command to its answer, so the op's neighbours count too.
Needs Linux, the test extra and this repository's history.
"""

import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.simulator import make_build

ROOT = Path(__file__).parents[2]
REPORT = ROOT / "tests" / "reports" / "wrong-softplus-after-moveaxis.md"
BUILDS = {"reported": ("2.3.1", ["softplus:wrong:1"]), "stable": ("2.4.0", []), "nightly": ("2.5.0.dev20240801", [])}
FIRST_RELEASE = "11971cf"
BAR = 2


def unpack(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def timed_verdict(checkout: Path, flags: list[str], out: Path) -> tuple[float, str, int]:
    """The wall time, the verdict, and how many processes ran a trial."""
    command = [sys.executable, "-m", "triagebot", "run", str(REPORT), *flags, "--out", str(out), "--json"]
    for package in ("triagebot", "repro_runner"):  # as an installation does
        compileall.compile_dir(checkout / package, quiet=1)
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)
    return time.perf_counter() - started, json.loads(done.stdout)["verdict"], len(list(out.glob("logs/*")))


def main(commit: str = FIRST_RELEASE) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        scratch, flags = Path(folder), []
        for name, (version, faults) in BUILDS.items():
            python = make_build.write_venv(scratch / name, version, [*map(make_build.fault, faults)])
            subprocess.run([python, "-c", "import torch"], check=True)  # so that neither side reads a cold disk
            flags.append(f"--build={name}={python}")
        runs = {
            commit: timed_verdict(unpack(commit, scratch / "earlier"), flags, scratch / "before"),
            "this checkout": timed_verdict(ROOT, flags, scratch / "after"),
        }
    for name, (seconds, verdict, trials) in runs.items():
        print(f"{name}: {verdict} in {seconds:.1f} s, from {trials} processes")
    sooner = runs[commit][0] / runs["this checkout"][0]
    print(f"sooner: {sooner:.2f} times on {os.cpu_count()} cores (bar: {BAR})")
    return sooner >= BAR and all(verdict == "fixed_in_stable" for _, verdict, _ in runs.values())


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:2]))
