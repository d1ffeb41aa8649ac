"""The comment that holds a script, which is packed if it is too long."""

import base64
import textwrap
import zlib

from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS, markdown
from triagebot.answer.model import Folded, Listing
from triagebot.answer.text import Text

_UNPACKER = '''import base64, pathlib, zlib

PACKED = """
{packed}
"""
pathlib.Path("repro.py").write_bytes(zlib.decompress(base64.urlsafe_b64decode(PACKED)))
'''


def render_script_reply(script: str) -> str | None:
    """Write the script as it is, or else packed in a program that only writes it out. None if even that is too long."""
    instruction = Text("Save this as `repro.py`, and run `python repro.py`.")
    plain = markdown([instruction, Folded(Text("repro.py"), [Listing(script)])])
    if len(plain) <= MAX_COMMENT_CHARACTERS:
        return plain
    instruction = Text(
        "The script is longer than a comment may be, so it is packed. Save this as `unpack.py` and run it: it only "
        "writes `repro.py`. Read `PROGRAM` in that file, and then run `python repro.py`."
    )
    packed = markdown([instruction, Folded(Text("unpack.py"), [Listing(_unpacker(script))])])
    return packed if len(packed) <= MAX_COMMENT_CHARACTERS else None


def _unpacker(script: str) -> str:
    """Make the source of a program that writes the script to `repro.py`, and does nothing else."""
    # The URL-safe alphabet has no slash, so no line can be taken for another bot's command.
    packed = base64.urlsafe_b64encode(zlib.compress(script.encode(errors="replace"), level=9)).decode()
    return _UNPACKER.format(packed="\n".join(textwrap.wrap(packed, 120, break_on_hyphens=False)))
