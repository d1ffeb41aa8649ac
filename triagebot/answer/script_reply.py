"""The comment that holds the head of a script."""

from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS, markdown
from triagebot.answer.model import Folded, Listing
from triagebot.answer.text import Text


def render_script_reply(head: str) -> str | None:
    """Write the head of the script, folded. None if it is too long for a comment."""
    instruction = Text("This is the head. It also runs by itself, in a Python that has triagebot installed.")
    reply = markdown([instruction, Folded(Text("repro.py"), [Listing(head)])])
    return reply if len(reply) <= MAX_COMMENT_CHARACTERS else None
