"""A session at Python's or IPython's prompt, as a program that prints what the session showed."""

import ast
import re
from dataclasses import dataclass, field

from triagebot.report.lines import PROMPT, logical_line_end
from triagebot.report.source import Source, dotted

_CONTINUATION = re.compile(r"[ \t]*+(?:\.\.\.:?|…)(?: |$)")
_OUT = re.compile(r"[ \t]*+Out ?\[\d{1,6}\]: ?")
_TYPO = re.compile(r"^(?:NameError|SyntaxError|IndentationError|ModuleNotFoundError): ", re.MULTILINE)
_MAGIC = re.compile(r"(?P<margin>[ \t]*+)(?:%(?:time|timeit)(?: -\w ?\d*+){0,4} ++(?P<timed>.+)|(?:%%?|!)[a-z].*)")


@dataclass
class Entry:
    """One input, or one notebook cell, and what it printed."""

    code: list[str]
    output: list[str] = field(default_factory=list)


def is_transcript(lines: list[str]) -> bool:
    """Not if the prompts come after plain code, where people use them to mark output."""
    first = next((n for n, line in enumerate(lines) if PROMPT.match(line)), None)
    return first is not None and not any(line.startswith(("import ", "from ", "print(")) for line in lines[:first])


def read_transcript(lines: list[str]) -> tuple[str, str]:
    """The program and its output."""
    entries = _entries(lines)
    entries = [entry for entry in entries[:-1] if not _TYPO.search("\n".join(entry.output))] + entries[-1:]
    entries = [entry for entry in entries if entry.code[0].strip() not in ("", "exit()", "quit()", "exit", "quit")]
    return joined(entries, "\n")


def joined(entries: list[Entry], separator: str) -> tuple[str, str]:
    code = []
    for entry in entries:
        text = without_magics("\n".join(entry.code)).strip("\n")
        # The last input may have died while its value was being shown.
        code.append(echoed(text) if any(map(str.strip, entry.output)) or entry is entries[-1] else text)
    output = [line for entry in entries for line in entry.output if line.strip()]
    return separator.join(filter(None, code)), "\n".join(output)


def echoed(text: str) -> str:
    """With its last expression shown as the prompt would show it."""
    source = Source.of(text)
    last = source.tree.body[-1] if source and source.tree.body else None
    if not source or not isinstance(last, ast.Expr) or isinstance(last.value, ast.Constant):
        return text
    if isinstance(last.value, ast.Call) and dotted(last.value.func).endswith(("print", ".backward", "displayhook")):
        return text
    shown = source.segment(last)
    shown = f"({shown})" if isinstance(last.value, ast.Tuple) else shown
    return (source.edited([(last, f"sys.displayhook({shown})")]) or source).text


def without_magics(text: str) -> str:
    """`%time f()` becomes `f()`; other IPython magics and shell escapes go."""
    if Source.of(text):
        return text
    lines = [(line, _MAGIC.fullmatch(line)) for line in text.split("\n")]
    return "\n".join(m["margin"] + m["timed"] if m else line for line, m in lines if not m or m["timed"])


def _entries(lines: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    index = next(n for n, line in enumerate(lines) if PROMPT.match(line))
    while index < len(lines):
        end = next((n for n in range(index + 1, len(lines)) if PROMPT.match(lines[n])), len(lines))
        entries.append(_entry(lines[index:end]))
        index = end
    return entries


def _entry(lines: list[str]) -> Entry:
    bare = [PROMPT.sub("", lines[0], count=1)]
    bare += [line[more.end() :] if (more := _CONTINUATION.match(line)) else line for line in lines[1:]]
    end = logical_line_end(bare, 0)
    has_body = bare[end - 1].rstrip().endswith(":")
    while end < len(lines) and (_CONTINUATION.match(lines[end]) or (has_body and lines[end].startswith((" ", "\t")))):
        end += 1
    return Entry(bare[:end], [line[out.end() :] if (out := _OUT.match(line)) else line for line in lines[end:]])
