"""Whether a recorded memory curve leaks."""

from pathlib import Path

from repro_runner.judge.trend import Trend, judge
from triagebot.curve_csv import read_curve


def judge_curve(path: Path | str) -> Trend:
    """The file is a CSV of iterations and byte counters, as `triagebot run --out` writes them."""
    samples = read_curve(Path(path))
    return judge(samples.iterations, samples.counters)
