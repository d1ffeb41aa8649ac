"""A stranger's Python, parsed and resolved but never run."""

import ast
import itertools
import threading
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from pyflakes import checker, messages

from repro_runner.program.editing import ProgramText

Node = TypeVar("Node", bound=ast.AST)
Function = ast.FunctionDef | ast.AsyncFunctionDef
Edit = tuple[ast.stmt | ast.expr, str]

_REFUSALS = (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError)
_MAX_KEYWORDS = 500  # the compiler compares every pair of a call's keywords
_MARGIN = 200  # bytes beside a statement that are looked at; it keeps a line of thousands of them linear
_NEVER_STARRED = {"sys", "timeit", "unittest", "torch"}  # repairs use these, and `import *` seldom brings them
_MOST_REMARKS = 300
_WARNINGS = threading.Lock()  # catch_warnings changes state that all threads share


def syntax_error(text: str) -> str | None:
    """Say why the text does not compile, or return None if it does."""
    try:
        _compiled(text)
    except SyntaxError as error:
        return f"{error.msg} at line {error.lineno}" if error.lineno else error.msg
    except _REFUSALS as error:
        return str(error) or "it is nested too deeply"
    return None


def _compiled(text: str) -> tuple[ast.Module, list[ast.AST]]:
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        nodes = list(ast.walk(tree))
        if any(isinstance(node, ast.Call | ast.ClassDef) and len(node.keywords) > _MAX_KEYWORDS for node in nodes):
            raise ValueError("a call has too many keywords")
        compile(text, "<report>", "exec", dont_inherit=True)
    return tree, nodes


