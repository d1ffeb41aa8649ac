"""One block, taken apart into Python and pasted output."""

import ast
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report.blocks.document import Block
from triagebot.report.blocks.sessions import (
    OUTPUT_MARK,
    embedded_python,
    is_shell,
    read_transcript,
    session_start,
    without_magics,
)
from triagebot.report.patterns import pattern
from triagebot.report.prose.wording import STRAIGHT_QUOTES
from triagebot.report.python import lines as scan
from triagebot.report.python.source import Source, dotted, string, syntax_error

_OTHER_LANGUAGES = {"c", "cpp", "c++", "objc", "objective-c", "swift", "metal", "rust", "diff", "cmake", "java"}
_RESULT_ARROW = pattern(r"(?m)(?<=[)\]]) {1,9}(?:[-=]{1,2}>|→) (?!.{0,200}:$)", "f(x) -> 3", "def f(x) -> int:")
_LINE_NUMBER = pattern(r"(?m)^ {0,4}\d{1,4}(?:[:|.]? |$)", "12 x = 1", "1.5")


def _aligned(text: str) -> str:
    first, _, rest = text.partition("\n")
    return f"{first.lstrip()}\n{textwrap.dedent(rest)}" if rest else text


def _unnumbered(text: str) -> str:
    return textwrap.dedent(_LINE_NUMBER.sub("", text)) if "import" in text else text


def _without_backticks(text: str) -> str:
    return "\n".join(line.strip("`") for line in text.split("\n"))


_MENDS: dict[str, Callable[[str], str]] = {
    "Replaced IPython's magics with plain Python.": without_magics,
    "Replaced typographic quotes.": lambda text: text.translate(STRAIGHT_QUOTES),
    "Removed stray backticks.": _without_backticks,
    "Replaced tabs with spaces.": lambda text: text.expandtabs(4),
    "Aligned the first line with the rest.": _aligned,
    "Removed line numbers.": _unnumbered,
    "Made comments of the results that arrows point to.": lambda text: _RESULT_ARROW.sub("  # ", text),
    "Closed the bracket on the last line.": lambda text: f"{text.rstrip()})" if text.rstrip()[-1:].isalnum() else text,
}


@dataclass(eq=False)
class Snippet:
    block: Block
    source: Source | None = None
    output: str = ""
    repairs: list[str] = field(default_factory=list)
    broken: str | None = None
    """Why a part that looks like Python does not compile."""

    @cached_property
    def is_code(self) -> bool:
        """Whether it is code. `loss = 0.3` is output, unless other code needs the name."""
        if self.broken is not None or not self.source:
            return self.broken is not None
        acts = any(not scan.is_printed_value(f"{name}(") for name, _ in self.source.calls)
        declares = any(isinstance(node, ast.FunctionDef | ast.ClassDef | ast.For) for node in self.source.tree.body)
        is_python = (self.block.language or "").startswith("py") and not re.search("(?i)output|print", self.block.lead)
        computes = is_python and bool(self.source.loaded - {"tensor", "array", "nan", "inf", "torch"})
        return acts or declares or computes or bool(self.source.imports)

    @cached_property
    def printed(self) -> str:
        """The output in it, which people also paste into a string below their code."""
        if not self.is_code:
            return OUTPUT_MARK.sub("", self.block.text)
        bare = [node.value for node in self.source.tree.body[1:] if isinstance(node, ast.Expr)] if self.source else []
        pasted = [text for text in map(string, bare) if text and re.search(r"tensor\(|Error|assertion|fault", text)]
        return self.output or "\n".join(text.strip("\n") for text in pasted)

    @cached_property
    def module(self) -> str | None:
        """`model`, where the reporter calls the block model.py."""
        opening = self.block.text.partition("\n")[0][:200]
        caption = opening if opening.startswith("#") else ""
        named = re.search(r"\b(\w{1,60})\.py\b", f"{caption} {self.block.lead}")
        return named[1] if named else None


