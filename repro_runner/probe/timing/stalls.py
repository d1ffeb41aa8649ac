"""Hangs: when one statement of the program takes too long, dump the stack and exit."""

from __future__ import annotations

import faulthandler
import sys
import threading
import time
import traceback
from types import CodeType, FrameType
from typing import Any

from repro_runner.probe.failures import is_in_program
from repro_runner.probe.watcher import Watcher


class StallWatcher(Watcher):
    _armed_at = float("-inf")

    def watch(self, code: CodeType) -> None:
        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            self._postpone()
            return on_line

        sys.settrace(lambda frame, *_: on_line if is_in_program(frame) else None)
        try:
            super().watch(code)
            # Reporters show a hang by giving up on a thread.
            for thread in threading.enumerate():
                frame = sys._current_frames().get(thread.ident or 0)
                if frame and any(is_in_program(caller) for caller, _ in traceback.walk_stack(frame)):
                    thread.join()
        finally:
            sys.settrace(None)
            faulthandler.cancel_dump_traceback_later()

    def _postpone(self) -> None:
        """faulthandler's timer needs no GIL, but setting it starts a thread, so it is not set on every line."""
        slack = self.plan.stall_seconds / 20
        if time.monotonic() - self._armed_at > slack:
            self._armed_at = time.monotonic()
            faulthandler.dump_traceback_later(self.plan.stall_seconds + slack, exit=True, file=self.journal.stack_file)
