"""Nothing lost and nothing twice, under duplicated and reordered deliveries, GitHub's faults and kill -9."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from tests.app.conftest import ACTIONS
from tests.app.material import Mac, leak_report
from tests.standin import Fault
from tests.standin.postgres import new_database
from tests.standin.served import eventually

WRITES = ("issues/create-comment", "actions/create-workflow-dispatch")
SETTINGS = {
    **ACTIONS,
    "lease_seconds": 3,
    "catch_up_seconds": 1,
    "comment_grace_seconds": 3,
    "dispatch_grace_seconds": 3,
}


class Storm:
    """Fails GitHub's calls at random, and kills an instance at moments spread over the work."""

    def __init__(self, github, apps, issues, kills):
        self.github, self.apps, self.random = github, apps, random.Random(4)
        self.kills_due = [2 * issues * (kill + 0.5) / kills for kill in range(kills)]
        self.kills = 0
        self._lock, self._down = threading.Lock(), None

    def __call__(self, call):
        if call.operation in WRITES and self._kill_is_due():
            if self._kill():
                return Fault(502, after_effect=self.kills % 4 < 3)
            return Fault(429, {"Retry-After": 1})  # or the work could end before the last victim is back
        return self.random.choices(
            [
                None,
                Fault(502),
                Fault(502, after_effect=True),
                Fault(self.random.choice([403, 429]), {"Retry-After": 1}),
            ],
            [85, 6, 8, 1] if call.operation in WRITES else [96, 3.7, 0, 0.3],
        )[0]

    def _kill_is_due(self):
        return len(self.github.runs) + len(self.github.comments) >= min(self.kills_due, default=float("inf"))

    def _kill(self):
        """Mostly in the middle of a write, which is the worst moment. The other threads are wherever they are."""
        with self._lock:
            if self._down or not self._kill_is_due():
                return False
            self._down = self.apps[self.kills % len(self.apps)]
            self._down.kill()
            self.kills_due.pop(0)
            self.kills += 1
            return True

    def restart_the_dead(self):
        if self._down:
            self._down.start()
            self._down = None

    def deliver_everything(self):
        deliveries = [event for event in self.github.events for _ in range(self.random.randint(1, 3))]
        self.random.shuffle(deliveries)
        for event in deliveries:
            self.github.deliver(event, self.random.choice(self.apps).webhook_url)  # lost, if that instance is down


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize(("issues", "kills"), [(12, 2), pytest.param(200, 20, marks=pytest.mark.long)])
def test_every_issue_gets_one_comment_and_one_dispatch(github, serve, database, issues, kills):
    with new_database() if database == "postgresql" else nullcontext() as url, ThreadPoolExecutor() as pool:
        numbers = [github.open_issue(leak_report(), author=f"reporter{n}") for n in range(issues)]
        for number in numbers:
            github.label(number, "module: mps")
        github.deliveries.clear()
        apps = [serve(name=name, database_url=url, **SETTINGS) for name in ("one", "two")[: 2 if url else 1]]
        github.webhook_url, github.runner, github.listing_lag = None, Mac(), 0.3
        github.chaos = storm = Storm(github, apps, issues, kills)
        began, delivering = time.monotonic(), pool.submit(storm.deliver_everything)

        def all_answered():
            storm.restart_the_dead()
            return all(map(github.bot_comments, numbers))

        eventually(all_answered, seconds=120 + 5 * issues)
        delivering.result()
        storm.restart_the_dead()
        apps[0].settle()
        statuses = Counter(call.status for call in github.calls)
        print(f"{time.monotonic() - began:.0f} s, {storm.kills} kills, GitHub's answers: {dict(statuses)}")
        for app in apps:
            app.stop()

    assert storm.kills == kills
    assert Counter(len(github.bot_comments(number)) for number in numbers) == {1: issues}
    assert sorted(int(run.job.id.split("-")[1]) for run in github.runs) == numbers
    assert all(app.events("job_started") for app in apps)
