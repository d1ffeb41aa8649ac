"""A whole leak run against the reporter's script run to its end, on the same three simulated builds.

    python -m tests.benchmarks.leak_run [--lstm-kernel]

The script's time is extrapolated from a sample of its iterations. A clear build always takes the full time budget, so
the ratio depends on how long an iteration takes. The bar is for the simulator's LSTM of small ops, and `--lstm-kernel`
measures its faster one. Needs Linux and the test extra.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.simulator import make_build
from triagebot.sources import load_spec

REPORT = Path(__file__).parents[2] / "examples" / "lstm-leak.md"
LEAK = "lstm:driver_leak:800000"
# The leaking builds run out of memory at the first count; the fixed one runs the whole loop.
BUILDS = {
    "reported": ("2.5.1", [LEAK], 27_369),
    "stable": ("2.6.0", [LEAK], 27_369),
    "nightly": ("2.7.0.dev20250125", [], 100_000),
}
SAMPLED_ITERATIONS = 500
BAR = 30


def script_seconds(python: Path, iterations: int) -> float:
    code = load_spec(str(REPORT)).code.replace("100000", str(iterations))
    started = time.perf_counter()
    subprocess.run([python, "-c", code], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def extrapolated_seconds(python: Path, iterations: int) -> float:
    start_up = script_seconds(python, 0)
    return start_up + (script_seconds(python, SAMPLED_ITERATIONS) - start_up) * iterations / SAMPLED_ITERATIONS


def run_triagebot(pythons: dict[str, Path], out: Path) -> tuple[float, int]:
    """Its wall time, and the peak memory of its own process."""
    flags = [f"--build={name}={python}" for name, python in pythons.items()]
    command = [sys.executable, "-m", "triagebot", "run", str(REPORT), *flags, "--out", str(out)]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            high_water = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(high_water[1]) * 1024 if high_water else peak
            time.sleep(0.02)
    return time.perf_counter() - started, peak


def main(has_lstm_kernel: bool) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        pythons = {
            name: make_build.write_venv(
                Path(scratch, name), version, [*map(make_build.fault, faults)], has_lstm_kernel=has_lstm_kernel
            )
            for name, (version, faults, _) in BUILDS.items()
        }
        by_hand = sum(extrapolated_seconds(pythons[name], iterations) for name, (_, _, iterations) in BUILDS.items())
        seconds, peak = run_triagebot(pythons, out)
        result = json.loads((out / "result.json").read_text())
        in_trials = sum(float(re.search(r"after ([\d.]+) s", log.read_text())[1]) for log in out.glob("logs/*"))
    sooner, own_share = by_hand / seconds, 1 - in_trials / seconds
    print(f"verdict: {result['verdict']}, in {seconds:.0f} s; the script to its end: {by_hand:.0f} s (extrapolated)")
    print(f"sooner: {sooner:.1f} times (bar: {BAR})")
    print(f"time outside trials, the sandbox's self-test included: {own_share:.1%} (bar: 10%)")
    print(f"triagebot's peak memory: {peak / 1e6:.0f} MB (bar: 200)")
    is_right = (result["verdict"], result["builds"]["stable"]["leak_cause"]) == ("fixed_in_nightly", "per_call")
    return is_right and sooner >= BAR and own_share < 0.1 and peak < 200e6


if __name__ == "__main__":
    sys.exit(not main("--lstm-kernel" in sys.argv))
