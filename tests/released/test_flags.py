"""Released commands keep their flags. `tests/store/test_upgrade.py` does the same for stored data."""

import json
from pathlib import Path

import typer

from repro_runner.cli import app as runner_app
from triagebot.cli.main import app as bot_app

HERE = Path(__file__).parent


def test_every_command_keeps_its_flags():
    programs = {"triagebot": typer.main.get_command(bot_app), "repro-runner": typer.main.get_command(runner_app)}
    lost = {}
    for command, flags in json.loads((HERE / "cli.json").read_text()).items():
        program, verb = command.split()
        options = programs[program].commands[verb].params
        offered = {"--help", *(flag for option in options for flag in [*option.opts, *option.secondary_opts])}
        if missing := set(flags) - offered:
            lost[command] = missing
    assert lost == {}
