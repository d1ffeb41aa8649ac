"""The `triagebot` command."""

from collections.abc import Callable
from typing import Annotated

import typer

from repro_runner.terminal import run_command, version_option
from triagebot.cli.judge import judge
from triagebot.cli.parse import parse
from triagebot.cli.recheck import recheck
from triagebot.cli.render import render
from triagebot.cli.run import run
from triagebot.cli.searches import search_commands
from triagebot.cli.serve import serve
from triagebot.cli.setup import setup
from triagebot.cli.verify import verify
from triagebot.errors import TriageError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
_COMMANDS: list[Callable[..., None]] = [run, verify, *search_commands(), recheck, parse, render, judge, serve, setup]
for command in _COMMANDS:
    app.command()(command)


@app.callback()
def _about(_: Annotated[bool, version_option("triagebot")] = False) -> None:
    """Reproduce a PyTorch MPS bug report on several builds, and say whether it is fixed."""


def main() -> None:
    run_command("triagebot", app, TriageError)
