"""Puts the App together and serves it."""

import signal
import socket
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import structlog
import uvicorn
from fastapi import FastAPI

from repro_runner.records.base import Device
from triagebot.app.answers.conclusions import Conclusions
from triagebot.app.answers.posting import Posting
from triagebot.app.engine.context import Context
from triagebot.app.engine.health import GitHubCheck
from triagebot.app.engine.instance import lease_owner
from triagebot.app.engine.logs import configure_logging
from triagebot.app.engine.metrics import Metrics
from triagebot.app.engine.reconciler import Reconciler, Worker
from triagebot.app.events.intake import Intake
from triagebot.app.events.schedule import recurring_workers
from triagebot.app.executors.actions import ActionsExecutor
from triagebot.app.executors.base import Executor
from triagebot.app.executors.executions import Executions
from triagebot.app.executors.local import LocalExecutor
from triagebot.app.executors.relay import WheelRelay
from triagebot.app.http.listener import listen
from triagebot.app.http.web import create_app
from triagebot.app.pulls.narrowing import Narrowings
from triagebot.app.pulls.verifications import Verifications
from triagebot.errors import BadInput
from triagebot.github.app import GitHubApp
from triagebot.jobs import build_requests
from triagebot.report.spec import Reported, ReproSpec
from triagebot.settings import PREFIX, Settings
from triagebot.store.database import Database

log = structlog.get_logger()

# Longer than clients and proxies keep an idle connection. A request that is sent just as the server closes one is lost.
KEEP_ALIVE_SECONDS = 130


def serve(
    settings: Settings, *, host: str, port: int, poll: bool, device: Device, builds: list[str], wheels: Path | None
) -> None:
    """Returns after SIGTERM or SIGINT."""
    if not (settings.webhook_secret or poll):
        raise BadInput(
            "TRIAGEBOT_WEBHOOK_SECRET is not set; run `triagebot setup`, or use --poll to do without a webhook"
        )
    with ExitStack() as stack:
        github = stack.enter_context(closing(_github(settings, settings.app_id, settings.private_key_file)))
        runner_github = github
        if settings.runner_app_id or settings.runner_private_key_file:
            runner_github = _github(
                settings, settings.runner_app_id, settings.runner_private_key_file, f"{PREFIX}RUNNER_"
            )
            stack.callback(runner_github.close)
        _check_builds(settings, builds, wheels)
        listener = stack.enter_context(listen(host, port))
        database = stack.enter_context(closing(_database(settings)))
        database.migrate()
        secrets = (settings.webhook_secret, settings.dashboard_token, settings.ci_token)
        configure_logging([secret.get_secret_value() for secret in secrets if secret])
        context = Context(settings, database, github, Metrics(database), device, builds)
        owner = stack.enter_context(lease_owner(database, settings.app_dir / "instances"))
        relay = _relay(context, _own_url(host, listener.getsockname()[1]))
        executor = stack.enter_context(closing(_executor(settings, runner_github, wheels, relay)))
        workers: list[Worker[Any]] = [
            Intake(context, executor),
            Executions(context, executor),
            Conclusions(context),
            Verifications(context, executor, relay),
            Narrowings(context),
            Posting(context),
            *recurring_workers(context, executor, polls=poll, wheels=wheels),
        ]
        reconciler = Reconciler(context, workers, owner)
        reconciler.start()
        stack.callback(reconciler.stop)
        github_check = GitHubCheck(github, settings, runner_github)
        _announce(settings, host, listener.getsockname()[1], executor, poll)
        github_check.start()
        stack.callback(github_check.stop)
        _run_server(create_app(context, reconciler, github_check, relay), listener)


def _own_url(host: str, port: int) -> str:
    """Where this machine reaches the App."""
    name = {"0.0.0.0": "127.0.0.1", "::": "::1", "": "127.0.0.1"}.get(host, host)
    return f"http://[{name}]:{port}/" if ":" in name else f"http://{name}:{port}/"


def _announce(settings: Settings, host: str, port: int, executor: Executor, poll: bool) -> None:
    dashboard = _own_url(host, port)
    mode = {"executor": type(executor).__name__, "poll": poll, "shadow": settings.shadow}
    log.info("serving", host=host, port=port, dashboard=dashboard, **mode)
    if sys.stdout.isatty():  # a supervisor may join both streams, and expects JSON lines
        print(f"The dashboard is at {dashboard}", flush=True)


def _github(settings: Settings, app_id: str | None, key_file: Path | None, prefix: str = PREFIX) -> GitHubApp:
    if not (app_id and key_file):
        name = "PRIVATE_KEY_FILE" if app_id else "APP_ID"
        raise BadInput(f"{prefix}{name} is not set; `triagebot setup` creates the App and writes its settings")
    try:
        key = key_file.read_text(errors="replace")
    except OSError as error:
        raise BadInput(f"cannot read {prefix}PRIVATE_KEY_FILE, {key_file}: {error.strerror}") from None
    return GitHubApp(settings.github_api_url, app_id, key, write_interval=settings.write_interval_seconds)


def _check_builds(settings: Settings, builds: list[str], wheels: Path | None) -> None:
    """A mistake is better found now than at the first report."""
    if builds:
        build_requests(builds, ReproSpec(reported=Reported(torch="2.0.0")))
    if wheels and settings.runner_repository:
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
