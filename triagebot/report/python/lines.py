"""Telling Python from prose and from pasted output, one statement at a time."""

import re

from triagebot.report.patterns import pattern

PROMPT = pattern(
    r"^[ \t]*+(?:>>>(?!>)|>>?(?= (?:import |[A-Za-z_][\w.]*+(?:[(\[]| = )))|>>(?= ?[a-z_][\w.]*+$)"
    r"|(?:In ?\[[\d *]{0,6}\]:|(?P<debugger>\(Pdb\+{0,2}\)|ipdb>))(?= |$)) ?",
    "In [3]: x",
    "In [3] we see",
)
TRACEBACK = pattern(
    r"^[ \t]*+(?:(?:\^C)?Traceback \(most recent|File \"[^\"]{1,500}\", line \d|File \S{1,500}:\d|Cell In ?\["
    r"|Input In \[|[\w.]{1,100} {1,200}Traceback \(most recent|-{1,6}> {1,6}\d)",
    '  File "a.py", line 3',
    "Traceback below:",
)
EXCEPTION = pattern(
    r"^[ \t]*+(?:E {2,8}|\[rank\d{1,3}\]: )?(?:[A-Za-z_]\w{0,40}\.){0,6}"
    r"(?P<type>(?:_?[A-Z]\w{0,60}?)?(?:[a-zA-Z]Error|Exception)|KeyboardInterrupt|StopIteration"
    r"|BackendCompilerFailed|Unsupported(?=:))(?::[ \t]?(?P<message>.*)|[ \t]*+$)",
    "torch._C._LinAlgError: singular",
    "RuntimeError is raised",
)
_WARNING = pattern(r"^\S{1,500}:\d{1,6}: \w{0,40}Warning: ", "a.py:2: UserWarning: slow", "Warning: this is slow")
_STATEMENT = pattern(
    r"""(?x)^[ \t]*+(?:
      import\ [\w.]++(?:\ as\ \w++)?\ *+(?:[,;\#]|$) | from\ [\w.]++\ import\ | @[\w.]++(?:\(|$)
    | (?:async\ )?def\ \w++\ ?\( | class\ \w++\ ?[(:] | try\ ?: | \"\"\" | (?:pass|break|continue)$
    | (?:for|while|if|with)[\ (].{0,500}?(?::\ *+(?:\#.*)?$|[(\[\\,]$|:\ [\w.]++(?:\(|\ ?=))
    | (?:assert|del|raise|return)[\ (][^\ ]++(?:$|\ ?[=<>!,(]|\ (?:is|in|not|and|or)\ |.{0,200}[()\[\]])
    | [(\[]?[A-Za-z_*][\w.]*+(?:\[[^=]{0,200}(?:==[^=]{0,99})?\])?(?:,\ ?[\w.*()]++){0,30},?[)\]]?
      (?::\ ?[\w.\[\],\ ]{1,60}?)?\ *+(?:[-+*/@%&|^]|//|\*\*)?=(?!=)
    | [A-Za-z_][\w.]*+(?:\[[^=]{0,200}?\][\w.]*+)?\( | print\ \( | \(.{1,300}\)\.\w++\(
    )""",
    "a, b = x.chunk(2)",
    "import is slow",
)
_VALUE = pattern(
    r"^[ \t]*+(?:Out ?\[\d{1,6}\]:|(?:[\w.]{1,60} ?= ?(?=tensor\())?[(\[]?"
    r"(?P<maker>tensor|array|torch\.Size|torch\.return_types\.\w++|device|loc)\()",
    "x = tensor([1.])",
    "x = torch.tensor([1.])",
)
_TOKEN = pattern(r"""\#.*|\"\"\"|\'\'\'|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[()\[\]{}]""", "f(x)", "x + 1")
_EXPRESSION = pattern(
    r"^[ \t]*+[(\[~-]{0,4}(?P<name>[A-Za-z_]\w*+)(?:$|[.\[,)]| ?(?:[-+*/@%&|^<>#]|[=!]=))", "a @ b", "a bug"
)
_WORD = r"(?!(?:in|is|if|or|as|and|not|for|else|import|lambda)\b)[a-z]++"
_THREE_WORDS = pattern(rf"[\w)] {_WORD} {_WORD}\b", "f() returns zeros", "x if y else z")
_COMPOUND_KEYWORDS = {"async", "def", "class", "for", "while", "if", "with", "try", "match"}
_OPENING_KEYWORDS = _COMPOUND_KEYWORDS | {"from", "import", "assert", "del"}


