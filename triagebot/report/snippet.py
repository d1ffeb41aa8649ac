"""One block, taken apart into Python and pasted output."""

import ast
import re
import textwrap
from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report import lines as scan
from triagebot.report import shell
from triagebot.report.document import Block
from triagebot.report.source import Source, dotted, syntax_error
from triagebot.report.transcript import is_transcript, read_transcript, without_magics
from triagebot.report.wording import Tone, tone

_OTHER_LANGUAGES = {"c", "cpp", "c++", "objc", "objective-c", "swift", "metal", "rust", "diff", "cmake", "java"}
_TYPOGRAPHY = str.maketrans("“”‘’", "\"\"''")
_LINE_NUMBER = re.compile(r"^ {0,4}\d{1,4}(?:[:|.]? |$)", re.MULTILINE)
_FILE_NAME = re.compile(r"\b(\w{1,60})\.py\b")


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
        """False for `loss = 0.3`, which is output unless other code needs the name."""
        if not self.source:
            return self.broken is not None
        acts = any(not scan.is_printed_value(f"{name}(") for name, _ in self.source.calls)
        declares = any(isinstance(node, ast.FunctionDef | ast.ClassDef | ast.For) for node in self.source.tree.body)
        is_python = (self.block.language or "").startswith("py") and not re.search("(?i)output|print", self.block.lead)
        computes = is_python and bool(self.source.loaded - {"tensor", "array", "nan", "inf", "torch"})
        return acts or declares or computes or bool(self.source.imports) or self.broken is not None

    @property
    def printed(self) -> str:
        return self.output if self.is_code else self.block.text

    @cached_property
    def tone(self) -> Tone | None:
        opening = self.block.text.partition("\n")[0]
        return self.block.tone or (tone(opening) if opening.startswith("#") else None)

    @cached_property
    def module(self) -> str | None:
        """`model`, where the reporter calls the block model.py."""
        opening = self.block.text.partition("\n")[0][:200]
        named = _FILE_NAME.search(f"{opening if opening.startswith('#') else ''} {self.block.lead}")
        return named[1] if named else None


def read_snippet(block: Block) -> Snippet:
    lines = block.text.split("\n")
    if block.language in _OTHER_LANGUAGES and "import torch" not in block.text:
        return Snippet(block, output=block.text)
    if is_transcript(lines):
        code, output = read_transcript(lines)
        return _from_code(block, code, output, "Removed the prompts and output of an interactive session.")
    whole = _as_python(block, block.text)
    if whole and not _has_pasted_output(whole.source):
        return whole
    if embedded := shell.embedded_python(lines):
        code, after = embedded
        return _from_code(block, textwrap.dedent(code), "\n".join(after), "Took the program out of a shell command.")
    return _separated(block, lines)


def _from_code(block: Block, code: str, output: str, repair: str) -> Snippet:
    snippet = _as_python(block, code.strip("\n")) or _separated(block, code.split("\n"))
    return Snippet(block, snippet.source, output, [repair, *snippet.repairs], snippet.broken)


def _as_python(block: Block, text: str) -> Snippet | None:
    if source := Source.of(text):
        return Snippet(block, source)
    first, _, rest = text.partition("\n")
    attempts = {
        "Dropped IPython magics and shell escapes.": lambda: without_magics(text),
        "Replaced typographic quotes.": lambda: text.translate(_TYPOGRAPHY),
        "Replaced tabs with spaces.": lambda: text.expandtabs(4),
        "Aligned the first line with the rest.": lambda: f"{first.lstrip()}\n{textwrap.dedent(rest)}",
        "Removed line numbers.": lambda: textwrap.dedent(_LINE_NUMBER.sub("", text)) if "import" in text else text,
        "Removed spaces after a line's closing backslash.": lambda: re.sub(r"\\ ++\n", "\\\\\n", text),
    }
    for repair, attempt in attempts.items():
        if (mended := attempt()) != text and (source := Source.of(mended)):
            return Snippet(block, source, repairs=[repair])
    return None


def _has_pasted_output(source: Source | None) -> bool:
    """Some output compiles, such as `tensor([1., 2.])` or `RuntimeError: boom`."""
    return source is not None and any(_is_output(statement, source) for statement in source.tree.body)


def _is_output(statement: ast.stmt, source: Source) -> bool:
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    if not isinstance(statement, ast.Expr):
        return False
    value = (
        statement.value.elts[0] if isinstance(statement.value, ast.Tuple) and statement.value.elts else statement.value
    )
    if isinstance(value, ast.Call):
        return scan.is_printed_value(f"{dotted(value.func)}(") and dotted(value.func) not in source.defined
    if isinstance(value, ast.Constant):
        return not isinstance(value.value, str) and value.value is not ...
    return isinstance(value, ast.List) or (isinstance(value, ast.Name) and value.id not in source.defined)


def _separated(block: Block, lines: list[str]) -> Snippet:
    """Keeps the statements that compile, and takes the rest for output."""
    code, output, broken, index = list[str](), list[str](), None, 0
    lines = without_magics("\n".join(lines)).split("\n")
    while index < len(lines):
        end, is_code = _next_piece(lines, index)
        piece = "\n".join(lines[index:end])
        if is_code and (error := syntax_error(textwrap.dedent(piece) + "\n")):
            is_code = False
            broken = broken or (error.split(" at line")[0] if _is_meant_as_code(piece, code, output) else None)
        if is_code:
            code.append(textwrap.dedent(piece))
        elif not shell.is_shell(piece):
            output.append(re.sub(r"^(?:>>>|Out\[\d*\]:) ?", "", piece))
        index = end
    source = Source.of("\n".join(code).strip("\n"))
    if not source or not source.tree.body:
        return Snippet(block, output=block.text, broken=broken)
    return Snippet(block, source, "\n".join(output), ["Removed pasted output and other text from the code."], broken)


def _next_piece(lines: list[str], start: int) -> tuple[int, bool]:
    line = lines[start]
    if scan.TRACEBACK.match(line):
        return scan.traceback_end(lines, start), False
    if not line.strip() or line.lstrip().startswith("#"):
        return start + 1, True
    if scan.is_printed_value(line):
        return scan.logical_line_end(lines, start), False
    if scan.starts_statement(line) and not scan.EXCEPTION.match(line) and not shell.is_shell(line):
        return scan.statement_end(lines, start), True
    return start + 1, False


def _is_meant_as_code(piece: str, code: list[str], output: list[str]) -> bool:
    """A log has lines such as `loss=0.3 (step 4)`, which do not make the program before them broken."""
    if re.match(r"\s*+(?:def|class|for|while|with|if|try|@)\b", piece):
        return "\n" in piece
    return bool(code) and not output and bool(re.match(r"\s*+[\w., ]{1,80} = (?!tensor|array|[-\d])", piece))
