"""A verdict on a leak that is keyed by shape, against one on the same program leaking on each call.

Needs Linux and the test extra.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.simulator import make_build

REPORT = """# Memory grows on MPS with inputs of any length

```python
import random
import torch

mix = torch.nn.Conv1d(16, 16, 3, padding=1).to("mps")
with torch.no_grad():
    for request in range(5000):
        x = torch.randn(random.randint(1, 40), 16, random.randint(8, 300), device="mps")
        scores = mix(x).relu().mean(2).softmax(-1)
```
"""
FAULTS = {"per_call": "convolution:driver_leak:200000", "per_shape": "convolution:driver_cache:200000"}
BAR = 1.5


def timed_verdict(report: Path, python: Path) -> tuple[float, str | None]:
    """Returns the wall time, and the cause that was named."""
    command = [sys.executable, "-m", "triagebot", "run", str(report), f"--build=stable={python}", "--json"]
    started = time.perf_counter()
    printed = subprocess.run(command, check=True, capture_output=True).stdout
    return time.perf_counter() - started, json.loads(printed)["builds"]["stable"]["leak_cause"]


def main() -> bool:
    seconds, named = {}, {}
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.md")
        report.write_text(REPORT)
        for cause, fault in FAULTS.items():
            python = make_build.write_venv(Path(scratch, cause), "2.13.0", [make_build.fault(fault)])
            seconds[cause], named[cause] = timed_verdict(report, python)
            print(f"{cause}: named {named[cause]}, in {seconds[cause]:.0f} s")
    ratio = seconds["per_shape"] / seconds["per_call"]
    print(f"by shape over on each call: {ratio:.2f} times (bar: {BAR})")
    return ratio <= BAR and all(cause == name for cause, name in named.items())


if __name__ == "__main__":
    sys.exit(not main())
