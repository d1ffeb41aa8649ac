"""How both commands end: one clear line on failure, and a full clean-up on a signal."""

import errno
import os
import signal
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, NoReturn

import typer

from repro_runner.errors import RunnerError

INTERRUPTED = 130


def printable(text: str) -> str:
    """One line without control characters, which a report or its program could aim at the terminal."""
    return " ".join("".join(character if character.isprintable() else " " for character in text).split())


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def version_option(program: str) -> Any:
    """The `--version` flag of either command. Both come from one distribution."""

    def print_version(is_asked: bool) -> None:
        if is_asked:
            print(f"{program} {version('triagebot')}")
            raise typer.Exit

    return typer.Option("--version", callback=print_version, is_eager=True, help="Print the version.")


def _describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full{f' at {error.filename}' if error.filename else ''}. Free some space and run again."
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def run_command(name: str, command: Callable[[], object], *errors: type[Exception], status: int = 2) -> NoReturn:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    expected: tuple[type[Exception], ...] = (RunnerError, OSError, *errors)
    try:
        command()
    except SystemExit as ending:
        if ending.code == INTERRUPTED:  # Typer's answer to KeyboardInterrupt
            say(f"{name}: interrupted")
        raise
    except KeyboardInterrupt:
        say(f"{name}: interrupted")
        sys.exit(INTERRUPTED)
    except expected as error:
        say(f"{name}: {_describe(error)}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python reports a full disk again as it flushes
        sys.exit(status)
    sys.exit(0)
