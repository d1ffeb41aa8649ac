"""Telling Python from prose and from pasted output, one statement at a time."""

import re

PROMPT = re.compile(r"[ \t]*+(?:>>>(?!>)|(?:In ?\[[\d *]{0,6}\]:|\(Pdb\)|ipdb>)(?= |$)) ?")
SHELL_PROMPT = re.compile(
    r"[ \t]*+(?:(?:\([\w.-]{1,40}\) ?)?(?:[\w.-]{1,40}@[^$%#\n]{1,80}|[\w./~:-]{0,60} ?)[$%\u276f]|>) "
)
TRACEBACK = re.compile(
    r"[ \t]*+(?:(?:\^C)?Traceback \(most recent|File \"[^\"]{1,500}\", line \d|File \S{1,500}:\d|Cell In ?\[|"
    r"Input In \[|[\w.]{1,100} {1,200}Traceback \(most recent|-{1,6}> {1,6}\d)"
)
EXCEPTION = re.compile(
    r"[ \t]*+(?:E {2,8}|\[rank\d{1,3}\]: )?(?:[A-Za-z_]\w{0,40}\.){0,6}"
    r"(?P<type>(?:_?[A-Z]\w{0,60}?)?(?:[a-zA-Z]Error|Exception)|KeyboardInterrupt|StopIteration|"
    r"BackendCompilerFailed|Unsupported(?=:))(?::[ \t]?(?P<message>.*)|[ \t]*+$)"
)
_WARNING = re.compile(r"\S{1,500}:\d{1,6}: \w{0,40}Warning: ")
_STATEMENT = re.compile(
    r"""[ \t]*+(?:
      import\ [\w.]++(?:\ as\ \w++)?\ *+(?:[,;\#]|$) | from\ [\w.]++\ import\ | @[\w.]++(?:\(|$)
    | (?:async\ )?def\ \w++\ ?\( | class\ \w++\ ?[(:] | try\ ?: | \"\"\" | (?:pass|break|continue)$
    | (?:for|while|if|with)[\ (].{0,500}?(?::\ *+(?:\#.*)?$|[(\[\\,]$|:\ [\w.]++(?:\(|\ ?=))
    | (?:assert|del|raise|return)[\ (][^\ ]++(?:$|\ ?[=<>!,(]|\ (?:is|in|not|and|or)\ |.{0,200}[()\[\]])
    | [(\[]?[A-Za-z_*][\w.]*+(?:\[[^=]{0,200}(?:==[^=]{0,99})?\])?(?:,\ ?[\w.*()]++){0,30},?[)\]]?
      (?::\ ?[\w.\[\],\ ]{1,60}?)?\ *+(?:[-+*/@%&|^]|//|\*\*)?=(?!=)
    | [A-Za-z_][\w.]*+(?:\[[^=]{0,200}?\][\w.]*+)?\( | print\ \( | \(.{1,300}\)\.\w++\(
    )""",
    re.VERBOSE,
)
_VALUE = re.compile(
    r"[ \t]*+(?:[\w.]{1,60} ?= ?(?=tensor\())?[(\[]?"
    r"(?P<maker>tensor|array|torch\.Size|torch\.return_types\.\w++|device|loc)\("
)
_COMPOUND = re.compile(r"[ \t]*+(?:@|(?:async|def|class|for|while|if|with|try|match)\b)")
_CLAUSE = re.compile(r"[ \t]*+(?:else\b|elif\b|except\b|finally\b|[)\]}])")
_TOKEN = re.compile(r"""\#.*|\"\"\"|'''|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[()\[\]{}]""")
_NEW_SECTION = re.compile(r"(?:import|from|def|class) \w|#{2,4} [A-Z]|Traceback ")
_EXPRESSION = re.compile(r"[ \t]*+[(\[~-]{0,4}(?P<name>[A-Za-z_]\w*+)(?:$|[.\[,)]| ?(?:[-+*/@%&|^<>#]|[=!]=))")
_KEYWORD = r"(?!(?:in|is|if|or|as|and|not|for|else|import|lambda)\b)"
_THREE_WORDS = re.compile(rf"[\w)] {_KEYWORD}[a-z]++ {_KEYWORD}[a-z]++\b")
_LITERAL = re.compile(r"""#.*|"[^"]*+"?|'[^']*+'?""")


