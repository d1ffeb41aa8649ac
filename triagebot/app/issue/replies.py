"""The App's own comments, whose wording is in templates/comments/app/."""

from functools import cache

from jinja2 import Environment

from triagebot.comment.text import inert
from triagebot.templating import template_environment

MAX_COMMENT_CHARACTERS = 65_000  # GitHub takes 65,536, and the marker needs a few


def render_reply(name: str, **values: object) -> str:
    """`name` is a macro in replies.md.j2."""
    return str(getattr(_environment().get_template("comments/app/replies.md.j2").module, name)(**values)).strip()


@cache
def _environment() -> Environment:
    environment = template_environment()
    environment.filters.update(code=inert.code, block=inert.block)
    return environment
