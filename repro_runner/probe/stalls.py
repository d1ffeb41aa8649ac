"""Hangs: when one statement of the program takes too long, dump the stack and exit."""

from __future__ import annotations

import faulthandler
import sys
import time
from types import CodeType, FrameType
from typing import Any

from repro_runner.probe.watcher import Watcher


class StallWatcher(Watcher):
    _armed_at = float("-inf")

    def watch(self, code: CodeType) -> None:
        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            self._postpone()
            return on_line

        sys.settrace(lambda frame, *_: on_line if frame.f_code.co_filename == code.co_filename else None)
        try:
            super().watch(code)
        finally:
            sys.settrace(None)
            faulthandler.cancel_dump_traceback_later()

    def _postpone(self) -> None:
        """faulthandler's timer needs no GIL, but setting it starts a thread, so it is not set on every line."""
        slack = self.plan.stall_seconds / 20
        if time.monotonic() - self._armed_at > slack:
            self._armed_at = time.monotonic()
            faulthandler.dump_traceback_later(self.plan.stall_seconds + slack, exit=True, file=self.journal.stack_file)