@dataclass(frozen=True)
class Source:
    """Text that compiles."""

    text: str
    tree: ast.Module
    nodes: list[ast.AST]

    @classmethod
    def of(cls, text: str) -> "Source | None":
        try:
            return cls(text, *_compiled(text))
        except _REFUSALS:
            return None

    def all(self, kind: type[Node]) -> list[Node]:
        return [node for node in self.nodes if isinstance(node, kind)]

    @cached_property
    def calls(self) -> list[tuple[str, ast.Call]]:
        return [(dotted(call.func), call) for call in self.all(ast.Call)]

    @cached_property
    def called(self) -> dict[str, ast.Call]:
        """One call of each function, by its dotted name."""
        return dict(self.calls)

    @cached_property
    def identifiers(self) -> set[str]:
        """Every name and attribute, in lower case and without underscores."""
        names = {node.id for node in self.all(ast.Name)} | {node.attr for node in self.all(ast.Attribute)}
        return {name.lower().replace("_", "") for name in names}

    @cached_property
    def fingerprint(self) -> str:
        """A text that is equal for two programs which differ only in layout and comments."""
        marks = []
        for node in self.nodes:
            marks.append(type(node).__name__)
            for _, value in ast.iter_fields(node):
                if isinstance(value, list):
                    marks.append(str(len(value)))
                elif isinstance(value, int):
                    marks.append(hex(value))  # Python refuses to write a very long integer in decimal
                elif not isinstance(value, ast.AST):
                    marks.append(repr(value))
        return " ".join(marks)

    @cached_property
    def loaded(self) -> set[str]:
        return {node.id for node in self.all(ast.Name) if not isinstance(node.ctx, ast.Store)}

    @cached_property
    def imports(self) -> dict[str, str]:
        """Each imported name, and the dotted path that it stands for."""
        statements = [node for node in self.nodes if isinstance(node, ast.Import | ast.ImportFrom)]
        return {name: path for statement in statements for name, path in bindings(statement)}

    @cached_property
    def modules(self) -> set[str]:
        return {path.split(".")[0] for path in self.imports.values()}

    @cached_property
    def _resolved(self) -> tuple[list[str], set[str]]:
        """Find the undefined and the defined names.

        The checker is not kept, since it would slow the garbage collector.
        """
        try:
            checked = checker.Checker(self.tree, withDoctest=False)
        except Exception:  # pyflakes recurses over the tree, and parses annotations that are strings
            return [], set()
        unresolved: list[messages.Message] = [
            each for each in checked.messages if isinstance(each, messages.UndefinedName)
        ]
        starred = [each for each in checked.messages if isinstance(each, messages.ImportStarUsage)]
        unresolved += [each for each in starred if each.message_args[0] in _NEVER_STARRED]
        unresolved.sort(key=lambda each: each.lineno)
        undefined = dict.fromkeys(str(each.message_args[0]) for each in unresolved)
        if "sys.displayhook" in self.text:  # it binds `_` to the value that it shows
            undefined.pop("_", None)
        module = checked.deadScopes[-1]
        return list(undefined), {name for name, bound in module.items() if not isinstance(bound, checker.Builtin)}

    @property
    def undefined(self) -> list[str]:
        return self._resolved[0]

    @property
    def defined(self) -> set[str]:
        return self._resolved[1]

    def qualified(self, name: str) -> str:
        """Expand a name by the imports, as `nn.Linear` to `torch.nn.Linear`."""
        root, dot, rest = name.partition(".")
        return self.imports.get(root, root) + dot + rest

    @cached_property
    def _editable(self) -> ProgramText:
        return ProgramText(self.text)

    @cached_property
    def remarks(self) -> list[tuple[ast.stmt, str]]:
        """Pair each simple statement with its comment: the one beside it, or else the lines of comments under it."""
        lines = self.text.split("\n")
        statements = [node for node in self.all(ast.stmt) if not hasattr(node, "body")]
        remarks = []
        for node in sorted(statements, key=lambda node: node.lineno)[:_MOST_REMARKS]:
            end = node.end_lineno or node.lineno
            beside = lines[end - 1][:2000].encode()[node.end_col_offset :].decode(errors="ignore").strip()
            under = list(itertools.takewhile(lambda line: line.lstrip().startswith("#"), lines[end : end + 20]))
            if not beside.startswith("#"):
                comments = under
            elif beside.count("[") > beside.count("]"):  # a tensor of several lines
                comments = [beside, *under]
            else:
                comments = [beside]
            remarks.append((node, "\n".join(line[:1000].strip().lstrip("#").strip() for line in comments)))
        return remarks

    def segment(self, node: ast.stmt | ast.expr) -> str:
        return self._editable.segment(node)

    def edited(self, edits: Iterable[Edit]) -> "Source | None":
        """Replace each node's text. An empty text removes a statement, and an edit inside another is ignored."""
        texts, span_of = dict(edits), self._editable.span
        needed = self._last_of_emptied_bodies({node for node, text in texts.items() if not text})
        replacements, position = [], 0
        for node in sorted(texts, key=lambda node: (span_of(node)[0], -span_of(node)[1])):
            span, text = span_of(node), texts[node]
            if span[0] < position:
                continue
            if not text and node not in needed and self._has_its_lines_to_itself(node):
                span = self._editable.lines_span(node)
            elif not text:
                text = "pass"
            replacements.append((span, text))
            position = span[1]
        return Source.of(self._editable.replaced(replacements))

    def without_lines_of(self, nodes: Iterable[ast.expr]) -> "Source | None":
        dropped = {number for node in nodes for number in range(node.lineno, (node.end_lineno or 0) + 1)}
        return Source.of("\n".join(line for n, line in enumerate(self.text.split("\n"), 1) if n not in dropped))

    def _has_its_lines_to_itself(self, node: ast.stmt | ast.expr) -> bool:
        (start, end), (first, last) = self._editable.span(node), self._editable.lines_span(node)
        before = self._editable.data[max(first, start - _MARGIN) : start]
        after = self._editable.data[end : min(last, end + _MARGIN)]
        return not before.strip() and after.strip()[:1] in (b"", b"#")

    def _last_of_emptied_bodies(self, removed: set[ast.stmt | ast.expr]) -> set[ast.AST]:
        bodies = [getattr(node, field, None) for node in self.nodes[1:] for field in ("body", "orelse", "finalbody")]
        return {body[-1] for body in bodies if isinstance(body, list) and body and removed.issuperset(body)}


EMPTY = Source("", ast.Module([], []), [])


def bindings(statement: ast.Import | ast.ImportFrom) -> list[tuple[str, str]]:
    """List the names that an import binds, each with the dotted path that it stands for."""
    if isinstance(statement, ast.Import):
        roots = [(alias, alias.name.split(".")[0]) for alias in statement.names]
        return [(alias.asname, alias.name) if alias.asname else (root, root) for alias, root in roots]
    module = "." * statement.level + (statement.module or "")
    paths = [(alias, f"{module}.{alias.name}") for alias in statement.names]
    return [(path if alias.name == "*" else alias.asname or alias.name, path) for alias, path in paths]


def dotted(node: ast.AST) -> str:
    """Write an expression as a name such as `torch.nn.Linear`. A part that is no name is left empty, as in `.to`."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id if isinstance(node, ast.Name) else "", *reversed(parts)])


def callee(node: ast.AST) -> str:
    """Return the dotted name that a call, or a statement that is one, calls. It is empty for any other node."""
    call = node.value if isinstance(node, ast.Expr) else node
    return dotted(call.func) if isinstance(call, ast.Call) else ""


def names_in(tree: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def arguments_of(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(each.value for each in call.keywords)]


def string(node: ast.AST | None) -> str | None:
    """Return a string literal's value, without lone surrogates and nulls."""
    if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
        return None
    return node.value.encode(errors="replace").decode().replace("\0", "")


def keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg == name), None)
