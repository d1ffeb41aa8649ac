"""How much `diagnose` and `memray run --native` slow one training loop, on the CPU. Needs the test extra."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROUNDS = 3
# Its ops are small, so that what a tool adds to each call is as large a part of a step as it gets.
APPLICATION = """
import pathlib, statistics, time, torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(200, 4))
optimizer = torch.optim.AdamW(model.parameters())
images, labels, seconds = torch.randn(8, 3, 12, 12), torch.randint(0, 4, (8,)), []
for _ in range(2000):
    started = time.perf_counter()
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(images), labels).backward()
    optimizer.step()
    seconds.append(time.perf_counter() - started)
pathlib.Path("seconds").write_text(str(statistics.mean(seconds[200:])))
"""
TOOLS = {
    "plain": [],
    "diagnose": ["-m", "triagebot", "diagnose", "--device", "cpu", "--seconds", "600", "--", sys.executable],
    "memray": ["-m", "memray", "run", "--native", "--quiet", "--force", "--output", "allocations.bin"],
}


def seconds_of_a_step(tool: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.py").write_text(APPLICATION)
        subprocess.run([sys.executable, *tool, "main.py"], cwd=folder, check=True, capture_output=True)
        return float(Path(folder, "seconds").read_text())


def main() -> bool:
    rounds = [{name: seconds_of_a_step(tool) for name, tool in TOOLS.items()} for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(each[name] / each["plain"] for each in rounds) for name in ("diagnose", "memray"))
    print(f"a step takes {ours:.2f} times as long under diagnose (bar: the {theirs:.2f} of memray run --native)")
    return ours < theirs


if __name__ == "__main__":
    sys.exit(not main())
