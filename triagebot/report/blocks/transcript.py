"""A session at Python's or IPython's prompt, as a program that prints what the session showed."""

import ast
import re
from dataclasses import dataclass, field

from triagebot.report.prose.wording import MPS
from triagebot.report.python.lines import EXCEPTION, PROMPT, logical_line_end
from triagebot.report.python.source import Source, dotted

_CONTINUATION = re.compile(r"[ \t]*+(?:\.\.\.:?|…)(?: |$)")
_OUT = re.compile(r"[ \t]*+Out ?\[\d{1,6}\]: ?")
_TYPOS = {"NameError", "SyntaxError", "IndentationError", "ModuleNotFoundError", "AttributeError"}
_MAGIC = re.compile(
    r"(?P<margin>[ \t]*+)(?:%(?P<timer>timeit|time)(?: -[a-z] ?\d*+){0,4} ++(?P<timed>.+)|(?:%%?|!)[a-z].*)"
)
_TIMEIT_RUNS = 10  # %timeit picks its own count; ten keep a slow call within a trial's time


@dataclass
class Entry:
    """One input, or one notebook cell, and what it printed."""

    code: list[str]
    output: list[str] = field(default_factory=list)

    @property
    def raised(self) -> str | None:
        return next((found["type"] for line in self.output if (found := EXCEPTION.match(line))), None)

    @property
    def names_mps(self) -> bool:
        return any(map(MPS.search, [*self.code, *self.output]))


def is_transcript(lines: list[str]) -> bool:
    """Not if the prompts come after plain code, where people use them to mark output."""
    first = next((n for n, line in enumerate(lines) if PROMPT.match(line)), None)
    return first is not None and not any(line.startswith(("import ", "from ", "print(")) for line in lines[:first])


def read_transcript(lines: list[str]) -> tuple[str, str, list[str]]:
    """The program, its output and the repairs."""
    entries = [each for each in _entries(lines) if each.code[0].strip() not in ("", "exit()", "quit()", "exit", "quit")]
    on_mps = next((n for n, entry in enumerate(entries) if entry.names_mps), 0)
    # A session goes on after a typo, or after the CPU's rightful error. A script would stop there.
    kept = [
        entry
        for n, entry in enumerate(entries)
        if entry is entries[-1] or not entry.raised or (n >= on_mps and (entry.raised not in _TYPOS or entry.names_mps))
    ]
    dropped = ["Dropped inputs that failed for another reason."] if len(kept) < len(entries) else []
    return (*joined(kept, "\n"), ["Removed the prompts and output of an interactive session.", *dropped])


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
    shown = f"({source.segment(last)})" if isinstance(last.value, ast.Tuple) else source.segment(last)
    return (source.edited([(last, f"sys.displayhook({shown})")]) or source).text


def without_magics(text: str) -> str:
    """`%time` and `%timeit` keep their statement; other magics and shell escapes go."""
    lines = [(line, _MAGIC.fullmatch(line)) for line in text.split("\n")]
    if not any(magic for _, magic in lines) or Source.of(text):
        return text
    return "\n".join(_timed(magic) if magic else line for line, magic in lines if not magic or magic["timed"])


def _timed(magic: re.Match[str]) -> str:
    source = Source.of(magic["timed"])
    if magic["timer"] == "time" or not source or not all(isinstance(node, ast.Expr) for node in source.tree.body):
        return magic["margin"] + magic["timed"]
    calls = ", ".join(map(source.segment, source.tree.body))
    seconds = f"timeit.timeit(lambda: ({calls}), number={_TIMEIT_RUNS}) / {_TIMEIT_RUNS}"
    return f'{magic["margin"]}print({seconds}, "s per loop")'


def _entries(lines: list[str]) -> list[Entry]:
    starts = [n for n, line in enumerate(lines) if PROMPT.match(line)]
    return [_entry(lines[start:end]) for start, end in zip(starts, [*starts[1:], len(lines)], strict=True)]


def _entry(lines: list[str]) -> Entry:
    bare = [PROMPT.sub("", lines[0], count=1)]
    bare += [line[more.end() :] if (more := _CONTINUATION.match(line)) else line for line in lines[1:]]
    end = logical_line_end(bare, 0)
    has_body = bare[end - 1].rstrip().endswith(":")
    while end < len(lines) and (_CONTINUATION.match(lines[end]) or (has_body and lines[end].startswith((" ", "\t")))):
        end += 1
    output = [line[out.end() :] if (out := _OUT.match(line)) else line for line in lines[end:]]
    return Entry(bare[:end], [re.sub(r" ± .{1,30} per loop .*", " per loop", line[:2000]) for line in output])
