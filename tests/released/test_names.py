"""What the first release offered is still there. `tests/store/test_upgrade.py` does the same for its data."""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
import typer

from repro_runner.cli import app as runner_app
from repro_runner.former_names import FORMER_NAMES
from triagebot.cli.main import app as bot_app

HERE = Path(__file__).parent


def test_every_module_still_imports():
    for name in (HERE / "modules.txt").read_text().split():
        assert importlib.import_module(name).__name__ in (name, FORMER_NAMES.get(name))


@pytest.mark.parametrize("old", [old for old in FORMER_NAMES if ":" in old])
def test_a_former_name_is_the_same_object_as_its_successor(old):
    owner, _, member = old.rpartition(".") if "." in old.partition(":")[2] else (old, "", "")
    if member:
        instance = SimpleNamespace(**{FORMER_NAMES[old]: "the successor"})
        assert getattr(resolve_name(owner), member).fget(instance) == "the successor"
    else:
        assert resolve_name(old) is resolve_name(FORMER_NAMES[old])


def test_a_constructor_takes_a_former_argument():
    from repro_runner.symptoms import Case

    assert Case(bench="given").launcher == Case("given").bench == "given"


def test_a_former_path_can_be_the_first_thing_that_a_program_imports():
    program = """
import triagebot.searches.wording
from triagebot.app.commands import find_command, verbs
from triagebot.report import source
print(triagebot.searches.wording.__name__, find_command.__module__, verbs.__name__, source.__name__)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [
        "triagebot.comment.searches.wording",
        "triagebot.app.commands.syntax",
        "triagebot.app.commands.verbs",
        "triagebot.report.python.source",
    ]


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
