"""The App's own comments, whose wording is in templates/comments/app/."""

from functools import cache

from jinja2 import Template

from triagebot.answer.markdown import comment_environment

MAX_COMMENT_CHARACTERS = 65_000  # GitHub takes 65,536, and the marker needs a few


def render_reply(name: str, **values: object) -> str:
    """`name` is a macro in replies.md.j2."""
    return str(getattr(_template().module, name)(**values)).strip()


@cache
def _template() -> Template:
    return comment_environment().get_template("comments/app/replies.md.j2")
