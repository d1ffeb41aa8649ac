"""Plots, progress bars, profilers and prompts for input, none of which a run without a person needs.

Where dropping them could change what the program computes, they stay and their package is asked for.
"""

import ast

from triagebot.report.python.source import Edit, Source, arguments_of, callee, dotted, keyword, names_in
from triagebot.report.repairs.imports import Repaired, is_importable, names_from, without_imports

_PLOTTING = ("matplotlib", "seaborn", "pylab", "plotly", "mpl_toolkits")
_BAR_METHODS = ("update", "close", "refresh", "reset", "write", "set_description", "set_postfix")
_HARMLESS = {"cpu", "numpy", "detach", "item", "items", "tolist", "len", "range", "list", "str", "float", "int", "zip"}
_HARMLESS |= {"format", "enumerate", "flatten", "ravel", "keys", "values", "join"}


def drop_plots(source: Source) -> Repaired:
    names = names_from(source, *_PLOTTING) | {"plt"}.intersection(source.undefined)
    if not names:
        return source, []
    edits, dropped = without_imports(source, names), set[ast.AST]()
    for statement in sorted(source.all(ast.stmt), key=lambda node: node.lineno):
        if statement in dropped:
            continue
        if isinstance(statement, ast.Expr | ast.Assign) and _root(statement.value) in names:
            names |= names_in(statement, ast.Store) - {"_"}
            edits.append((statement, _work_in(statement, source, names)))
        elif isinstance(statement, ast.For) and names_in(statement.iter) & names:
            dropped.update(ast.walk(statement))
            if not _computes(statement, names | names_in(statement, ast.Store)):
                edits.append((statement, ""))
    return _if_it_still_resolves(source, edits, names, "Dropped the plots.")


def drop_progress_bars(source: Source) -> Repaired:
    makers = names_from(source, "tqdm") | {"tqdm", "trange"}.intersection(source.undefined)
    if not makers:
        return source, []
    calls: dict[ast.expr, ast.Call] = {call: call for name, call in source.calls if name.split(".")[0] in makers}
    edits, bars = without_imports(source, makers), set[str]()
    for node in source.nodes:
        if isinstance(node, ast.Assign | ast.NamedExpr) and node.value in calls:
            bars |= names_in(node, ast.Store)
            if isinstance(node, ast.Assign) and not _iterable(calls[node.value], source):
                edits.append((node, ""))
        elif isinstance(node, ast.withitem) and node.context_expr in calls:
            call = calls.pop(node.context_expr)
            bars |= names_in(node, ast.Store)
            edits.append((call, f"contextlib.nullcontext({_iterable(call, source) or ''})"))
    updates = [node for node in source.all(ast.Expr) if _is_update(node.value, bars)]
    if sum(dotted(node.value) in bars for node in source.all(ast.Attribute)) > len(updates):
        return source, []  # it reads something from a bar, such as `bar.n`
    edits += [(node, _work_in(node, source, bars)) for node in updates]
    edits += [_without_bar(call, source) for call in calls.values()]
    return _if_it_still_resolves(source, edits, makers, "Dropped the progress bars.")


def drop_profilers(source: Source) -> Repaired:
    """A line profiler's `@profile` only prints, and the script takes its own samples."""
    names = names_from(source, "memory_profiler", "line_profiler") | {"profile"}.intersection(source.undefined)
    marks = [each for node in source.all(ast.FunctionDef) for each in node.decorator_list if _root(each) in names]
    bare = source.without_lines_of(marks) if marks else None
    if not bare or names & bare.loaded:
        return source, []
    return bare.edited(without_imports(bare, names)) or bare, ["Dropped the line profiler."]


def drop_prompts(source: Source) -> Repaired:
    waits = ("input", "breakpoint", "pdb.set_trace", "ipdb.set_trace")
    edits: list[Edit] = [(node, "") for node in source.all(ast.Expr) if callee(node) in waits]
    return _if_it_still_resolves(source, edits, set(), "Dropped the calls that wait for a person.")


def _if_it_still_resolves(source: Source, edits: list[Edit], gone: set[str], repair: str) -> Repaired:
    mended = source.edited(edits) if edits else None
    if not mended or gone & mended.loaded:
        return source, []
    lost = set(mended.undefined) - set(source.undefined)
    return (mended, [repair]) if all(map(is_importable, lost)) else (source, [])


def _root(node: ast.expr) -> str | None:
    """`axes`, of `axes[0].twinx().plot(x)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _computes(node: ast.AST, drawing: set[str]) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call) and _root(each) not in drawing)
    return any(dotted(call.func).rpartition(".")[2] not in _HARMLESS for call in calls)


def _work_in(statement: ast.Expr | ast.Assign, source: Source, dropped: set[str]) -> str:
    """What must stay of `plt.imshow(net(x))`: the call that may be the bug."""
    call = statement.value
    given = arguments_of(call) if isinstance(call, ast.Call) else []
    kept = [node for node in given if _computes(node, dropped) and not names_in(node) & dropped]
    return "; ".join(f"({text})" if "\n" in text else text.lstrip("*") for text in map(source.segment, kept))


def _is_update(node: ast.expr, bars: set[str]) -> bool:
    bar, _, method = callee(node).rpartition(".")
    return bar in bars and method.startswith(_BAR_METHODS)


def _without_bar(call: ast.Call, source: Source) -> Edit:
    if callee(call).endswith(".write"):
        return call.func, "print"
    return call, _iterable(call, source) or "None"


def _iterable(call: ast.Call, source: Source) -> str | None:
    if dotted(call.func).endswith("trange"):
        return f"range({', '.join(map(source.segment, call.args))})"
    iterable = call.args[0] if call.args else keyword(call, "iterable")
    return source.segment(iterable) if iterable else None
