"""A script made small enough for a comment."""

import base64
import textwrap
import zlib

_UNPACKER = '''import base64, pathlib, zlib

PACKED = """
{packed}
"""
pathlib.Path("repro.py").write_bytes(zlib.decompress(base64.urlsafe_b64decode(PACKED)))
'''


def unpacker(script: str) -> str:
    """The source of a program that writes the script to `repro.py`, and does nothing else."""
    # The URL-safe alphabet has no slash, so no line can be taken for another bot's command.
    packed = base64.urlsafe_b64encode(zlib.compress(script.encode(errors="replace"), level=9)).decode()
    return _UNPACKER.format(packed="\n".join(textwrap.wrap(packed, 120, break_on_hyphens=False)))
