"""The ways to make a program smaller. What nothing uses goes first, then layers, and then the boldest of the rest."""

import ast
import builtins
import math
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial

from repro_runner.program.bindings import called_name, is_literal
from repro_runner.program.sizes import all_sizes
from repro_runner.program.suspects import named_in
from repro_runner.program.tidy import blocks, drop_unused, source_of, undefined, without_dependents

Edit = Callable[[ast.Module], None]
Offer = tuple[str, Edit]

LAYER_LISTS = ("Sequential", "ModuleList")
PLACEMENT = ("to", "cpu", "item", "backward", "parameters")  # without these a program fails, or leaves the device


@dataclass(frozen=True)
class Cut:
    what: str
    """Says what is cut. It stays the same while other parts of the program change."""
    apply: Callable[[], str | None]
    """The smaller program, or None if it could not run."""


def cuts(program: str, suspects: Collection[str] = ()) -> Iterator[Cut]:
    """`suspects` are ops that have a part in the bug. The first cuts spare those, and drop the others at once."""
    tree = ast.parse(program)
    tolerated = set(undefined(tree).values())
    first = (_unused, partial(_unread_results, suspects), partial(_innocent_layers, suspects), _layers)
    for offers in (*first, _removals, _unwrappings, _bypasses, _inlinings, _shrinkings):
        for what, edit in offers(tree):
            yield Cut(what, partial(_applied, program, edit, tolerated))


def size_of(program: str) -> tuple[int, int, int]:
    """Statements, then syntax nodes, then tensor sizes. A cut counts only if it lowers this, so cutting ends."""
    tree = ast.parse(program)
    nodes = list(ast.walk(tree))
    sizes = sum(size.value for size in all_sizes(tree) if isinstance(size.value, int))
    return sum(isinstance(node, ast.stmt) for node in nodes), len(nodes), sizes


def _applied(program: str, edit: Edit, tolerated: set[str]) -> str | None:
    tree = ast.parse(program)  # edits find their nodes by index, so they fit any tree of the same text
    edit(tree)
    try:
        smaller = without_dependents(source_of(tree), tolerated)
        with warnings.catch_warnings(action="ignore"):
            compile(smaller, "<cut>", "exec", dont_inherit=True)
    except SyntaxError:
        return None
    return smaller


def _unused(tree: ast.Module) -> Iterator[Offer]:
    trimmed = ast.parse(ast.unparse(tree))
    drop_unused(trimmed)
    gone = set(map(str.strip, ast.unparse(tree).splitlines())) - set(map(str.strip, source_of(trimmed).splitlines()))
    yield f"drop the unused {sorted(gone)}", drop_unused


def _unread_results(suspects: Collection[str], tree: ast.Module) -> Iterator[Offer]:
    unread = _unread_assignments(tree, suspects)
    if unread:
        yield f"drop the unread {sorted(map(_heading, unread))}", partial(_drop_unread, suspects)


def _unread_assignments(tree: ast.Module, suspects: Collection[str]) -> list[ast.stmt]:
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store)}
    unread: list[ast.stmt] = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) if name not in read and not named_in(node, suspects):
                unread.append(node)
    return unread


def _drop_unread(suspects: Collection[str], tree: ast.Module) -> None:
    """Also those that only the dropped ones read."""
    while unread := _unread_assignments(tree, suspects):
        for block in list(blocks(tree)):
            block[:] = [statement for statement in block if statement not in unread]
    drop_unused(tree)


def _innocent_layers(suspects: Collection[str], tree: ast.Module) -> Iterator[Offer]:
    """Every layer after the last suspect. Those before it give it its input's shape, so they go one by one."""
    for number, call in enumerate(_calls(tree)):
        layers = _layers_of(call)
        places = [place for place, layer in enumerate(layers) if named_in(layer, suspects)]
        if places and layers[places[-1] + 1 :]:
            span = slice(places[-1] + 1, None)
            yield f"drop the layers after {ast.unparse(layers[places[-1]])}", partial(_drop_layers, number, span)


def _removals(tree: ast.Module) -> Iterator[Offer]:
    """Halves, then quarters and so on. The end goes first, as nothing depends on it."""
    numbered = list(enumerate(blocks(tree)))
    longest = max((len(block) for _, block in numbered), default=0)
    for halvings in range(1, longest.bit_length() + 1):
        for number, block in numbered:
            length = math.ceil(len(block) / 2**halvings)
            for end in range(len(block), 0, -length):
                span = slice(max(0, end - length), end)
                if not any(map(_is_scaffolding, block[span])):
                    yield f"remove {[_heading(s) for s in block[span]]}", partial(_splice, number, span, None)


def _is_scaffolding(statement: ast.stmt) -> bool:
    """What goes only once it is unused, or with its owner: without it the program fails, whatever pyflakes says."""
    if isinstance(statement, ast.Import | ast.ImportFrom | ast.Pass):
        return True
    return _heading(statement).startswith(("def forward(", "super("))


def _heading(statement: ast.stmt) -> str:
    return ast.unparse(statement).partition("\n")[0]


