"""What sampling three counters adds to an iteration of 1 ms, on a simulated build. Needs Linux and the test extra."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.simulator import make_build
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script

# The probe leaves loops in a function named `forward` alone, so one process can alternate between the two.
PROGRAM = """
import json, time, torch
x = torch.ones(64, 64, device="mps")

def step():
    started = time.perf_counter()
    x @ x
    while time.perf_counter() - started < 0.001:
        pass
    return started

def sampled(starts):
    for _ in range(500):
        starts.append(step())
    return starts

def forward(starts):
    for _ in range(500):
        starts.append(step())
    return starts

print(json.dumps([(sampled([]), forward([])) for _ in range(10)]))
"""


def typical_iteration(starts: list[float]) -> float:
    """The median: every iteration is sampled, and only some are interrupted by other work."""
    return statistics.median(after - before for before, after in itertools.pairwise(starts))


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        python, script = make_build.write_venv(Path(scratch, "build"), "2.13.0", []), Path(scratch, "repro.py")
        script.write_text(render_script(ReproSpec(symptom="leak", runnable=True, code=PROGRAM)))
        command = [python, script, "--journal", scratch, "--iterations", "500", "--settle-seconds", "0"]
        rounds = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        samples = Path(scratch, "samples.bin").stat().st_size // 40
    added = statistics.median(typical_iteration(sampled) / typical_iteration(plain) for sampled, plain in rounds) - 1
    print(f"the probe adds {added:.2%} to a 1 ms iteration (bar: 3%); median of 10 rounds, {samples} samples")
    return added < 0.03 and samples >= 5000


if __name__ == "__main__":
    sys.exit(not main())
