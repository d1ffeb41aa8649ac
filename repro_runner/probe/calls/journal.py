"""The files through which the runner instructs the recorder and the replayer, and they answer."""

from __future__ import annotations

import json
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from repro_runner.probe.journal import CALLS_FILE, UNDER_WAY_FILE

INSTRUCTIONS_FILE = "instructions.json"


class CallJournal:
    """Each write goes straight to a file, so it survives a crash."""

    def __init__(self, folder: Path | None) -> None:
        folder = folder or Path()
        self.instructions: dict[str, Any] = json.loads((folder / INSTRUCTIONS_FILE).read_text("utf-8"))
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._calls, self._under_way = (os.open(folder / name, flags, 0o600) for name in (CALLS_FILE, UNDER_WAY_FILE))

    def note(self, **facts: object) -> None:
        os.write(self._calls, json.dumps(facts).encode() + b"\n")

    @contextmanager
    def under_way(self, **facts: object) -> Iterator[None]:
        """The file is a stack, so a process that dies leaves in it the calls that had not returned."""
        length = os.fstat(self._under_way).st_size
        os.write(self._under_way, json.dumps(facts).encode() + b"\n")
        try:
            yield
        finally:
            os.ftruncate(self._under_way, length)
