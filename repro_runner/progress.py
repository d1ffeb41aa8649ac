"""Says how a long trial is going, so that a run is never silent for long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from repro_runner.judge.launching import SAMPLES_BYTES, TrialRequest
from repro_runner.probe.journal import SAMPLE, SAMPLES_FILE
from repro_runner.probe.plan import Plan
from repro_runner.records.base import COUNTERS
from repro_runner.sandbox import read_untrusted

QUIET_SECONDS = 10


@contextmanager
def reporting_on(request: TrialRequest, folder: Path, seconds: float, say: Callable[[str], None]) -> Iterator[None]:
    """Says a line now and then until the block ends. The trial is in the folder, and is ended after `seconds`."""
    has_ended, began = threading.Event(), time.monotonic()

    def report() -> None:
        while not has_ended.wait(QUIET_SECONDS):
            samples = read_untrusted(folder / SAMPLES_FILE, SAMPLES_BYTES)
            say(f"{request.launcher.label}: {so_far(request.plan, samples, time.monotonic() - began, seconds)}")

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        has_ended.set()
        reporter.join()


def so_far(plan: Plan, samples: bytes, elapsed: float, seconds: float) -> str:
    """Gives the rate over the later half of the loop that is running, if there is one, and the time left."""
    rows = list(SAMPLE.iter_unpack(samples[: len(samples) // SAMPLE.size * SAMPLE.size]))
    rows = [row for row in rows if row[0] == rows[-1][0]]
    middle, last = (rows[len(rows) // 2], rows[-1]) if rows else ((0, 0), (0, 0))
    wanted, budget, is_cut_by_count = plan.iterations, plan.seconds, not plan.to_end
    if last[1] <= max(middle[1], 0) or (is_cut_by_count and last[1] >= wanted):
        return f"still running after {elapsed:.0f} s, at most {max(seconds - elapsed, 0):.0f} s left"
    gains = {counter: now - then for counter, now, then in zip(COUNTERS, last[2:], middle[2:], strict=True)}
    counter = max(gains, key=lambda name: gains[name])
    rate = gains[counter] / (last[1] - middle[1])
    growth = f"{counter} +{rate / 1024:,.1f} KiB per iteration" if rate >= 100 else "level"
    left = budget - elapsed if elapsed < budget else seconds - elapsed
    if is_cut_by_count:
        left = min(left, elapsed * (wanted - last[1]) / last[1])
    return f"{last[1]:,} iterations, {growth} so far, about {max(left, 1):.0f} s left"
