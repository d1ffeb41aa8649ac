"""What a trial leaves behind. Each write goes straight to a file, so it survives a kill and takes no memory."""

from __future__ import annotations

import json
import os
import struct
from pathlib import Path

EVENTS_FILE, SAMPLES_FILE, STACK_FILE, PROGRAM_FILE = "events.jsonl", "samples.bin", "stack.txt", "program.py"
CALLS_FILE, UNDER_WAY_FILE = "calls.jsonl", "under-way.jsonl"
REFERENCE_FILE = "reference.txt"
SAMPLE = struct.Struct("<5q")  # loop number, iteration, then the allocated, driver and process counters
NOT_MEASURED = -1
STDERR = 2


def event_in_words(event: str, facts: dict[str, object]) -> str:
    shown = ", ".join(f"{name}={value}" for name, value in facts.items() if value is not None)
    return f"{event}: {shown}" if shown else event


class Journal:
    """With no folder, a person is running the script, and events are printed instead."""

    def __init__(self, folder: Path | None) -> None:
        def open_file(name: str) -> int | None:
            return os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if folder else None

        self._events, self._samples = open_file(EVENTS_FILE), open_file(SAMPLES_FILE)
        self.stack_file = open_file(STACK_FILE) or STDERR

    def note(self, event: str, **facts: object) -> None:
        if self._events is not None:
            os.write(self._events, json.dumps({"event": event, **facts}).encode() + b"\n")
        else:
            os.write(STDERR, f"[repro] {event_in_words(event, facts)}\n".encode(errors="replace"))

    def sample(self, loop: int, iteration: int, counters: tuple[int, int, int]) -> None:
        if self._samples is not None:
            os.write(self._samples, SAMPLE.pack(loop, iteration, *counters))
