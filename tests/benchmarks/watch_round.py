"""A watch round over 5,000 issues may take 12 times the CPU of one over 500, and slow `/repro help` 3 times.

The round is the costliest that there is: the watch has looked at none of the issues before, so it reads the runs of
each, and every tenth has not met the newest nightly, so it is read from GitHub and gets a rerun.
"""

import os
import shutil
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import structlog
from sqlalchemy import func, select

from tests.app.dashboard.material import add_issue, add_run, build, result_of
from tests.app.material import NIGHTLY, NOT_MPS, STABLE, leak_report
from tests.app.world import ACTIONS
from tests.benchmarks.burst import help_seconds
from tests.builds.package_index import PackageIndex
from tests.standin import APP_ID, REPOSITORY, RUNNERS, GitHub, private_key
from tests.standin.served import Served, eventually
from triagebot.app.issue.screen import code_hash
from triagebot.app.service import Options, assembled
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Issue, RecurringTask, Run

FEW, MANY, CPU_BAR, HELP_BAR = 500, 5000, 12, 3


def fill(path, github, issues):
    current = result_of()
    behind = result_of(builds=[*current.builds[:2], build("nightly", "shows", version="2.7.0.dev20250119")])
    place = {"repository_id": github.repository_id, "installation_id": github.installation_id}
    with closing(Database.in_file(path)) as database:
        database.migrate()
        with database.write() as session:
            for number in range(1, issues + 1):
                issue = add_issue(session, number, repository=REPOSITORY, checked_at=time.time(), **place)
                result, runner = behind if number % 10 == 0 else current, {"runner": "self-hosted,macOS,ARM64"}
                run = add_run(session, issue, result, job=runner)
                run.code_hash = code_hash(run.spec)


def cpu_seconds(path, github, issues):
    """Of the thread that takes the round, which leaves out the stand-in's."""
    (key := path.with_name("key.pem")).write_text(private_key())
    identity = {"app_id": str(APP_ID), "private_key_file": key, "github_api_url": github.url}
    settings = Settings(runner_repository=RUNNERS, watch_runs_per_day=MANY, data_dir=path.parent / "data", **identity)
    with closing(Database.in_file(path)) as database, assembled(settings, Options(), database, "") as app:
        began = time.thread_time()
        app.reconciler.run_until_idle()
        seconds = time.thread_time() - began
        with database.read() as session:
            assert session.scalar(select(func.count()).where(Run.kind == "watch")) == issues // 10
            assert all(session.scalars(select(Issue.watched_for)))
    return seconds


def help_idle_and_during_a_round(folder, github, index):
    """An App that watches starts with a round, which must outlast the commands."""
    settings = ACTIONS | {"torch_index": index.url, "nightly_index": index.url}
    number = github.open_issue(NOT_MPS, announce=False)
    with closing(Served(github, folder, **settings).start()) as app:
        github.webhook_url = app.webhook_url
        idle = help_seconds(github, number)
    with closing(Served(github, folder, watch_runs_per_day=MANY, **settings).start()) as app:
        github.webhook_url = app.webhook_url
        eventually(lambda: app.events("rerun_queued"))
        during = help_seconds(github, number)
        assert app.rows(select(RecurringTask.cursor).where(RecurringTask.name == "watch")) == [None], (
            "the round ended too soon"
        )
    return idle, during


def main():
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as scratch, closing(GitHub()) as github:
        folder, github.checks_replies = Path(scratch), False
        with closing(PackageIndex(folder / "index")) as index:
            index.add("torch", STABLE, NIGHTLY, tag="cp311-none-macosx_14_0_arm64")
            os.environ.update(TRIAGEBOT_TORCH_INDEX=index.url, TRIAGEBOT_NIGHTLY_INDEX=index.url)
            for _ in range(MANY):
                github.open_issue(leak_report(), announce=False)
            for issues in (FEW, MANY):
                fill(folder / f"{issues}.db", github, issues)
            (folder / "data/app").mkdir(parents=True)
            shutil.copy(folder / f"{MANY}.db", folder / "data/app/triagebot.db")
            shutil.copy(folder / f"{FEW}.db", folder / "warm-up.db")
            cpu_seconds(folder / "warm-up.db", github, FEW)  # which fills the caches, and would flatter the ratio
            few, many = (cpu_seconds(folder / f"{issues}.db", github, issues) for issues in (FEW, MANY))
            print(f"CPU: {few:.2f} s for {FEW}, {many:.2f} s for {MANY}: {many / few:.1f} times (bar: {CPU_BAR})")
            idle, during = help_idle_and_during_a_round(folder, github, index)
    print(f"/repro help: {idle:.3f} s idle, {during:.3f} s in the round: {during / idle:.1f} times (bar: {HELP_BAR})")
    return 0 if many <= CPU_BAR * few and during <= HELP_BAR * idle else 1


if __name__ == "__main__":
    sys.exit(main())
