"""The App's own comments: their wording, in templates/comments/app/, and the hidden line by which it knows them."""

import re
from functools import cache

from jinja2 import Template

from triagebot.answer.markdown import comment_environment

_MARKED = re.compile(r"\n<!-- triagebot [0-9a-f]+ -->\s*\Z")


def marked(body: str, marker: str) -> str:
    return f"{body.rstrip()}\n\n<!-- triagebot {marker} -->"


def is_marked(body: str, marker: str = "") -> bool:
    found = _MARKED.search(body)
    return found is not None and marker in found[0]


def render_reply(name: str, **values: object) -> str:
    """`name` is a macro in replies.md.j2."""
    return str(getattr(_template().module, name)(**values)).strip()


@cache
def _template() -> Template:
    return comment_environment().get_template("comments/app/replies.md.j2")