class StatementScanner:
    """Recognises statements, helped by the names in the ones that it has taken so far."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def starts_at(self, line: str) -> bool:
        value = _VALUE.match(line)
        if value:
            return value["maker"] in self._names and value["maker"] != "device"  # `from torch import tensor`
        if EXCEPTION.match(line) or _reads_as_prose(line):
            return False
        expression = _EXPRESSION.match(line)
        return bool(_STATEMENT.match(line) or (expression and expression["name"] in self._names))

    def take(self, lines: list[str], start: int) -> int:
        """Note the names in the statement at `start`, and return the index after it."""
        first = lines[start][:1000]
        if "import " in first or "=" in first:
            self._names.update(re.findall(r"\w+", first.partition("=")[0]))
        return _statement_end(lines, start)


def starts_statement(line: str) -> bool:
    return StatementScanner().starts_at(line)


def is_printed_value(line: str) -> bool:
    return bool(_VALUE.match(line))


def _reads_as_prose(line: str) -> bool:
    """Say whether plain words follow each other, as in "torch.foo() returns zeros" or "with the code below:"."""
    code = _TOKEN.sub(lambda token: token[0] if token[0] == ")" else "(", line[:1000])
    if _first_word(code) in _OPENING_KEYWORDS:
        code = code.replace(_first_word(code), "(", 1)
    return bool(_THREE_WORDS.search(code))


def _first_word(line: str) -> str:
    return re.split(r"\W", line.lstrip(), maxsplit=1)[0]


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def logical_line_end(lines: list[str], start: int) -> int:
    """Return the index after the line that closes the brackets and strings which open at `start`."""
    depth, quote = 0, ""
    for index in range(start, len(lines)):
        line = lines[index]
        if index > start and not quote and _cannot_continue(line):
            return index
        depth, quote = _scan(line, depth, quote)
        if depth <= 0 and not quote and not line.endswith("\\"):
            return index + 1
    return len(lines)


def _cannot_continue(line: str) -> bool:
    """Say whether the line starts something new, so that one open bracket does not swallow the rest of the report."""
    if line.startswith((" ", "\t")):
        return False
    starts_anew = line.startswith(("import ", "from ", "def ", "class ", "## ", "### ", "Traceback "))
    return starts_anew or bool(EXCEPTION.match(line)) or _reads_as_prose(line)


def _scan(line: str, depth: int, quote: str) -> tuple[int, str]:
    position = 0
    while True:
        if quote:
            position = line.find(quote, position)
            if position < 0:
                return depth, quote
            position, quote = position + 3, ""
        token = _TOKEN.search(line, position)
        if not token:
            return depth, quote
        position, text = token.end(), token[0]
        quote = text if text in ('"""', "'''") else ""
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))


def _statement_end(lines: list[str], start: int) -> int:
    """Return the index after the statement, with its indented body and its `else` clauses."""
    margin, decorated = indentation(lines[start]), lines[start].lstrip().startswith("@")
    end = index = logical_line_end(lines, start)
    is_compound = decorated or _first_word(lines[start]) in _COMPOUND_KEYWORDS
    while index < len(lines) and is_compound:
        line = lines[index]
        is_a_clause = _first_word(line) in ("else", "elif", "except", "finally")
        if not line.strip() or line.lstrip().startswith("#") or line.strip() == "...":
            index += 1
        elif (decorated or indentation(line) > margin or is_a_clause) and not TRACEBACK.match(line):
            decorated = line.lstrip().startswith("@")
            end = index = logical_line_end(lines, index)
        else:
            break
    return end


def warning_end(lines: list[str], start: int) -> int:
    """Return the index after a warning and the line of source under it, or `start` if there is no warning."""
    if not _WARNING.match(lines[start]):
        return start
    return start + 1 + any(line.startswith("  ") for line in lines[start + 1 : start + 2])


def traceback_end(lines: list[str], start: int) -> int:
    """Return the index after the exception's line, or after the frames if that line was not pasted."""
    for index in range(start, len(lines)):
        line = lines[index]
        if EXCEPTION.match(line) and not TRACEBACK.match(line):
            return index + 1
        in_frames = not line or line[0] in " \t-<~/^" or line[0].isdigit() or line.startswith(("...", "[.."))
        if not in_frames and not TRACEBACK.match(line) and (index == start or not TRACEBACK.match(lines[index - 1])):
            return max(index, start + 1)
    return len(lines)
