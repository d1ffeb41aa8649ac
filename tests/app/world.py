"""An App in the test's own process and thread, on a clock that the test moves, and what people do on its GitHub."""

import json
import time
from contextlib import ExitStack, nullcontext
from functools import lru_cache
from pathlib import Path

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select

from tests.app.material import Mac, leak_report
from tests.standin import RUNNERS
from tests.standin.served import PATIENCE_SECONDS
from triagebot.app import service
from triagebot.app.engine.recurring import start_round
from triagebot.store.tables import UNDER_WAY, Execution, Issue, Post, RecurringTask, Run, Verification

MINUTE, HOUR, DAY = 60, 3600, 24 * 3600
LOCAL = {"write_interval_seconds": 0, "runs_per_author": 1000, "runs_per_day": 1000}
ACTIONS = {**LOCAL, "runner_repository": RUNNERS}
WATCHING = {"watch_runs_per_day": 1000, "watch_seconds": 365 * DAY}  # a round begins when the test says so
SETTLING_SECONDS = 100  # long enough for several attempts at a step, and too short for a run to be tried again


class Crash(BaseException):
    """Raised in the middle of a step, it ends the App as a kill would: no handler of the App's catches it."""


@lru_cache(maxsize=64)
def _times(table, ready):
    return ready.with_only_columns(table.due_at, table.lease_until)


class App:
    """It takes steps only inside `settle`, `wait` and `until`, which move the clock to whatever falls due next."""

    def __init__(self, github, clock, database, settings, arguments, url, entries):
        self.github, self.clock, self.settings, self.url = github, clock, settings, url
        self.folder, self.webhook_url = settings.data_dir.parent, f"{url}/webhook"
        self._database, self._entries, self._stack = database, entries, ExitStack()
        values = dict(argument.partition("=")[::2] for argument in arguments)
        builds = tuple(argument.removeprefix("--build=") for argument in arguments if argument.startswith("--build="))
        wheels = Path(values["--wheels"]) if "--wheels" in values else None
        self._options = service.Options(poll="--poll" in values, builds=builds, wheels=wheels)

    def start(self):
        self.settings.app_dir.mkdir(parents=True, exist_ok=True)
        assembly = service.assembled(self.settings, self._options, self._database, self.url, self.github.transport())
        self.parts = self._stack.enter_context(assembly)
        self.http = self.github.hosts[self.url] = TestClient(self.parts.web, base_url=self.url)
        self.parts.github_check.check()
        return self

    def close(self):
        self.github.hosts[self.url] = None
        self._stack.close()

    def restart(self):
        self.close()
        return self.start()

    def work(self):
        """Does all that is due now, and lets the Macs do the same."""
        self.parts.reconciler.run_until_idle()
        while self.github.take_runs():
            self.parts.reconciler.run_until_idle()

    def settle(self):
        """Carries through all that was delivered, after which silence means silence."""
        self._go_on(SETTLING_SECONDS, lambda: self.next_due(recurring=False) > time.time() + SETTLING_SECONDS)
        self.clock.advance(1)

    def wait(self, seconds):
        self._go_on(seconds, lambda: False)

    def until(self, condition, seconds=HOUR):
        self._go_on(seconds, condition)
        value = condition()
        assert value, "the condition never held"
        return value

    def next_due(self, recurring=True):
        times = [float("inf")]
        with self._database.engine.connect() as connection:
            for worker in self.parts.reconciler.workers:
                if recurring or worker.table is not RecurringTask:
                    times += map(max, connection.execute(_times(worker.table, worker.ready), {"now": time.time()}))
        return min(times)

    def metric(self, name):
        with_private = {"Authorization": f"Bearer {self.settings.dashboard_token.get_secret_value()}"}
        families = text_string_to_metric_families(self.http.get("/metrics", headers=with_private).text)
        return {tuple(sorted(s.labels.values())): s.value for f in families for s in f.samples if s.name == name}

    def log(self):
        return json.dumps(self._entries, default=str)

    def events(self, name):
        return [entry for entry in self._entries if entry["event"] == name]

    def database(self):
        return nullcontext(self._database)

    def rows(self, query):
        with self._database.read() as session:
            return session.scalars(query).all()

    def _go_on(self, seconds, is_enough):
        end, began = time.time() + seconds, time.monotonic()
        self.work()
        while not is_enough() and time.time() < end:
            if self._has_a_local_job():  # which takes real time, and so does not count
                assert time.monotonic() < began + PATIENCE_SECONDS
                time.sleep(0.1)
                end += 1
                self.clock.advance(1)
            else:
                self.clock.advance(max(0, min(self.next_due(), end) - time.time()) + 0.001)
            self.work()

    def _has_a_local_job(self):
        if self.settings.runner_repository:
            return False
        return self.rows(select(func.count()).where(Execution.state.in_(UNDER_WAY))) != [0]


class World:
    """An App and its GitHub. Each action returns once the App has done all that it led to."""

    def __init__(self, app):
        self.app, self.github, self.mac = app, app.github, Mac()
        self.github.runner, self._earlier_runs = self.mac, len(self.github.runs)

    def open(self, report=None, **options):
        number = self.github.open_issue(report or leak_report(), **options)
        self.app.settle()
        return number

    def say(self, number, body, **options):
        """Returns the bot's new comments."""
        before = len(self.github.bot_comments(number))
        self.last_comment = self.github.say(number, body, **options)
        return self.comments(number)[before:]

    def comments(self, number):
        self.app.settle()
        return self.github.bot_comments(number)

    def comment_arrives(self, number, count=1, within=HOUR):
        """For what the App does in a later round, which `settle` does not wait for."""
        self.app.until(lambda: len(self.github.bot_comments(number)) >= count, within)
        return self.comments(number)

    def let_rounds_pass(self):
        self.app.wait(3 * self.app.settings.repair_seconds)

    def watch(self):
        with self.app.database() as database, database.write() as session:
            start_round(session, "watch")
        self.app.settle()

    def configure(self, text):
        self.github.files[".github/triagebot.yml"] = text

    def write(self, statement):
        with self.app.database() as database, database.write() as session:
            session.execute(statement)

    def issue(self, number):
        (row,) = self.app.rows(select(Issue).filter_by(number=number))
        return row

    def runs(self, number):
        return self.app.rows(select(Run).join(Issue).where(Issue.number == number).order_by(Run.id))

    def verdicts(self, number):
        return [run.verdict_kind for run in self.runs(number)]

    def posts(self, number, kind="comment"):
        return self.app.rows(select(Post).filter_by(kind=kind, issue_id=self.issue(number).id).order_by(Post.id))

    def checks(self, pull):
        return self.app.rows(select(Verification).filter_by(number=pull).order_by(Verification.id))

    def is_public(self, number):
        return self.app.http.get(f"/issues/{self.github.name}/{number}").status_code == 200

    def waiting_run(self):
        """Opens an issue whose job no Mac takes, until the test sets a runner. Returns its number and its job."""
        self.github.runner = None
        number = self.open()
        return number, self.dispatched[-1]

    @property
    def dispatched(self):
        return self.github.runs[self._earlier_runs :]
