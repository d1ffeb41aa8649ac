"""What the first release offered is still there. `tests/store/test_upgrade.py` does the same for its data."""

import importlib
import inspect
import json
from pathlib import Path

import typer

from repro_runner.cli import app as runner_app
from triagebot.cli.main import app as bot_app

HERE = Path(__file__).parent


def test_every_module_still_imports():
    names = (HERE / "modules.txt").read_text().split()
    assert [importlib.import_module(name).__name__ for name in names] == names


def test_every_function_and_class_keeps_its_name_and_parameters():
    lost = {}
    for path, parameters in json.loads((HERE / "api.json").read_text()).items():
        module, _, name = path.partition(":")
        offered = getattr(importlib.import_module(module), name)
        if parameters and (missing := set(parameters) - set(inspect.signature(offered).parameters)):
            lost[path] = missing
    assert lost == {}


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
