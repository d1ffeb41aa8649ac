"""Leaks: samples each of the program's loops, bounds the long ones and repeats the short ones."""

from __future__ import annotations

import ast
import gc
import itertools
import math
import os
import sys
import threading
import time
from functools import partial
from types import CodeType
from typing import Any, Callable, Iterable, Iterator, TypeVar

from repro_runner.probe.counters import counters_reader
from repro_runner.probe.failures import describe_error
from repro_runner.probe.journal import Journal
from repro_runner.probe.loops import LOOP_HOOK, Site
from repro_runner.probe.memory.branches import (
    BOUND_HOOK,
    BRANCH_HOOK,
    DIVIDEND_HOOK,
    MILESTONE_HOOK,
    STAGE_HOOK,
    SWITCH_HOOK,
)
from repro_runner.probe.memory.containers import LARGEST_RECORD, Containers
from repro_runner.probe.memory.enlarging import Enlargements
from repro_runner.probe.memory.held import Held
from repro_runner.probe.memory.loop_run import LoopRun
from repro_runner.probe.memory.marking import ENTRY_HOOK, FEWEST_ITERATIONS, MAPPED_HOOK, REPEATING, Habits, Marking
from repro_runner.probe.memory.schedules import when_a_rate_begins_to_vary
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher

T = TypeVar("T")

MAX_LOOP_RUNS = 32
MAX_ARMS = 64
FEW = 16  # a loop no longer than this lists cases or layers
MOST_CASES = 24  # a longer loop may be over batches, unless it calls its items or the source spells them out
MANY = 200  # an inner loop this long is the one that the reporter counts, however long the outer one
FULL_BUDGETS = 2  # loops that start after this many time budgets get a tenth of one
WHOLE_PROGRAM = Site(line=0)


def length_of(items: Any) -> int | None:
    try:
        return len(items)
    except (TypeError, OverflowError, NotImplementedError):
        return None


def lists_cases(habits: Habits, items: Iterable[Any]) -> bool:
    """Says whether a loop with an inner one is over dtypes, devices or the like, and does not count epochs."""
    if habits.is_a_step or (length_of(items) or habits.listed) > FEW:
        return False
    return habits.picks_calls or not isinstance(getattr(items, "iterable", items), range)  # tqdm wraps its range


def has_many_cases(habits: Habits, length: int | None) -> bool:
    may_list_cases = habits.steers and (habits.listed < math.inf or (length or math.inf) <= MOST_CASES)
    return (habits.calls_its_items or may_list_cases) and not habits.is_a_step


def endless() -> Iterable[None]:
    return itertools.repeat(None)


def kept_facts(kept: Held, run: LoopRun) -> dict[str, Any]:
    is_known = kept.opaque <= run.count / 2
    return {"kept_on_device": max(int(kept.device), 0), "kept_on_host": max(int(kept.host), 0) if is_known else None}


