"""What a person sees while a trial runs. It is read from the trial's files, so showing it costs the trial nothing."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from pathlib import Path

from repro_runner.probe.counters import COUNTER_NAMES
from repro_runner.probe.journal import EVENTS_FILE, NOT_MEASURED, SAMPLE, SAMPLES_FILE, STACK_FILE, event_in_words

OUTPUT_FILES = {"stdout": "stdout.txt", "stderr": "stderr.txt"}
FIRST_PROGRESS_SECONDS, PROGRESS_SECONDS = 2, 10


def tell(text: str) -> None:
    print(f"[repro] {text}", file=sys.stderr, flush=True)


def size_in_words(count: float) -> str:
    for name, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= scale:
            return f"{count / scale:,.1f} {name}"
    return f"{count:,.0f} bytes"


class TrialView:
    """Shows the progress of any trial, and with `is_echoed` its output and events as well."""

    def __init__(self, folder: Path, is_echoed: bool) -> None:
        self._folder, self._is_echoed = folder, is_echoed
        self._started = self._last_progress = time.monotonic()
        self._has_shown_a_sample = False
        self._positions: dict[str, int] = {}
        self._unfinished_event = b""

    def refresh(self) -> None:
        if self._is_echoed:
            self._echo()
        waited = time.monotonic() - self._last_progress
        sample = self._last_sample() if waited > FIRST_PROGRESS_SECONDS else None
        if waited > PROGRESS_SECONDS or (sample and not self._has_shown_a_sample):
            self._last_progress, self._has_shown_a_sample = time.monotonic(), sample is not None
            tell(f"after {self._last_progress - self._started:.0f} s: {sample or 'still running'}")

    def _echo(self) -> None:
        streams = {OUTPUT_FILES["stdout"]: sys.stdout, OUTPUT_FILES["stderr"]: sys.stderr, STACK_FILE: sys.stderr}
        *lines, self._unfinished_event = (self._unfinished_event + self._news_in(EVENTS_FILE)).split(b"\n")
        for name, stream in streams.items():
            stream.buffer.write(self._news_in(name))
            stream.flush()
        for line in lines:
            with contextlib.suppress(ValueError):
                facts = json.loads(line)
                if facts.get("status") != "checked":  # a person wants to read only of the ops that are not right
                    tell(event_in_words(facts.pop("event"), facts))

    def _news_in(self, name: str) -> bytes:
        with contextlib.suppress(FileNotFoundError), (self._folder / name).open("rb") as file:
            file.seek(self._positions.get(name, 0))
            news = file.read()
            self._positions[name] = file.tell()
            return news
        return b""

    def _last_sample(self) -> str | None:
        with contextlib.suppress(OSError), (self._folder / SAMPLES_FILE).open("rb") as file:
            samples = os.fstat(file.fileno()).st_size // SAMPLE.size
            file.seek((samples - 1) * SAMPLE.size)  # with no sample yet, this is the OSError
            _, iteration, *counters = SAMPLE.unpack(file.read(SAMPLE.size))
            measured = [(name, count) for name, count in zip(COUNTER_NAMES, counters) if count != NOT_MEASURED]
            sizes = ", ".join(f"{name} {size_in_words(count)}" for name, count in measured)
            return f"iteration {iteration:,}, {sizes}"
        return None
