"""Puts the App together and serves it."""

import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import structlog
import uvicorn
from fastapi import FastAPI

from repro_runner.records.base import DEFAULT_DEVICE, Device
from triagebot.app.engine.context import Context
from triagebot.app.engine.health import GitHubCheck
from triagebot.app.engine.instance import lease_owner
from triagebot.app.engine.logs import configure_logging
from triagebot.app.engine.metrics import Metrics
from triagebot.app.engine.reconciler import HOUR, Reconciler, Worker
from triagebot.app.engine.recurring import REVISIT, RecurringWorker, TaskDefinition
from triagebot.app.executors.actions import ActionsExecutor
from triagebot.app.executors.base import Executor
from triagebot.app.executors.executions import Executions
from triagebot.app.executors.local import LocalExecutor
from triagebot.app.executors.relay import WheelRelay
from triagebot.app.http.listener import listen
from triagebot.app.http.web import create_app
from triagebot.app.posting import Posting
from triagebot.app.pulls.checks import Checks
from triagebot.app.runs.conclude import Conclusions
from triagebot.app.runs.searches import show_progress
from triagebot.app.upkeep import Upkeep, prune, revisit
from triagebot.app.watch.rounds import watch
from triagebot.app.webhook.intake import Intake
from triagebot.app.webhook.missed import Poll, catch_up
from triagebot.errors import BadInput
from triagebot.github.app import GitHubApp
from triagebot.jobs import build_requests
from triagebot.report.spec import Reported, ReproSpec
from triagebot.settings import PREFIX, Settings
from triagebot.store.database import Database

log = structlog.get_logger()

# Longer than clients and proxies keep an idle connection. A request that is sent just as the server closes one is lost.
KEEP_ALIVE_SECONDS = 130


@dataclass(frozen=True)
class Options:
    """What `triagebot serve` takes besides its settings."""

    poll: bool = False
    device: Device = DEFAULT_DEVICE
    builds: tuple[str, ...] = ()
    wheels: Path | None = None


@dataclass(frozen=True)
class App:
    """The App's parts. None of them has a thread until it is started."""

    context: Context
    reconciler: Reconciler
    github_check: GitHubCheck
    web: FastAPI


def serve(settings: Settings, options: Options, *, host: str, port: int) -> None:
    """Returns after SIGTERM or SIGINT."""
    if not (settings.webhook_secret or options.poll):
        raise BadInput(
            "TRIAGEBOT_WEBHOOK_SECRET is not set; run `triagebot setup`, or use --poll to do without a webhook"
        )
    _check_builds(settings, options)
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        port = listener.getsockname()[1]
        database = stack.enter_context(closing(_database(settings)))
        database.migrate()
        app = stack.enter_context(assembled(settings, options, database, _own_url(host, port)))
        secrets = (settings.webhook_secret, settings.dashboard_token, settings.ci_token)
        configure_logging([secret.get_secret_value() for secret in secrets if secret])
        app.reconciler.start()
        stack.callback(app.reconciler.stop)
        _announce(settings, host, port, options.poll)
        app.github_check.start()
        stack.callback(app.github_check.stop)
        _run_server(app.web, listener)


@contextmanager
def assembled(
    settings: Settings, options: Options, database: Database, own_url: str, transport: httpx.BaseTransport | None = None
) -> Iterator[App]:
    """Puts the App together on a database that is up to date. `transport` carries its requests to GitHub."""
    with ExitStack() as stack:
        github = runner_github = _github(settings, settings.app_id, settings.private_key_file, PREFIX, transport)
        stack.callback(github.close)
        if settings.runner_app_id or settings.runner_private_key_file:
            identity = (settings.runner_app_id, settings.runner_private_key_file)
            runner_github = _github(settings, *identity, f"{PREFIX}RUNNER_", transport)
            stack.callback(runner_github.close)
        context = Context(settings, database, github, Metrics(database), options.device, list(options.builds))
        owner = stack.enter_context(lease_owner(database, settings.app_dir / "instances"))
        relay = _relay(context, own_url)
        executor = stack.enter_context(closing(_executor(settings, runner_github, options.wheels, relay)))
        workers: list[Worker[Any]] = [
            Intake(context, comments=True),
            Intake(context, comments=False),
            Upkeep(context),
            Checks(context, relay),
            Executions(context, executor),
            Conclusions(context),
            Posting(context, asked=True),
            Posting(context, asked=False),
            *(RecurringWorker(context, tasks) for tasks in _recurring_tasks(settings, options)),
        ]
        reconciler, github_check = Reconciler(context, workers, owner), GitHubCheck(github, settings, runner_github)
        yield App(context, reconciler, github_check, create_app(context, reconciler, github_check, relay))


