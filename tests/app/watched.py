"""A World whose App is watching, in rounds that begin when a test says so."""

import time

from sqlalchemy import select, update

from tests.app.conftest import World
from tests.standin.served import eventually
from triagebot.store.tables import RecurringTask

WATCHING = {"watch_runs_per_day": 1000}


class WatchedWorld(World):
    def begin_round(self):
        """Returns once the round has queued its reruns."""
        is_the_watch, now = RecurringTask.name == "watch", time.time()
        with self.app.database() as database:

            def has_passed():
                with database.write() as session:
                    if session.scalar(select(RecurringTask.id).where(is_the_watch, RecurringTask.cursor > now)):
                        return True
                    session.execute(update(RecurringTask).where(is_the_watch).values(due_at=0))
                    return False

            eventually(has_passed)

    def watch(self):
        self.begin_round()
        self.app.settle()

    def verdicts(self, number):
        return [run.verdict_kind for run in self.runs(number)]
