"""`triagebot judge`: whether memory curves leak."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from repro_runner.judge.trend import Trend


def judge(
    curves: Annotated[list[Path], typer.Argument(metavar="CURVE.csv...", help="Curves, as `run --out` writes them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")] = False,
) -> None:
    """Say of each memory curve whether it is a leak, flat or unsure, and at what rate it grows."""
    from triagebot.usecases.judging import judge_curve  # numpy would slow the start of every other command

    # Every file is judged first, so that a bad one cannot leave a list of answers that looks whole.
    for path, found in [(path, judge_curve(path)) for path in curves]:
        typer.echo(_as_json(path, found) if as_json else _as_text(path, found))


def _as_json(path: Path, trend: "Trend") -> str:
    return json.dumps(
        {
            "file": str(path),
            "trend": trend.kind,
            "counter": trend.counter,
            "bytes_per_iteration": trend.bytes_per_iteration,
            "interval": trend.interval,
            "noise_floor": trend.noise_floor,
        }
    )


def _as_text(path: Path, trend: "Trend") -> str:
    from triagebot.answer.units import size

    if trend.kind == "flat":
        return f"{path}: flat, any growth in {trend.counter} is under {size(trend.noise_floor)} per iteration"
    rate, low, high = map(size, (trend.bytes_per_iteration, *trend.interval))
    return f"{path}: {trend.kind}, {trend.counter} changes by {rate} per iteration ({low} to {high})"
