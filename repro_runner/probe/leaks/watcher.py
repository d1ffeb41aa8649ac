"""Makes the one pass over the first iterations of the program's loops, and then proves its suspects."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from types import CodeType

from repro_runner.probe.counters import COUNTER_NAMES
from repro_runner.probe.interception import in_every_thread
from repro_runner.probe.leaks.causes import CauseFinder, OutOfTimeForReplays
from repro_runner.probe.leaks.one_pass import OpPass
from repro_runner.probe.leaks.tally import Suspect, Tally
from repro_runner.probe.loops import Site
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.watcher import MemoryWatcher

SEEN_SHARE = 0.8  # of the expected growth; with less, an op that leaks may be yet to run


class LeakingCallsWatcher(MemoryWatcher):
    """Its task gives the `line` of the loop that grew, and its `rates` by counter. Replays get the plan's seconds.

    While that loop has not grown, the pass goes on, up to `most_iterations` and `seconds_to_look`.
    """

    def watch(self, code: CodeType) -> None:
        self._leak = self.plan.task
        self._tallies: dict[LoopRun, tuple[int, Tally]] = {}  # each with its loop's line
        self._when_warm: dict[LoopRun, tuple[int, int, int]] = {}
        self._end_of_looking = time.monotonic() + self._leak["seconds_to_look"]
        one_pass = OpPass(self.plan.device, self._current_tally, lambda file: file == code.co_filename)
        # The code after a loop may fail, since the loop was cut short.
        with one_pass.watching(), in_every_thread(one_pass.watching_thread), suppress(Exception, SystemExit):
            super().watch(code)
            if all(line != self._leak["line"] for line, _ in self._tallies.values()):
                self._repeat_program(code)
        self.journal.note("calls_watched", python="{}.{}".format(*sys.version_info))
        leading, others = self._suspects()
        finder = CauseFinder(self.plan.device, self._leak["rates"], self.plan.seconds)
        try:
            for leak in finder.leaks_among(leading):
                self.journal.note_call(**leak.as_fields())
            for leak in finder.lasting_leaks_among(others):
                self.journal.note_call(**{**leak.as_fields(), "kind": "leaks_elsewhere"})
        except OutOfTimeForReplays:
            raise SystemExit("the time for replays ran out") from None

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        run = super()._begin(site, length)
        self._tallies[run] = site.line, Tally()
        return run

    def _current_tally(self) -> Tally | None:
        run = self._run
        if run not in self._tallies or run is None:
            return None
        line, tally = self._tallies[run]
        if run.count and not tally.is_warm:
            tally.is_warm, self._when_warm[run] = True, self._read()
        is_in_the_last = tally.is_warm and line == self._leak["line"] and run.count + 1 == run.limit
        if is_in_the_last and not self._has_grown(run) and time.monotonic() < self._end_of_looking:
            run.limit = max(min(2 * run.limit, self._leak["most_iterations"]), run.limit)
        return tally

    def _has_grown(self, run: LoopRun) -> bool:
        gained = {name: now - then for name, now, then in zip(COUNTER_NAMES, self._read(), self._when_warm[run])}
        counter, rate = next(iter(self._leak["rates"].items()))
        return bool(gained[counter] >= SEEN_SHARE * rate * run.count)

    def _suspects(self) -> tuple[list[Suspect], list[Suspect]]:
        """Returns the suspects in the loop that grew most, and those that only the program's other loops call."""
        leading: dict[object, Suspect] = {}
        others: dict[object, Suspect] = {}
        for run, (line, tally) in self._tallies.items():
            for suspect in tally.suspects(max(run.count, 1)):
                which = suspect.cause, repr(suspect.call.args), suspect.call.likeness()
                if line != self._leak["line"]:
                    others[which] = suspect
                elif which not in leading or suspect.calls_per_iteration > leading[which].calls_per_iteration:
                    leading[which] = suspect
        return list(leading.values()), [suspect for which, suspect in others.items() if which not in leading]