def read_snippet(block: Block) -> Snippet:
    lines = block.text.split("\n")
    if block.language in _OTHER_LANGUAGES and "import torch" not in block.text:
        return Snippet(block)
    start = session_start(lines)
    opens_with_an_error = scan.TRACEBACK.match(lines[0]) or scan.EXCEPTION.match(lines[0])
    if opens_with_an_error and start is None and "\nimport " not in block.text:
        return Snippet(block)  # the code in it is quoted by the error
    if start is not None:
        code, output, repairs = read_transcript(lines[start:])
        above = _separated(block, "\n".join(lines[:start]))
        if above.source and above.is_code:
            code = f"{above.source.text}\n{code}"
        return _from_code(block, code, output, repairs)
    whole = _as_python(block, block.text)
    if whole and not _has_pasted_output(whole.source):
        return whole
    embedded = embedded_python(lines)
    if embedded:
        code, after = embedded
        return _from_code(block, code, "\n".join(after), ["Took the program out of a shell command."])
    return _separated(block, block.text)


def _from_code(block: Block, code: str, output: str, repairs: list[str]) -> Snippet:
    snippet = _as_python(block, code.strip("\n")) or _separated(block, code)
    return Snippet(block, snippet.source, output, [*repairs, *snippet.repairs], snippet.broken)


def _as_python(block: Block, text: str) -> Snippet | None:
    source = Source.of(text)
    if source:
        return Snippet(block, source)
    for repair, mend in _MENDS.items():
        mended = mend(text)
        source = Source.of(mended) if mended != text else None
        if source:
            return Snippet(block, source, repairs=[repair])
    return None


def _has_pasted_output(source: Source | None) -> bool:
    """Say whether the code holds output that happens to compile, such as `tensor([1., 2.])`."""
    return source is not None and any(_is_output(statement, source) for statement in source.tree.body)


def _is_output(statement: ast.stmt, source: Source) -> bool:
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    if not isinstance(statement, ast.Expr):
        return False
    value = next(iter(statement.value.elts), None) if isinstance(statement.value, ast.Tuple) else statement.value
    if isinstance(value, ast.Call):
        return scan.is_printed_value(f"{dotted(value.func)}(") and dotted(value.func) not in source.defined
    if isinstance(value, ast.Constant):
        return not isinstance(value.value, str) and value.value is not ...
    return isinstance(value, ast.List) or (isinstance(value, ast.Name) and value.id not in source.defined)


def _separated(block: Block, text: str) -> Snippet:
    """Keep the statements that compile, and take the rest for output."""
    code, output, broken = list[str](), list[str](), None
    for piece, looks_like_code in _pieces(without_magics(_without_backticks(text)).split("\n")):
        error = syntax_error(textwrap.dedent(piece) + "\n") if looks_like_code and piece.strip() else None
        if looks_like_code and not error:
            code.append(textwrap.dedent(piece))
        elif error and _is_meant_as_code(piece, follows_code=bool(code) and not output):
            broken = broken or error.split(" at line")[0]
        elif not is_shell(piece):
            output.append(OUTPUT_MARK.sub("", piece))
    source = Source.of("\n".join(code).strip("\n"))
    if not source or not source.tree.body:
        return Snippet(block, output="\n".join(output), broken=broken)
    return Snippet(block, source, "\n".join(output), ["Removed pasted output and other text from the code."], broken)


def _pieces(lines: list[str]) -> list[tuple[str, bool]]:
    """Split the lines into statements, tracebacks and other lines, and say of each whether it looks like code."""
    pieces, code, start = [], scan.StatementScanner(), 0
    has_failed = False  # an error goes on to quote code and to give advice, both indented
    while start < len(lines):
        line, end = lines[start], start + 1
        is_code = not line.strip() or line.lstrip().startswith("#")
        if scan.TRACEBACK.match(line):
            end = scan.traceback_end(lines, start)
        elif scan.warning_end(lines, start) > start:
            end = scan.warning_end(lines, start)
        elif code.starts_at(line) and not is_shell(line) and not (has_failed and line.startswith(" ")):
            end, is_code = code.take(lines, start), True
        elif scan.is_printed_value(line):
            end = scan.logical_line_end(lines, start)
        pieces.append(("\n".join(lines[start:end]), is_code))
        has_failed = has_failed or bool(scan.EXCEPTION.match(lines[end - 1]))
        start = end
    return pieces


def _is_meant_as_code(piece: str, follows_code: bool) -> bool:
    """Say whether a piece that does not compile is broken code, and not a log line such as `loss=0.3 (step 4)`."""
    if re.match(r"\s*+(?:def|class|for|while|with|if|try|@)\b", piece):
        return follows_code or "\n" in piece or piece.lstrip().startswith(("def ", "class "))
    return follows_code and bool(re.match(r"\s*+(?:[\w., ]{1,80} = (?!array|[-\d])|print\(|\w++\.[\w.]++\()", piece))
