"""The links in a thread that lead to code on GitHub, and where the code itself is."""

import re
from dataclasses import dataclass

_FILE = r"(?P<name>[\w.%+-]{1,200}\.(?:py|ipynb)(?:\.txt)?)(?![\w/]|\.\w)"
_NAME = r"[\w-][\w.-]{0,100}"
_FOLDERS = r"(?:[\w%+-][\w.%+-]{0,100}/){1,12}"
_LINK = re.compile(
    r"https://(?:"
    rf"gist\.github\.com/(?:{_NAME}/)?(?P<gist>[0-9a-f]{{20,40}})\b"
    rf"|(?:github\.com/(?:user-attachments/files|{_NAME}/{_NAME}/files)/\d{{1,20}}/"
    rf"|github\.com/(?P<repository>{_NAME}/{_NAME})/(?:blob|raw)/(?P<folders>{_FOLDERS})"
    rf"|(?:raw|gist)\.githubusercontent\.com/{_FOLDERS}){_FILE}(?P<line>#L\d)?"
    r")",
    re.ASCII,
)


@dataclass(frozen=True)
class Link:
    url: str
    """As the thread has it."""
    address: str
    """Where to fetch it."""
    name: str | None
    """None for a gist, which names its own files."""


def links_in(text: str) -> list[Link]:
    # A link to a line, or into PyTorch's own source, points at a cause and not at a repro.
    found = (each for each in _LINK.finditer(text) if not each["line"] and each["repository"] != "pytorch/pytorch")
    return [_link(each) for each in found]


def _link(found: re.Match[str]) -> Link:
    if found["gist"]:
        return Link(found[0], f"https://api.github.com/gists/{found['gist']}", None)
    raw = f"https://raw.githubusercontent.com/{found['repository']}/{found['folders']}{found['name']}"
    return Link(found[0], raw if found["repository"] else found[0], found["name"].removesuffix(".txt"))