def _unwrappings(tree: ast.Module) -> Iterator[Offer]:
    for number, block in enumerate(blocks(tree)):
        for index, statement in enumerate(block):
            if isinstance(statement, ast.With | ast.If | ast.For | ast.While | ast.Try | ast.FunctionDef):
                for field in ("body", "orelse"):
                    if getattr(statement, field, None) and not _is_method(statement):
                        edit = partial(_splice, number, slice(index, index + 1), field)
                        yield f"unwrap the {field} of {_heading(statement)}", edit


def _is_method(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.FunctionDef) and [arg.arg for arg in statement.args.args[:1]] == ["self"]


def _splice(number: int, span: slice, keeping: str | None, tree: ast.Module) -> None:
    block = list(blocks(tree))[number]
    block[span] = getattr(block[span][0], keeping) if keeping else []


def _calls(tree: ast.Module) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _layers(tree: ast.Module) -> Iterator[Offer]:
    for number, call in enumerate(_calls(tree)):
        layers = _layers_of(call)
        for length in sorted({len(layers) // 2, 1} - {0}, reverse=True) if len(layers) > 1 else []:
            for end in range(len(layers), 0, -length):
                span = slice(max(0, end - length), end)
                yield (
                    f"drop layers {span.start} {[*map(ast.unparse, layers[span])]}",
                    partial(_drop_layers, number, span),
                )


def _layers_of(call: ast.Call) -> list[ast.expr]:
    if called_name(call) not in LAYER_LISTS:
        return []
    return call.args[0].elts if call.args and isinstance(call.args[0], ast.List) else call.args


def _drop_layers(number: int, span: slice, tree: ast.Module) -> None:
    del _layers_of(_calls(tree)[number])[span]


def _bypasses(tree: ast.Module) -> Iterator[Offer]:
    statements = [node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)]
    for number, call in enumerate(_calls(tree)):
        if call not in statements and _input_of(call, tree):
            yield f"bypass {ast.unparse(call.func)} #{len(call.args)}", partial(_bypass, number)


def _input_of(call: ast.Call, tree: ast.Module) -> ast.expr | None:
    """The `x` of `layer(x)`, `F.relu(x)` or `x.relu()`."""
    name = called_name(call)
    if name in PLACEMENT or name[:1].isupper() or (isinstance(call.func, ast.Name) and hasattr(builtins, name)):
        return None
    modules = {(alias.asname or alias.name).split(".")[0] for alias in ast.walk(tree) if isinstance(alias, ast.alias)}
    if isinstance(call.func, ast.Attribute):
        owner = ast.unparse(call.func.value)
        if owner != "self" and ("(" in owner or owner.split(".")[0] not in modules):
            return call.func.value
    first = call.args[0] if call.args else None
    is_factory = name in ("rand", "randn", "zeros", "ones", "empty", "full", "randint", "arange", "device")
    return first if isinstance(first, ast.Name | ast.Call | ast.Subscript | ast.BinOp) and not is_factory else None


def _bypass(number: int, tree: ast.Module) -> None:
    call = _calls(tree)[number]
    _Replace({call: _input_of(call, tree) or call}).visit(tree)


def _inlinings(tree: ast.Module) -> Iterator[Offer]:
    """Names that are set once: constants, and values that only the next statement reads."""
    for number, block in enumerate(blocks(tree)):
        for index, statement in enumerate(block):
            match statement:
                case ast.Assign(targets=[ast.Name(id=name) as target], value=value):
                    uses = _uses(tree, name, besides=target)
                    following = [node for after in block[index + 1 : index + 2] for node in _run_once(after)]
                    is_set_once = all(isinstance(use.ctx, ast.Load) for use in uses)
                    if uses and is_set_once and (is_literal(value) or (len(uses) == 1 and uses[0] in following)):
                        yield f"inline {name}", partial(_inline, number, index)


def _run_once(statement: ast.stmt) -> list[ast.AST]:
    """A value that moved into a loop would be made anew in each iteration."""
    nodes = list(ast.walk(statement))
    repeats = hasattr(statement, "body") or any(isinstance(node, ast.comprehension | ast.Lambda) for node in nodes)
    return [] if repeats else nodes


def _uses(tree: ast.Module, name: str, besides: ast.AST) -> list[ast.Name]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name and node is not besides]


def _inline(number: int, index: int, tree: ast.Module) -> None:
    match list(blocks(tree))[number].pop(index):
        case ast.Assign(targets=[ast.Name(id=name) as target], value=value):
            _Replace(dict.fromkeys(_uses(tree, name, besides=target), value)).visit(tree)


def _shrinkings(tree: ast.Module) -> Iterator[Offer]:
    """Equal sizes shrink together, because they usually have to match."""
    for size in sorted({size.value for size in all_sizes(tree) if isinstance(size.value, int)}, reverse=True):
        for smaller in sorted({1, size // 8, size // 2} - {0}):
            if smaller < size:
                yield f"shrink {size} to {smaller}", partial(_shrink, size, smaller)


def _shrink(size: int, smaller: int, tree: ast.Module) -> None:
    for number in all_sizes(tree):
        if number.value == size:
            number.value = smaller


@dataclass
class _Replace(ast.NodeTransformer):
    replacements: dict[ast.expr, ast.expr]

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.expr) and node in self.replacements:
            return self.replacements[node]
        return self.generic_visit(node)
