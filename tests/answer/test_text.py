import ast
import string
import subprocess
import sys
from pathlib import Path

import pytest

import triagebot
from triagebot.answer.text import Text, commit, joined, link

HOSTILE = "@someone <b>\x1b[2J"


def test_a_string_is_quoted_in_each_medium():
    text = Text("It shows on {build}.", build=HOSTILE)
    assert text.markdown() == "It shows on `@\u200bsomeone <b> [2J`."
    assert str(text) == "It shows on @someone <b> [2J."
    assert text.__html__().startswith("It shows on <code>@someone &lt;b&gt;")


def test_numbers_and_our_own_text_are_not_quoted():
    text = Text("{} keeps {:size} in {:,} calls of `f`.", Text("It"), 2048, 1000)
    assert text.markdown() == "It keeps 2 KiB in 1,000 calls of `f`."


def test_a_text_that_went_through_an_f_string_is_quoted_whole():
    assert Text("{}", f"{Text('on {}', '#1')}").markdown() == "`on #1`"


def test_joined_parts_are_each_quoted():
    assert joined(["#1", Text("ours")]).markdown() == "`#1`, ours"


@pytest.mark.parametrize("bare", [link("https://a.test/) @x"), link("javascript:x"), commit("#1")])
def test_a_malformed_address_or_hash_is_quoted(bare):
    assert [span.kind for span in bare.spans] == ["quoted"]


def test_every_template_is_a_literal_that_its_values_fit():
    """mypy takes any string for a LiteralString, so it would let `Text(f"{name}")` through."""
    calls = 0
    for path in Path(triagebot.__file__).parent.rglob("*.py"):
        source = path.read_text("utf-8")
        if "triagebot.answer" not in source:
            continue
        for node in ast.walk(ast.parse(source)):
            if not (isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("Text", "joined")):
                continue
            where = f"{path}:{node.lineno}"
            if node.func.id == "joined":
                separators = [*node.args[1:], *(word.value for word in node.keywords)]
                assert all(isinstance(separator, ast.Constant) for separator in separators), where
            elif node.args:
                calls += 1
                assert isinstance(node.args[0], ast.Constant), where
                pieces = list(string.Formatter().parse(node.args[0].value))
                fields = [field for _, field, _, _ in pieces if field is not None]
                assert fields.count("") == len(node.args) - 1, where
                assert set(fields) - {""} == {word.arg for word in node.keywords}, where
                assert all(words.count("`") % 2 == 0 for words, *_ in pieces), where
    assert calls > 100


def test_importing_the_answer_loads_nothing_that_runs_a_program():
    """The import linter does not see what a package's `__init__` brings along."""
    program = (
        "import importlib, pkgutil, sys, triagebot.answer as answer\n"
        "for module in pkgutil.walk_packages(answer.__path__, 'triagebot.answer.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "triagebot.answer.searches.sweep" in loaded
    machinery = {f"repro_runner.{name}" for name in ("sandbox", "builds", "launcher", "processes", "runner")}
    assert not {*machinery, "uv", "torch", "httpx", "sqlalchemy"} & set(loaded)
