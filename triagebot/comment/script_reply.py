"""The whole script as one comment, for someone who asked for it."""

import base64
import textwrap
import zlib

from triagebot.comment import MAX_COMMENT_CHARACTERS
from triagebot.comment.text import inert

_UNPACKER = '''import base64, pathlib, zlib

PACKED = """
{packed}
"""
pathlib.Path("repro.py").write_bytes(zlib.decompress(base64.urlsafe_b64decode(PACKED)))
'''


def render_script_reply(script: str) -> str | None:
    """The script as it is, if a comment can hold it. A longer one is packed, in a program that only writes it out.

    None if even that is too long.
    """
    plain = _folded("Save this as `repro.py`, and run `python repro.py`.", "repro.py", script)
    if len(plain) <= MAX_COMMENT_CHARACTERS:
        return plain
    packed = _folded(
        "The script is longer than a comment may be, so it is packed. Save this as `unpack.py` and run it: it only "
        "writes `repro.py`. Read `PROGRAM` in that file, and then run `python repro.py`.",
        "unpack.py",
        _unpacker(script),
    )
    return packed if len(packed) <= MAX_COMMENT_CHARACTERS else None


def _folded(instruction: str, name: str, code: str) -> str:
    return f"{instruction}\n\n<details><summary>{name}</summary>\n\n{inert.block(code, 'python')}\n\n</details>\n"


def _unpacker(script: str) -> str:
    # The URL-safe alphabet has no slash, so no line can be taken for another bot's command.
    packed = base64.urlsafe_b64encode(zlib.compress(script.encode(errors="replace"), level=9)).decode()
    return _UNPACKER.format(packed="\n".join(textwrap.wrap(packed, 120, break_on_hyphens=False)))
