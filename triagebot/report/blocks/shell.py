"""Shell commands in a report: the Python inside them, and how they start a script."""

import re
import shlex
from dataclasses import dataclass, field

from triagebot.report.patterns import pattern

_VARIABLE = r"[A-Za-z_]\w{0,80}=(?:\"[^\"]{0,200}\"|'[^']{0,200}'|[^\s\"']{0,200})"
_PROMPT = pattern(
    r"^[ \t]*+(?:(?:\([\w.-]{1,40}\) ?)?(?:[\w.-]{1,40}@[^$%#\n]{1,80}|[\w./~:-]{0,60} ?)[$%\u276f]|>) ",
    "(venv) me@mac ~ % ls",
    "x = a % b",
)
_PYTHON = pattern(
    rf"^[ \t]*+(?:!|➜ [^\n]{{0,80}}? (?=python))?(?:(?:time|env) )?(?P<variables>(?:{_VARIABLE} ++){{0,20}})(?:time )?"
    r"(?:lldb -- |gdb --args )?(?:(?:(?:uv|poetry|conda) run (?:\S{1,60} ){0,8}?)?(?:[\w.~/-]{0,200}/)?"
    r"i?python[\d.]{0,5}(?: -[uBOI]| -[XW] ?\w{1,30}){0,4}(?= |$)"
    r"|uv run(?= \S{1,200}\.py)|%run|(?=\./\S{1,200}\.py))(?P<rest>.*)",
    "A=1 uv run --with torch python -u a.py",
    "pythonic code",
)
_EXPORT = pattern(rf"^[ \t]*+(?:export|%env) ++(?P<variables>(?:{_VARIABLE} *+){{1,20}})", "export A=1", "export fails")
_QUOTED = pattern(r"""(?s)^ *+-c *+(?:"(?P<double>(?:[^"\\]|\\.)*+)"|'(?P<single>[^']*+)')""", " -c 'f()'", " -c 'f(")
_OTHER_COMMANDS = ("pip ", "pip3 ", "conda ", "uv ", "cd ", "source ", "git ", "cat ", "brew ", "curl ", "wget ")
_LONGEST_COMMAND = 2000  # shlex is slow, and nobody types more


@dataclass(frozen=True)
class PythonCommand:
    """One start of a Python program."""

    script: str | None
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


def without_prompt(line: str) -> str:
    prompt = _PROMPT.match(line)
    return line[prompt.end() :] if prompt else line


def starts_command(line: str) -> bool:
    line = without_prompt(line)
    python = _PYTHON.match(line)
    if python:
        return bool(re.match(r" *(?:-c|-? ?<<|\S+\.py\b)", python["rest"][:300]))
    return bool(_EXPORT.match(line))


def is_shell(line: str) -> bool:
    bare = without_prompt(line)
    is_another_command = bare.lstrip().startswith(_OTHER_COMMANDS) and " = " not in bare
    return starts_command(line) or is_another_command or bool(bare != line and _PYTHON.match(bare))


def read_command(line: str) -> PythonCommand | None:
    python = _PYTHON.match(without_prompt(line[:_LONGEST_COMMAND]))
    if not python:
        return None
    environment = _variables(python["variables"])
    if re.match(r" *(?:-c|-? ?<<|$)", python["rest"]):
        return PythonCommand(None, [], environment)
    words = _words(re.split(r" (?:[|;&<]|\d?>)", python["rest"])[0])
    if not words or not words[0].endswith(".py"):
        return None
    return PythonCommand(words[0].rsplit("/")[-1], words[1:], environment)


def exported(line: str) -> dict[str, str]:
    export = _EXPORT.match(without_prompt(line[:_LONGEST_COMMAND]))
    return _variables(export["variables"]) if export else {}


def embedded_python(lines: list[str]) -> tuple[str, list[str]] | None:
    """The program of the `python -c` or heredoc that touches MPS, or else of the first, and the lines after it."""
    found, index = [], 0
    while index < len(lines):
        code, index = _embedded_at(lines, index)
        if code is not None:
            found.append((code, index))
    if not found:
        return None
    code, end = next((each for each in found if "mps" in each[0]), found[0])
    return code, lines[end:]


def embedded_end(lines: list[str], start: int) -> int:
    """The index after the command at `start`, which may hold a program of many lines."""
    return _embedded_at(lines, start)[1]


def _embedded_at(lines: list[str], start: int) -> tuple[str | None, int]:
    line = without_prompt(lines[start])
    python = _PYTHON.match(line)
    if python and python["rest"].lstrip().startswith("-c"):
        return _quoted(python["rest"], lines, start)
    takes_python = python or (line.startswith("cat") and ".py" in line)
    heredoc = re.search(r"<<-? ?['\"]?(?P<end>\w{1,40})", line)
    if not takes_python or not heredoc:
        return None, start + 1
    end = next((n for n in range(start + 1, len(lines)) if lines[n].strip() == heredoc["end"]), len(lines))
    return "\n".join(lines[start + 1 : end]), end + 1


def _quoted(first: str, lines: list[str], start: int) -> tuple[str | None, int]:
    end, quoted = start + 1, _QUOTED.match(first)
    if not quoted:
        quote = first.lstrip().removeprefix("-c").lstrip()[:1]
        while end < len(lines) and quote not in lines[end].replace(f"\\{quote}", ""):
            end += 1
        end = min(end + 1, len(lines))
        quoted = _QUOTED.match("\n".join([first, *lines[start + 1 : end]]))
    if not quoted:
        return None, end
    return quoted["single"] or re.sub(r'\\([\\"$`])', r"\1", quoted["double"] or ""), end


def _variables(text: str) -> dict[str, str]:
    assignments = [word.partition("=") for word in _words(text)]
    return {name: value.rstrip(";") for name, _, value in assignments if value}


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return []
