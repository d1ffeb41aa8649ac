"""Plots, progress bars and prompts for input, none of which a run without a person needs."""

import ast
from typing import TypeGuard

from triagebot.report.repairs.imports import Repaired
from triagebot.report.source import Edit, Source, bindings, dotted, keyword

_PLOTTING = {"matplotlib", "seaborn", "pylab", "plotly", "mpl_toolkits"}
_BAR_METHODS = {
    "update",
    "close",
    "refresh",
    "reset",
    "write",
    "set_description",
    "set_description_str",
    "set_postfix",
    "set_postfix_str",
}
_CONVERSIONS = {"cpu", "numpy", "detach", "item", "tolist", "len", "range", "list", "str", "float", "int", "format"}


def drop_plots(source: Source) -> Repaired:
    names = {name for name, path in source.imports.items() if path.split(".")[0] in _PLOTTING}
    if not names:
        return source, []
    edits = _without_imports(source, _PLOTTING)
    for statement in sorted(source.all(ast.stmt), key=lambda node: node.lineno):
        if isinstance(statement, ast.Expr | ast.Assign | ast.For) and _uses(_head(statement), names):
            targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
            names |= {node.id for target in targets if target for node in ast.walk(target) if _is_stored(node)}
            edits.append((statement, "" if isinstance(statement, ast.For) else _work_in(statement, source, names)))
    return _if_it_still_resolves(source, edits, "Dropped the plots.")


def drop_progress_bars(source: Source) -> Repaired:
    makers = {name for name, path in source.imports.items() if path.split(".")[0] == "tqdm"}
    if not makers:
        return source, []
    calls = {call: name for name, call in source.calls if name.split(".")[0] in makers}
    edits, bars = _without_imports(source, {"tqdm"}), set()
    for assignment in source.all(ast.Assign):
        if isinstance(assignment.value, ast.Call) and assignment.value in calls:
            bars.add(dotted(assignment.targets[0]))
            edits += [] if _iterable(assignment.value, source) else [(assignment, "")]
    for item in source.all(ast.withitem):
        if isinstance(item.context_expr, ast.Call) and calls.pop(item.context_expr, None):
            bars.add(dotted(item.optional_vars or item))
            edits.append((item.context_expr, f"contextlib.nullcontext({_iterable(item.context_expr, source) or ''})"))
    for statement in source.all(ast.Expr):
        bar, _, method = dotted(getattr(statement.value, "func", statement)).rpartition(".")
        if bar in bars and method in _BAR_METHODS:
            edits.append((statement, _work_in(statement, source, bars)))
    edits += [
        (call.func, "print") if name.endswith(".write") else (call, _iterable(call, source) or "None")
        for call, name in calls.items()
    ]
    return _if_it_still_resolves(source, edits, "Dropped the progress bars.")


def drop_prompts(source: Source) -> Repaired:
    waits = ("input", "breakpoint", "pdb.set_trace", "ipdb.set_trace")
    calls = [node for node in source.all(ast.Expr) if isinstance(node.value, ast.Call)]
    edits: list[Edit] = [(node, "") for node in calls if dotted(getattr(node.value, "func", node)) in waits]
    return _if_it_still_resolves(source, edits, "Dropped the calls that wait for a person.")


def _if_it_still_resolves(source: Source, edits: list[Edit], repair: str) -> Repaired:
    mended = source.edited(edits) if edits else None
    if mended and set(mended.undefined) <= {*source.undefined, "contextlib"}:
        return mended, [repair]
    return source, []


def _without_imports(source: Source, modules: set[str]) -> list[Edit]:
    edits: list[Edit] = []
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [path for _, path in bindings(node)]
            kept = [
                ast.unparse(a) for a, path in zip(node.names, paths, strict=True) if path.split(".")[0] not in modules
            ]
            if len(kept) < len(paths):
                edits.append((node, f"import {', '.join(kept)}" if kept else ""))
    return edits


def _head(statement: ast.Expr | ast.Assign | ast.For) -> ast.expr:
    return statement.iter if isinstance(statement, ast.For) else statement.value


def _is_stored(node: ast.AST) -> TypeGuard[ast.Name]:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _uses(node: ast.AST, names: set[str]) -> bool:
    return any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(node))


def _work_in(statement: ast.Expr | ast.Assign, source: Source, dropped: set[str]) -> str:
    """What must stay of `plt.imshow(net(x))`: the call that may be the bug."""
    call = statement.value
    given = [*call.args, *(each.value for each in call.keywords)] if isinstance(call, ast.Call) else []
    kept = [
        node for node in given if _computes(node) and not _uses(node, dropped) and not isinstance(node, ast.Starred)
    ]
    return "; ".join(f"({text})" if "\n" in text else text for text in map(source.segment, kept))


def _computes(node: ast.expr) -> bool:
    called = (dotted(each.func) for each in ast.walk(node) if isinstance(each, ast.Call))
    return any(name.rpartition(".")[2] not in _CONVERSIONS for name in called)


def _iterable(call: ast.Call, source: Source) -> str | None:
    if dotted(call.func).endswith("trange"):
        return f"range({', '.join(map(source.segment, call.args))})"
    iterable = call.args[0] if call.args else keyword(call, "iterable")
    return source.segment(iterable) if iterable else None
