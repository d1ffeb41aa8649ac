"""Says how a long trial is going, so that a run is never silent for long."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from repro_runner.judge.events import LoopBegan, read_events
from repro_runner.judge.launching import JOURNAL_BYTES, SAMPLES_BYTES, TrialRequest
from repro_runner.probe.journal import EVENTS_FILE, SAMPLE, SAMPLES_FILE
from repro_runner.probe.plan import Plan
from repro_runner.records.base import COUNTERS
from repro_runner.records.checking import checked
from repro_runner.sandbox import read_untrusted

QUIET_SECONDS = 10
LOOK_SECONDS = 1


@contextmanager
def reporting_on(request: TrialRequest, folder: Path, seconds: float, say: Callable[[str], None]) -> Iterator[None]:
    """Says a line now and then until the block ends. The trial is in the folder, and is ended after `seconds`."""
    has_ended, began = threading.Event(), time.monotonic()

    def report() -> None:
        said_at = began
        first_seen: dict[int | None, float] = {}
        while not has_ended.wait(LOOK_SECONDS):
            now, samples = time.monotonic(), read_untrusted(folder / SAMPLES_FILE, SAMPLES_BYTES)
            # A loop's time counts from its own start, which can be long after the trial's.
            in_loop = now - first_seen.setdefault(_last_loop(samples), now)
            if now - said_at >= QUIET_SECONDS:
                said_at = now
                unit = _unit_of(_last_loop(samples), read_untrusted(folder / EVENTS_FILE, JOURNAL_BYTES))
                say(f"{request.launcher.label}: {so_far(request.plan, samples, now - began, in_loop, seconds, unit)}")

    reporter = threading.Thread(target=report, daemon=True)
    try:
        reporter.start()
        yield
    finally:
        has_ended.set()
        if reporter.is_alive():  # Ctrl-C may have come before it started
            reporter.join()


def _last_loop(samples: bytes) -> int | None:
    count = len(samples) // SAMPLE.size
    return SAMPLE.unpack_from(samples, (count - 1) * SAMPLE.size)[0] if count else None


def _unit_of(loop: int | None, journal: bytes) -> str:
    events = read_events(journal, checked)
    units = (each.unit(events) for each in events if isinstance(each, LoopBegan) and each.number == loop)
    return next(units, "iteration")


def so_far(plan: Plan, samples: bytes, elapsed: float, in_loop: float, seconds: float, unit: str) -> str:
    """Gives the rate over the later half of the loop that is running, if there is one, and the time left."""
    rows = list(SAMPLE.iter_unpack(samples[: len(samples) // SAMPLE.size * SAMPLE.size]))
    rows = [row for row in rows if row[0] == rows[-1][0]]
    middle, last = (rows[len(rows) // 2], rows[-1]) if rows else ((0, 0), (0, 0))
    wanted, budget, is_cut_by_count = plan.iterations, plan.seconds, not plan.to_end
    at_most = f"at most {max(seconds - elapsed, 0):.0f} s left"
    if last[1] <= max(middle[1], 0) or (is_cut_by_count and last[1] >= wanted):
        return f"still running after {elapsed:.0f} s, {at_most}"
    gains = {counter: now - then for counter, now, then in zip(COUNTERS, last[2:], middle[2:], strict=True)}
    counter = max(gains, key=lambda name: gains[name])
    rate = gains[counter] / (last[1] - middle[1])
    growth = f"{counter} +{rate / 1024:,.1f} KiB per {unit}" if rate >= 100 else "level"
    early_end = plan.task.get("early_end")
    if early_end and last[1] <= early_end["iterations"] and rate > early_end["rate"]:
        wanted, is_cut_by_count = early_end["iterations"], True
    left = min(budget - in_loop, in_loop * (wanted - last[1]) / last[1] if is_cut_by_count else budget)
    how_long = f"about {max(left, 1):.0f} s left" if in_loop < budget else at_most
    return f"{last[1]:,} {unit}s, {growth} so far, {how_long}"
