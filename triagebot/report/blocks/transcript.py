"""A session at Python's or IPython's prompt, as a program that prints what the session showed."""

import ast
import re
from dataclasses import dataclass, field

from triagebot.report.patterns import pattern
from triagebot.report.prose.wording import MPS, names_mps
from triagebot.report.python.lines import EXCEPTION, PROMPT, logical_line_end, starts_statement
from triagebot.report.python.source import Source, callee

_CONTINUATION = pattern(r"^[ \t]*+(?:\.\.\.:?|…)(?: |$)", "   ...: f(x)", "...,")
OUTPUT_MARK = pattern(r"(?m)^[ \t]*+(?:Out ?\[\d{0,6}\]:?|>>>) ?", "Out[3]: 1", "Output: 1")
_MAGIC = pattern(
    r"^(?P<margin>[ \t]*+)(?:%(?P<timer>timeit|time)(?: -[a-z] ?\d*+){0,4} ++(?P<timed>.+)|(?:%%?|!)[a-z].*)",
    "%timeit -n 5 f(x)",
    "% 3",
)
_TYPOS = {"NameError", "SyntaxError", "IndentationError", "ModuleNotFoundError", "AttributeError"}
_EXITS = {"", "exit()", "quit()", "exit", "quit"}
_DEBUGGER_COMMANDS = {"c", "continue", "n", "next", "s", "step", "q", "l", "ll", "list", "w", "where", "bt", "u", "up"}
_TIMEIT_RUNS = 10  # %timeit picks its own count; ten keep a slow call within a trial's time


@dataclass
class Entry:
    """One input, or one notebook cell, and what it printed."""

    code: list[str]
    output: list[str] = field(default_factory=list)

    @property
    def raised(self) -> str | None:
        for line in self.output:
            exception = EXCEPTION.match(line)
            if exception:
                return exception["type"]
        return None

    @property
    def names_mps(self) -> bool:
        return any(map(MPS.search, self.code)) or any(map(names_mps, self.output))


def session_start(lines: list[str]) -> int | None:
    """The index of the first prompt, if the lines hold a session.

    Under plain code, people also use `>>>` to mark output, so there some prompt has to be followed by a statement.
    """
    prompts = [number for number, line in enumerate(lines) if PROMPT.match(line)]
    if not prompts:
        return None
    above = lines[: prompts[0]]
    if "\n".join(above).count('"""') % 2:  # an example in a docstring
        return None
    inputs = [PROMPT.sub("", lines[number]) for number in prompts]
    is_a_session = any(map(starts_statement, inputs)) or not any(map(starts_statement, above))
    return prompts[0] if is_a_session else None


def read_transcript(lines: list[str]) -> tuple[str, str, list[str]]:
    """The program, its output and the repairs."""
    entries = [entry for entry in _entries(lines) if entry.code[0].strip() not in _EXITS]
    has_reached_mps = not any(entry.names_mps for entry in entries)
    kept = []
    for entry in entries:
        has_reached_mps |= entry.names_mps
        # A session goes on after a typo, or after the CPU's rightful error. A script would stop there.
        is_the_bug = has_reached_mps and (entry.raised not in _TYPOS or entry.names_mps)
        if not entry.raised or is_the_bug or entry is entries[-1]:
            kept.append(entry)
    repairs = ["Removed the prompts and output of an interactive session."]
    if len(kept) < len(entries):
        repairs.append("Dropped inputs that failed for another reason.")
    code, output = joined(kept, "\n")
    return code, output, repairs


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
    if callee(last).endswith(("print", ".backward", "displayhook")):
        return text
    shown = f"({source.segment(last)})" if isinstance(last.value, ast.Tuple) else source.segment(last)
    return (source.edited([(last, f"sys.displayhook({shown})")]) or source).text


def without_magics(text: str) -> str:
    """`%time` and `%timeit` keep their statement; other magics and shell escapes go."""
    lines = text.split("\n")
    if not any(map(_MAGIC.match, lines)) or Source.of(text):
        return text
    kept = []
    for line in lines:
        magic = _MAGIC.match(line)
        if not magic:
            kept.append(line)
        elif magic["timed"]:
            kept.append(_timed(magic))
    return "\n".join(kept)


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
    bare = [_typed(lines[0]), *(_CONTINUATION.sub("", line) for line in lines[1:])]
    end = logical_line_end(bare, 0)
    has_body = bare[end - 1].rstrip().endswith(":")
    while end < len(lines) and (_CONTINUATION.match(lines[end]) or (has_body and lines[end].startswith((" ", "\t")))):
        end += 1
    output = [OUTPUT_MARK.sub("", line[:2000]) for line in lines[end:]]
    return Entry(bare[:end], [re.sub(r" ± .{1,30} per loop .*", " per loop", line) for line in output])


def _typed(line: str) -> str:
    """The Python after the prompt. A debugger's `p x` is the expression `x`, and its other commands are nothing."""
    prompt = PROMPT.match(line)
    typed = PROMPT.sub("", line)
    if not prompt or not prompt["debugger"]:
        return typed
    if typed in _DEBUGGER_COMMANDS:
        return ""
    return re.sub(r"^(?:pp? (?!=)|!)", "", typed)
