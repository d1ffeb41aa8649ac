"""What a trial leaves behind. Each write goes straight to a file, so it survives a kill and takes no memory."""

from __future__ import annotations

import json
import os
import struct
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

EVENTS_FILE, SAMPLES_FILE, STACK_FILE, PROGRAM_FILE = "events.jsonl", "samples.bin", "stack.txt", "program.py"
CALLS_FILE, UNDER_WAY_FILE = "calls.jsonl", "under-way.jsonl"
SAMPLE = struct.Struct("<5q")  # loop number, iteration, then the allocated, driver and process counters
NOT_MEASURED = -1
STDERR = 2


def event_in_words(event: str, facts: dict[str, object]) -> str:
    shown = ", ".join(f"{name}={value}" for name, value in facts.items() if value is not None)
    return f"{event}: {shown}" if shown else event


def json_line(facts: dict[str, object]) -> bytes:
    return json.dumps(facts).encode() + b"\n"


class Journal:
    """With no folder, a person is running the script. Events are then printed, and the rest is dropped."""

    def __init__(self, folder: Path | None) -> None:
        def open_file(name: str) -> int | None:
            return os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if folder else None

        self.folder = folder
        self._events, self._samples = open_file(EVENTS_FILE), open_file(SAMPLES_FILE)
        self._calls, self._under_way = open_file(CALLS_FILE), open_file(UNDER_WAY_FILE)
        self.stack_file = open_file(STACK_FILE) or STDERR
        self._lines_under_way: list[bytes] = []
        self._lock = threading.RLock()

    def note(self, event: str, **facts: object) -> None:
        if self._events is not None:
            os.write(self._events, json_line({"event": event, **facts}))
        else:
            os.write(STDERR, f"[repro] {event_in_words(event, facts)}\n".encode(errors="replace"))

    def note_call(self, **facts: object) -> None:
        """Notes what is known of one call. It may hold megabytes of values, which would crowd out the events."""
        if self._calls is not None:
            os.write(self._calls, json_line(facts))

    @contextmanager
    def under_way(self, **facts: object) -> Iterator[None]:
        """Keeps the facts on file while the block runs, so a process that dies leaves what it was doing."""
        if self._under_way is None:
            yield
            return
        line, lines = json_line(facts), self._lines_under_way
        with self._lock:
            lines.append(line)
            os.write(self._under_way, line)
        try:
            yield
        finally:
            with self._lock:
                position = lines.index(line)
                del lines[position]
                os.ftruncate(self._under_way, sum(map(len, lines[:position])))
                for of_another_thread in lines[position:]:
                    os.write(self._under_way, of_another_thread)

    def sample(self, loop: int, iteration: int, counters: tuple[int, int, int]) -> None:
        if self._samples is not None:
            os.write(self._samples, SAMPLE.pack(loop, iteration, *counters))
