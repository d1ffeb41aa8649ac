"""What people type at a prompt: shell commands that start Python, and sessions of Python, IPython or a debugger."""

import ast
import re
import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field

from triagebot.report.patterns import pattern
from triagebot.report.prose.wording import MPS, names_mps
from triagebot.report.python.lines import EXCEPTION, PROMPT, logical_line_end, starts_statement
from triagebot.report.python.source import Source, callee

_VARIABLE = r"[A-Za-z_]\w{0,80}=(?:\"[^\"]{0,200}\"|'[^']{0,200}'|[^\s\"']{0,200})"
_PROMPT = pattern(
    r"^[ \t]*+(?:(?:\([\w.-]{1,40}\) ?)?(?:[\w.-]{1,40}@[^$%#\n]{1,80}|[\w./~:-]{0,60} ?)[$%\u276f]|>)"
    r"(?: |(?=python))",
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
    """Join the programs of each `python -c` and heredoc, and return them with the lines that follow each.

    Those that use MPS are taken, or else the first.
    """
    outputs: dict[str, list[str]] = {}
    output, index = list[str](), 0
    while index < len(lines):
        code, end = _embedded_at(lines, index)
        if code is None:
            output.append(lines[index])
        else:
            output = []
            outputs.setdefault(textwrap.dedent(code), output)
        index = end
    taken = [code for code in outputs if "mps" in code] or list(outputs)[:1]
    if not taken:
        return None
    return "\n".join(taken), [line for code in taken for line in outputs[code]]


def embedded_end(lines: list[str], start: int) -> int:
    """Return the index after the command at `start`, which may hold a program of many lines."""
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
    """Return the index of the first prompt, if the lines hold a session.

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
    """Turn a session into a program, and return it with its output and the repairs."""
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
    """Make the code print its last expression, as the prompt would."""
    source = Source.of(text)
    return displayed(source, source.tree.body[-1:]).text if source else text


def displayed(source: Source, statements: Sequence[ast.stmt]) -> Source:
    """Make those of the statements that are bare expressions print their values."""
    edits = []
    for node in statements:
        if not isinstance(node, ast.Expr) or isinstance(node.value, ast.Constant):
            continue
        if not callee(node).endswith(("print", ".backward", "displayhook")):
            shown = f"({source.segment(node)})" if isinstance(node.value, ast.Tuple) else source.segment(node)
            edits.append((node, f"sys.displayhook({shown})"))
    return (source.edited(edits) if edits else None) or source


def without_magics(text: str) -> str:
    """Remove IPython's magics and shell escapes. `%time` and `%timeit` keep their statement."""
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
    """Return the Python after the prompt. A debugger's `p x` is `x`, and its other commands are dropped."""
    prompt = PROMPT.match(line)
    typed = PROMPT.sub("", line)
    if not prompt or not prompt["debugger"]:
        return typed
    if typed in _DEBUGGER_COMMANDS:
        return ""
    return re.sub(r"^(?:pp? (?!=)|!)", "", typed)
