"""Parsing is quick for a typical report, and linear up to ten times GitHub's largest body.

Run `python -m tests.benchmarks.parsing`. Times are CPU seconds, the least of a few runs, so that load matters little.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from triagebot.report import parse
from triagebot.report.thread import Thread

REPORTS = Path(__file__).parents[1] / "reports"
LARGEST_BODY = 65_536
TYPICAL_SECONDS = 0.05
# Ten times the text takes 10 times as long if parsing is linear and 100 times if it is quadratic. Up to twice the
# linear cost is left for the garbage collector and the processor's caches.
MOST_GROWTH = 20
NEGLIGIBLE_SECONDS = 0.005  # a shorter time is mostly the fixed cost, and its ratio is noise

REPRO = '```python\nimport torch\nx = torch.ones(3, device="mps")\nprint(x.sum())\n```\n'
Shape = Callable[[int], str]


def repeated(unit: str, before: str = "", after: str = "") -> Shape:
    """`@@` in the unit counts up, so that names differ."""

    def body(size: int) -> str:
        units = (unit.replace("@@", f"{number:06}") for number in range(size // len(unit.replace("@@", "000000"))))
        return before + "".join(units) + after

    return body


SHAPES: dict[str, Shape] = {
    "prose": repeated("The result on MPS is wrong, but the CPU is fine with `torch.sum`.\n", REPRO),
    "one line of prose": repeated("memory is not 10 MB ", REPRO),
    "one program": repeated("y@@ = x.add(1).relu()\n", "```\nimport torch\nx = torch.ones(3).to('mps')\n", "```"),
    "code and output": repeated("print(x + @@)\ntensor([2.], grad_fn=<A>)\n", "```\nimport torch\nx = 1\n", "```"),
    "remarks": repeated("print(x + @@)  # tensor([[2.],\n# [3.]])\n", "```\nimport torch\nx = 1\n", "```"),
    "unfenced code": repeated("y@@ = torch.ones(3, device='mps')\n"),
    "many programs": repeated(f"This fails:\n{REPRO}"),
    "many cases": repeated("This fails too:\n" + REPRO.replace("ones(3", "ones(1@@")),
    "many continuations": repeated("Also wrong:\n```\nprint(x.add(1@@))\n```\n```\ntensor([1.])\n```\n", REPRO),
    "many cells": repeated("```\ny@@ = x.add(1)\n```\n", REPRO),
    "many fragments": repeated("```\nx.add(z@@)\n```\n", REPRO),
    "transcript": repeated(">>> x + @@\ntensor([1.])\n", "```\n>>> x = torch.ones(1, device='mps')\n", "```"),
    "traceback": repeated('  File "a.py", line 1, in f\n    f()\n', f"{REPRO}```\n", "RuntimeError: deep\n```"),
    "log": repeated("step @@: rss 219.6 MB\n", f"{REPRO}```\n", "```"),
    "commands": repeated("$ A_B=1 python repro.py --size @@\n", f"{REPRO}```\n", "```"),
    "plots and bars": repeated("for i in tqdm(x): plt.plot(x.sin())\n", "```\nx = torch.ones(1)\n", "```"),
    "open brackets": repeated("x = f(\n"),
    "open quotes": repeated('python -c "a\n'),
    "calls in sentences": repeated("Run torch.ones(1@@, device='mps').sum() and `x@@ = torch.ones(1).to('mps')`.\n"),
    "bare names": repeated("y@@ = softmax(randn(1@@), 0)\n", "```\nx = ones(1, device='mps')\n", "```"),
    "backticks": repeated("`a ``b "),
    "fences": repeated("```\n"),
    "nested quotes and lists": repeated("> - > - a\n"),
    "open comments and tags": repeated("<!-- <pre <b "),
    "spaces": repeated(" ", "a", "b"),
    "blank lines": repeated("\n", "x = 1", "b"),
    "one word": repeated("a"),
    "digits": repeated("1."),
}


def seconds(thread: Thread, runs: int) -> float:
    def once() -> float:
        started = time.process_time()
        parse(thread)
        return time.process_time() - started

    return min(once() for _ in range(runs))


def typical_reports() -> bool:
    texts = [path.with_suffix(".md").read_text().partition("\n") for path in sorted(REPORTS.glob("*.toml"))]
    times = [seconds(Thread(title=title.removeprefix("# "), body=body), runs=3) for title, _, body in texts]
    print(f"{len(times)} reports: median {statistics.median(times) * 1000:.1f} ms, slowest {max(times) * 1000:.1f} ms")
    return max(times) < TYPICAL_SECONDS


def is_linear(name: str, shape: Shape) -> bool:
    small = seconds(Thread(title="Wrong on MPS", body=shape(LARGEST_BODY)), runs=2)
    large = seconds(Thread(title="Wrong on MPS", body=shape(10 * LARGEST_BODY)), runs=1)
    growth = large / max(small, NEGLIGIBLE_SECONDS)
    print(f"{name:<26}{small:>8.3f} s{large:>8.2f} s{growth:>8.1f}x", flush=True)
    return growth <= MOST_GROWTH


def main() -> int:
    met = [typical_reports()]
    print(f"{'a body of':<26}{'65,536':>10}{'655,360':>10}{'growth':>9}")
    met += [is_linear(name, shape) for name, shape in SHAPES.items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