class Code:
    """Recognises statements, helped by the names in the ones that it has taken so far."""

    def __init__(self) -> None:
        self._names: set[str] = set()

    def starts_at(self, line: str) -> bool:
        if value := _VALUE.match(line):
            return value["maker"] in self._names and value["maker"] != "device"  # `from torch import tensor`
        if EXCEPTION.match(line) or _reads_as_prose(line):
            return False
        expression = _EXPRESSION.match(line)
        return bool(_STATEMENT.match(line) or (expression and expression["name"] in self._names))

    def take(self, lines: list[str], start: int) -> int:
        """The index after the statement at `start`."""
        first = lines[start][:1000]
        self._names.update(
            re.findall(r"\w+", first if "import " in first else first.partition("=")[0] * ("=" in first))
        )
        return _statement_end(lines, start)


def starts_statement(line: str) -> bool:
    return Code().starts_at(line)


def is_printed_value(line: str) -> bool:
    return bool(_VALUE.match(line))


def _reads_as_prose(line: str) -> bool:
    """As in "torch.foo() returns zeros on my Mac", or "with the code below:"."""
    code = re.sub(
        r"^\s*(?:from|import|async|def|class|for|with|if|while|assert|del)\b", "(", _LITERAL.sub("", line[:1000])
    )
    return bool(_THREE_WORDS.search(code))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def logical_line_end(lines: list[str], start: int) -> int:
    """The index after the line on which the brackets and strings that open at `start` are closed."""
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
    """So that one bracket left open does not swallow the rest of the report."""
    is_flush = not line.startswith((" ", "\t"))
    return is_flush and bool(_NEW_SECTION.match(line) or EXCEPTION.match(line) or _reads_as_prose(line))


def _scan(line: str, depth: int, quote: str) -> tuple[int, str]:
    position = 0
    while True:
        if quote:
            if (position := line.find(quote, position)) < 0:
                return depth, quote
            position, quote = position + 3, ""
        if not (token := _TOKEN.search(line, position)):
            return depth, quote
        position, text = token.end(), token[0]
        quote = text if text in ('"""', "'''") else ""
        depth += (text in ("(", "[", "{")) - (text in (")", "]", "}"))


def _statement_end(lines: list[str], start: int) -> int:
    """With its indented body and its `else` clauses."""
    margin, decorated = _indent(lines[start]), lines[start].lstrip().startswith("@")
    end = index = logical_line_end(lines, start)
    while index < len(lines) and _COMPOUND.match(lines[start]):
        line = lines[index]
        if not line.strip() or line.lstrip().startswith("#") or line.strip() == "...":
            index += 1
        elif (decorated or _indent(line) > margin or _CLAUSE.match(line)) and not TRACEBACK.match(line):
            decorated = line.lstrip().startswith("@")
            end = index = logical_line_end(lines, index)
        else:
            break
    return end


def warning_end(lines: list[str], start: int) -> int:
    """The index after a warning and the line of source that Python quotes under it; `start` if there is none."""
    if not _WARNING.match(lines[start]):
        return start
    return start + 1 + any(line.startswith("  ") for line in lines[start + 1 : start + 2])


def traceback_end(lines: list[str], start: int) -> int:
    """The index after the exception's line, or where the frames stop if that line was not pasted."""
    for index in range(start, len(lines)):
        line = lines[index]
        if EXCEPTION.match(line) and not TRACEBACK.match(line):
            return index + 1
        in_frames = not line or line[0] in " \t-<~/^" or line[0].isdigit() or line.startswith("...")
        if not in_frames and not TRACEBACK.match(line) and (index == start or not TRACEBACK.match(lines[index - 1])):
            return max(index, start + 1)
    return len(lines)