class MemoryWatcher(Watcher):
    """Its task may give the `relief` and the `early_end` of an `Effort`."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        super().__init__(plan, journal)
        self.hooks.update({LOOP_HOOK: self._enter, ENTRY_HOOK: self._entry, MAPPED_HOOK: self._mapped})
        self.hooks.update({BRANCH_HOOK: self._branch, SWITCH_HOOK: self._switch, REPEATING: False})
        self.hooks.update({STAGE_HOOK: self._stage, BOUND_HOOK: self._bound})
        self.hooks.update({MILESTONE_HOOK: self._milestone, DIVIDEND_HOOK: self._dividend})
        self._read = counters_reader(plan.device)
        self.on_enlarged: Callable[[int, str], None] | None = None
        """Is given the loop's line and the name of each variable whose tensors it enlarges, however much."""
        self._sites: list[Site] = []
        self._habits: dict[int, Habits] = {}  # by the identity of a site
        self._set_up: list[Site] = []
        self._longest: dict[int, int] = {}  # by line, for loops that do not know their length
        self._running: dict[int, LoopRun] = {}  # by thread
        self._collecting: dict[tuple[int, int], LoopRun] = {}  # by thread and site
        self._mapping: dict[int, LoopRun] = {}  # by site
        self._runs = self._long_enough = self._too_short = 0
        self._has_unwatched_loops = False
        self._rest_of = 0  # the line of a loop over cases that was cut, while its other cases run
        self._lock = threading.RLock()
        self._process, self._main_thread = os.getpid(), threading.get_ident()
        self._started = time.monotonic()

    @property
    def _run(self) -> LoopRun | None:
        """The loop that this thread is in, or else the main thread's."""
        return self._running.get(threading.get_ident()) or self._running.get(self._main_thread)

    @property
    def working_sites(self) -> list[Site]:
        """The program's loops, but for those that only prepare data."""
        return [site for site in self._sites if not site.only_prepares]

    @property
    def has_measured_every_loop(self) -> bool:
        has_run_all = all(site.line in self._longest for site in self.working_sites)
        return has_run_all and bool(self._long_enough) and not (self._too_short or self._has_unwatched_loops)

    def rewrite(self, tree: ast.Module) -> ast.Module:
        marking = Marking(tree)
        self._sites, self._arms = marking.sites, marking.branches.arms
        self._dividends = marking.branches.dividends
        self._habits = {id(site): habits for site, habits in zip(marking.sites, marking.habits)}
        marking.mark()
        return tree

    def watch(self, code: CodeType) -> None:
        super().watch(code)
        self._wait_for_threads()
        self._end_mappings()
        if self._too_short or self._has_unwatched_loops or not self._long_enough:
            self._repeat_program(code)

    def _wait_for_threads(self) -> None:
        """Waits as Python would at the program's end. An idle pool's workers never end by themselves."""
        for thread in threading.enumerate():
            is_a_pools = thread.name.startswith("ThreadPoolExecutor")
            if not thread.daemon and not is_a_pools and thread.ident != self._main_thread:
                thread.join(self.plan.seconds * FULL_BUDGETS)

    def _repeat_program(self, code: CodeType) -> None:
        gc.freeze()  # so that collecting after each run takes no time
        run = self._begin(WHOLE_PROGRAM, length=None)
        run.inner_threshold, self.hooks[REPEATING] = FEW, True
        if self._has_unwatched_loops:
            run.limit, run.deadline = math.inf, time.monotonic() + self.plan.seconds  # until they have all run once
        try:
            while not run.stopped_by:
                before = run.count
                run.turns += 1
                self.execute(code)
                self._wait_for_threads()
                gc.collect()
                self._has_unwatched_loops &= bool(run.stopped_by)
                run.limit = self.plan.iterations
                if run.count == before:
                    run.tick()
        except (Exception, SystemExit) as error:
            if not run.stopped_by:
                self.journal.note("repetition_failed", **describe_error(error))
        self._note_branches(run)
        run.finish(misses_loops=self._has_unwatched_loops)

    def _enter(self, number: int, items: Callable[[], Iterable[Any]] = endless) -> Iterable[Any]:
        """Decides how a loop that is about to begin is watched."""
        site, first_pass, run = self._sites[number], items(), self._run
        length, thread = length_of(first_pass), threading.get_ident()
        is_short = length is not None and length <= FEW
        if os.getpid() != self._process or (run and (site.only_prepares or site in self._set_up)):
            return first_pass
        if run and (thread in self._running or self.hooks[REPEATING]):
            return self._inner(site, run, first_pass)
        if run:
            return first_pass  # the counters are the whole process's, so the main thread's curve has this loop in it
        is_in_a_worker, habits = thread != self._main_thread, self._habits[id(site)]
        if (is_in_a_worker or site.only_prepares) and not habits.works:
            return first_pass
        if is_in_a_worker and is_short and not site.has_inner:
            return first_pass
        if site.has_inner and lists_cases(habits, first_pass):
            return first_pass  # each case's inner loop is judged by itself
        if is_short and site.only_prepares:
            has_room = self._runs < MAX_LOOP_RUNS / 4  # a model's many lists of layers must not crowd out its loop
            if not (habits.is_a_step and has_room and (length or 0) >= FEWEST_ITERATIONS):
                return first_pass
        if self._runs >= MAX_LOOP_RUNS:
            self._has_unwatched_loops |= not (site.only_prepares or site in self._set_up)
            return first_pass
        if site.is_comprehension:
            return self._comprehension(number, first_pass)
        return self._watched(site, first_pass, items, Containers(sys._getframe(1)))

    def _watched(
        self, site: Site, first_pass: Iterable[Any], items: Callable[[], Iterable[Any]], containers: Containers
    ) -> Iterator[Any]:
        habits, length = self._habits[id(site)], length_of(first_pass)
        if has_many_cases(habits, length):
            # Many cases are one loop. If that is cut, the cases that are left still run, each judged by itself.
            first_pass = iter(first_pass)
            watched = self._outer(site, first_pass, length, items, containers)
            return itertools.chain(watched, self._cases_left(site, first_pass))
        if habits.stages is not None:
            first_pass = map(partial(self._stage, habits.stages), first_pass)
        return self._outer(site, first_pass, length, items, containers)

    def _cases_left(self, site: Site, cases: Iterable[Any]) -> Iterator[Any]:
        self._rest_of = site.line
        try:
            yield from cases
        finally:
            self._rest_of = 0

    def _begin(self, site: Site, length: int | None) -> LoopRun:
        habits = self._habits.get(id(site), Habits())
        is_late = time.monotonic() - self._started > FULL_BUDGETS * self.plan.seconds
        with self._lock:
            number = self._runs
            self._runs += 1
        self.journal.note(
            "loop",
            number=number,
            line=site.line,
            length=length,
            varies=site.varies,
            has_inner=site.has_inner,
            counts_epochs=habits.counts_epochs,
            may_level_off=habits.may_level_off,
            looks_after_waits=habits.waits.looks,
            rest_of=self._rest_of,
        )
        run = LoopRun(self, self._read, number, self.plan.seconds / (10 if is_late else 1))
        run.inner_threshold = min(max(length or MANY, FEW + 1), MANY)
        run.empties_cache = habits.empties_cache
        self._running[threading.get_ident()] = run
        early_end = self.plan.task.get("early_end")
        if early_end and early_end["line"] == site.line:
            run.after_each = lambda: run.end_if_grown(early_end["iterations"], early_end["rate"])
        return run

    def _branch(self, test: int, value: object) -> bool:
        answer, run = bool(value), self._run
        if run:
            run.note_answer(test, answer)
        return answer

    def _switch(self, test: int, value: object) -> object:
        """Only a plain value has one answer. An array, for one, counts as giving both."""
        for answer in [value] if value is None or isinstance(value, (int, float)) else [True, False]:
            self._branch(test, answer)
        return value

    def _stage(self, test: int, counter: T) -> T:
        run = self._run
        if run:
            run.stages[test].note(counter)
            run.note_answer(test, run.stages[test].has_settled)
        return counter

    def _bound(self, test: int, bound: T) -> T:
        run = self._run
        if run:
            run.stages[test].bound = bound
        return bound

    def _milestone(self, test: int, milestone: T) -> T:
        run = self._run
        if run:
            run.stages[test].note_milestone(milestone)
        return milestone

    def _dividend(self, number: int, dividend: T) -> T:
        run = self._run
        if run:
            run.stages[number].note(dividend)
        return dividend

    def _note_branches(self, run: LoopRun) -> None:
        for test, numbers in self._dividends.items():
            if not any(run.stages[number].only_rises for number in numbers):
                run.answers.pop((test, True), None)  # it was no counter
        met = [(key, arm) for key, arm in self._arms.items() if key in run.answers and arm.kind != "evicts"]
        met.sort(key=lambda pair: run.answers[pair[0]].times)  # the rarest are those that hold a build back
        for (test, answer), arm in met[:MAX_ARMS]:
            answers = run.answers[test, answer]
            self.journal.note("branch", loop=run.number, number=2 * test + answer, **vars(arm), **vars(answers))

    def _inner(self, site: Site, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        """Batches within epochs count as the iterations; layers within a step do not."""
        length = length_of(items) or self._longest.get(site.line, 0)
        if self.hooks[REPEATING] and self._has_unwatched_loops and length >= FEW:
            self.journal.note("lap", number=run.number, iterations=run.count)
        for position, item in enumerate(items, 1):
            before = run.count
            yield item
            if position > length:
                length = self._longest[site.line] = position
            if length >= run.inner_threshold:
                if run.count == before and not run.stopped_by:
                    run.tick_for_a_batch()
                if run.stopped_by:
                    return

    def _one_pass(self, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            before = run.count
            run.turns += 1
            yield item
            if run.count == before and not run.stopped_by:
                run.tick()
            if run.stopped_by:
                return

    def _outer(
        self,
        site: Site,
        first_pass: Iterable[Any],
        length: int | None,
        items: Callable[[], Iterable[Any]],
        containers: Containers,
    ) -> Iterator[Any]:
        self._end_mappings()
        habits, thread = self._habits[id(site)], threading.get_ident()
        run = self._begin(site, length)
        if site.enlarges or self.on_enlarged:
            on_found = self.on_enlarged and partial(self.on_enlarged, site.line)
            run.take_off(Enlargements(containers.frame, site.assigns, on_found))
        is_fed = habits.is_fed and thread != self._main_thread
        # Cutting a loop that prepares data would break the code that uses the data.
        if self.plan.to_end or is_fed or site.only_prepares or (site.feeds_a_loop and length is not None):
            run.limit = math.inf
        if is_fed:
            run.deadline = math.inf
        lists: list[tuple[list[Any], int]] = []
        try:
            is_of_cases = (site.has_inner and site.varies and (length or MANY) <= FEW) or has_many_cases(habits, length)
            yield from self._one_pass(run, self._noting_laps(run, first_pass) if is_of_cases else first_pass)
            if run.stopped_by:
                self._note_a_late_schedule(run, length)
                return
            self.journal.note("loop_exhausted", number=run.number, iterations=run.count)
            grows_without_bound = site.enlarges or (containers.keep_objects() and None in containers.room_left())
            if not (self.plan.repeat_program or is_fed or site.only_prepares or grows_without_bound):
                lists = containers.lists()
                yield from self._repetitions(run, items, habits.waits.following)
        finally:
            del self._running[thread]
            self._end(site, run, containers)
            for measurements, own_length in lists:
                del measurements[own_length:]

    def _note_a_late_schedule(self, run: LoopRun, length: int | None) -> None:
        own_length = length * run.count / max(run.turns, 1) if length else math.inf
        beginning = when_a_rate_begins_to_vary(run.count, own_length, self.plan.seconds / 10)
        if beginning:
            self.journal.note("late_schedule", number=run.number, iterations=beginning)

    def _noting_laps(self, run: LoopRun, items: Iterable[Any]) -> Iterator[Any]:
        """`for n in range(4)` around a loop may count epochs or cases, so it is judged both whole and by laps."""
        for item in items:
            self.journal.note("lap", number=run.number, iterations=run.count)
            yield item

    def _repetitions(self, run: LoopRun, items: Callable[[], Iterable[Any]], waits: tuple[str, ...]) -> Iterator[Any]:
        run.limit, before = self.plan.iterations, 0
        while before < run.count < run.limit and not run.stopped_by:
            before = run.count
            run.wait(waits)
            yield from self._one_pass(run, items())

    def _end(self, site: Site, run: LoopRun, containers: Containers) -> None:
        self._longest[site.line] = run.count
        collects = site.enlarges or containers.keep_objects()
        is_set_up = site.only_prepares or (site.feeds and collects and (site.feeds_a_loop or run.count <= 2 * FEW))
        if is_set_up:
            self._set_up.append(site)
            self._long_enough += bool(run.stopped_by)
        elif run.stopped_by or run.count >= self.plan.iterations:
            self._long_enough += 1
        else:
            self._too_short += 1
        room = containers.room_left()
        evictions = [run.answers[key] for key, arm in self._arms.items() if arm.kind == "evicts" and key in run.answers]
        is_bounded = bool(room) and (None not in room or bool(evictions))
        self._note_branches(run)
        run.finish(
            self._waits_after(site),
            cleans_up=not is_set_up and not self._running,  # it would be a wait that the program does not have
            is_set_up=is_set_up,
            is_bounded=is_bounded,
            is_filling=is_bounded and (any(room) or any(not each.times for each in evictions)),
            record_bytes=containers.record_bytes(),
            **kept_facts(containers.kept(), run),
        )

    def _waits_after(self, site: Site) -> tuple[str, ...]:
        """Gives the waits that the program is about to make. Beside another thread's loop they would hide its leak."""
        return () if self._running else self._habits[id(site)].waits.before_looking

    def _comprehension(self, number: int, items: Iterable[Any]) -> Iterator[Any]:
        """Samples a comprehension, whose entries `_entry` counts. It is never lengthened."""
        self._end_mappings()
        site, thread = self._sites[number], threading.get_ident()
        run = self._collecting[thread, number] = self._begin(site, length_of(items))
        if self.plan.to_end or site.feeds:
            run.limit = math.inf
        try:
            for item in items:
                yield item
                if run.stopped_by:
                    return
            self.journal.note("loop_exhausted", number=run.number, iterations=run.count)
        finally:
            del self._running[thread], self._collecting[thread, number]
            self._end_collecting(site, run)

    def _entry(self, number: int, entry: Any) -> Any:
        run = self._collecting.get((threading.get_ident(), number))
        if run:
            run.note_entry(entry)
        return entry

    def _mapped(self, number: int, function: Any) -> Any:
        """Wraps a function that `map`, a pool or `timeit` calls, so that each call counts as an iteration."""

        def counted(*arguments: Any, **keywords: Any) -> Any:
            result = function(*arguments, **keywords)
            with self._lock:
                if self._run:
                    return result
                if number not in self._mapping and self._runs < MAX_LOOP_RUNS:
                    run = self._mapping[number] = self._begin(self._sites[number], length=None)
                    run.limit = run.deadline = math.inf  # nothing of ours could end it
                    del self._running[threading.get_ident()]  # it belongs to no one thread
                if number in self._mapping:
                    self._mapping[number].note_entry(result)
            return result

        return counted if callable(function) else function

    def _end_mappings(self) -> None:
        with self._lock:
            while self._mapping:
                number, run = self._mapping.popitem()
                self._end_collecting(self._sites[number], run)

    def _end_collecting(self, site: Site, run: LoopRun) -> None:
        kept = run.entries_kept()
        makes_data = site.feeds and (kept.device > 0 or kept.host > LARGEST_RECORD * run.count)
        if run.stopped_by or (run.count >= self.plan.iterations and not makes_data):
            self._long_enough += 1
        self._note_branches(run)
        run.finish(self._waits_after(site), cleans_up=False, is_set_up=True, **kept_facts(kept, run))
