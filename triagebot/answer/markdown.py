"""Blocks as the Markdown of a comment."""

from collections.abc import Iterable
from functools import cache

from jinja2 import Environment, Template

from repro_runner.records.base import Outcome
from triagebot.answer import inert
from triagebot.answer.model import Block
from triagebot.answer.text import Text
from triagebot.templating import template_environment

MAX_COMMENT_CHARACTERS = 60_000  # GitHub refuses 65,536; the rest is room for the App's own lines
MARKS: dict[Outcome, str] = {"shows": "🔴", "clear": "🟢", "other_failure": "🟠", "unsure": "🟡", "not_run": "⚪"}


def markdown(blocks: Iterable[Block]) -> str:
    """Write each block with the macro that is named after its class, and leave out the empty ones."""
    macros = _template().module
    written = [getattr(macros, type(block).__name__.lower())(block).strip() for block in blocks]
    return "\n\n".join(filter(None, written)) + "\n"


def comment_environment() -> Environment:
    """Make an environment that writes a Text as Markdown, and has the filters that make a string inert."""
    environment = template_environment()
    environment.finalize = lambda value: value.markdown() if isinstance(value, Text) else value
    environment.filters.update(code=inert.code, block=inert.block, markdown=markdown)
    environment.globals.update(marks=MARKS)
    return environment


@cache
def _template() -> Template:
    return comment_environment().get_template("comments/blocks.md.j2")
