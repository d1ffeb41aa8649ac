"""How much growth means something on each counter, and the words that the two ways of reading a curve share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from repro_runner.judge.trend.stretch import Slope, Stretch
from repro_runner.records.base import Counter

Kind = Literal["leak", "flat", "unsure"]

KIB = 2**10
WARM_UP = 0.1  # lazy initialisation and the first heaps fall in this share of a run, which is never judged
LATE = 0.5  # what a run does from here on decides: caches may take this long to fill


@dataclass(frozen=True)
class Scale:
    """Bytes of growth: up to `negligible` is flat whatever its shape, and under `convincing` is never a leak."""

    negligible: float
    convincing: float
    step: float
    """A lone rise of this size may be the first of a staircase."""


SCALES: dict[Counter, Scale] = {
    # An exact sum of live tensors: four bytes kept in each of a few hundred iterations are a leak.
    "allocated": Scale(negligible=256, convincing=KIB, step=KIB),
    # Metal's own buffers come in 16 KiB pages. A healthy run on a Mac crept by a third of a MiB.
    "driver": Scale(negligible=64 * KIB, convincing=512 * KIB, step=512 * KIB),
    # malloc extends its heap by 128 KiB at a time, and Python takes 1 MiB arenas, a few at a time.
    "process": Scale(negligible=320 * KIB, convincing=1024 * KIB, step=4096 * KIB),
}


@dataclass(frozen=True)
class Reading:
    kind: Kind
    stretch: Stretch
    """The part of the curve that the slope describes."""
    slope: Slope