def _recurring_tasks(settings: Settings, options: Options) -> list[list[TaskDefinition]]:
    """Returns them in groups that each get a thread, so that a long round never holds up those that bring commands."""
    listening = [TaskDefinition("progress", settings.progress_seconds, show_progress)]
    if options.poll:
        listening.append(TaskDefinition("poll", settings.poll_seconds, Poll()))
    if settings.webhook_secret:
        listening.append(TaskDefinition("catch_up", settings.catch_up_seconds, catch_up))
    groups = [
        listening,
        [TaskDefinition(REVISIT, settings.repair_seconds, revisit), TaskDefinition("prune", HOUR, prune)],
    ]
    if settings.watch_runs_per_day:
        groups.append([TaskDefinition("watch", settings.watch_seconds, partial(watch, options.wheels))])
    return groups


def _own_url(host: str, port: int) -> str:
    """Where this machine reaches the App."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"


def _announce(settings: Settings, host: str, port: int, poll: bool) -> None:
    dashboard = _own_url(host, port)
    executor = ActionsExecutor if settings.runner_repository else LocalExecutor
    mode = {"executor": executor.__name__, "poll": poll, "shadow": settings.shadow}
    log.info("serving", host=host, port=port, dashboard=dashboard, **mode)
    if sys.stdout.isatty():  # a supervisor may join both streams, and expects JSON lines
        print(f"The dashboard is at {dashboard}", flush=True)


def _github(
    settings: Settings, app_id: str | None, key_file: Path | None, prefix: str, transport: httpx.BaseTransport | None
) -> GitHubApp:
    if not (app_id and key_file):
        name = "PRIVATE_KEY_FILE" if app_id else "APP_ID"
        raise BadInput(f"{prefix}{name} is not set; `triagebot setup` creates the App and writes its settings")
    try:
        key = key_file.read_text(errors="replace")
    except OSError as error:
        raise BadInput(f"cannot read {prefix}PRIVATE_KEY_FILE, {key_file}: {error.strerror}") from None
    return GitHubApp(
        settings.github_api_url, app_id, key, write_interval=settings.write_interval_seconds, transport=transport
    )


def _check_builds(settings: Settings, options: Options) -> None:
    """A mistake is better found now than at the first report."""
    if options.builds:
        build_requests(list(options.builds), ReproSpec(reported=Reported(torch="2.0.0")))
    if options.wheels and settings.runner_repository:
        raise BadInput("--wheels is a folder on this machine, so it cannot be used with TRIAGEBOT_RUNNER_REPOSITORY")


def _database(settings: Settings) -> Database:
    settings.app_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    if settings.database_url:
        return Database(settings.database_url.get_secret_value())
    return Database.in_file(settings.app_dir / "triagebot.db")


def _relay(context: Context, own_url: str) -> WheelRelay:
    """Its links are signed with a key that is derived from the App's own, so that every instance accepts them."""
    assert context.settings.private_key_file
    relay = WheelRelay(context, context.settings.private_key_file.read_bytes().strip(), own_url)
    relay.prune()
    return relay


def _executor(settings: Settings, github: GitHubApp, wheels: Path | None, relay: WheelRelay) -> Executor:
    if settings.runner_repository:
        return ActionsExecutor(settings, github, settings.runner_repository, relay)
    return LocalExecutor(settings, wheels, relay)


def _run_server(app: FastAPI, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app, log_config=None, access_log=False, timeout_keep_alive=KEEP_ALIVE_SECONDS, timeout_graceful_shutdown=5
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again once it has stopped, which by default would skip our own clean-up.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    server.run([listener])
