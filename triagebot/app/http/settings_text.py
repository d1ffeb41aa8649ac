"""The operator's `settings.env` as text: checking it, and changing some of its lines."""

import difflib
import io
import json
import os
from collections.abc import Mapping

from dotenv.parser import Binding, parse_stream

from triagebot.errors import BadInput
from triagebot.settings import PREFIX, settings_file

_SHADOW = f"{PREFIX}SHADOW"
_MISSPELT = 0.8  # difflib's ratio for "SHADWO" is 0.83


def check_settings() -> None:
    """Refuses what the reader of settings would pass over in silence, since that could end shadow mode."""
    lines = _lines()
    for line in lines:
        if line.error or (line.key and line.value is None):
            raise BadInput(f"{settings_file()}, line {_number(line)}: this is not NAME=VALUE")
    names = [_name(line) for line in lines]
    if names.count(_SHADOW) > 1:
        raise BadInput(f"{settings_file()} sets {_SHADOW} twice")
    for name in [*names, *(name.upper() for name in os.environ if name.upper().startswith(PREFIX))]:
        word = name.removeprefix(PREFIX)
        if name != _SHADOW and ("SHADOW" in word or difflib.get_close_matches(word, ["SHADOW"], cutoff=_MISSPELT)):
            raise BadInput(f"{name!a} is not a setting; did you mean {_SHADOW}?")


def names_an_app() -> bool:
    return any(_name(line) == f"{PREFIX}APP_ID" for line in _lines())


def with_values(values: Mapping[str, object]) -> str:
    """The file's text with these settings replaced, and all its other lines as they are. None removes a setting."""
    replaced = {PREFIX + name for name in values}
    kept = "".join(line.original.string for line in _lines() if _name(line) not in replaced)
    if kept and not kept.endswith("\n"):
        kept += "\n"
    new = [f"{PREFIX}{name}={json.dumps(str(value), ensure_ascii=False)}\n" for name, value in values.items() if value]
    return kept + "".join(new)


def _lines() -> list[Binding]:
    try:
        return list(parse_stream(io.StringIO(settings_file().read_text(encoding="utf-8"))))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except UnicodeDecodeError:
        raise BadInput(f"{settings_file()} is not UTF-8 text") from None
    except OSError as error:
        raise BadInput(f"cannot read {settings_file()}: {error.strerror}") from None


def _name(line: Binding) -> str:
    return (line.key or "").upper()


def _number(line: Binding) -> int:
    """The parser counts the blank lines before a line as part of it."""
    text = line.original.string
    return line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
