"""Drops what a run without a person or a network cannot use: plots, progress bars, prompts, loggers and logins.

Every argument is still evaluated, since `loss.item()` may be the call that has the bug. Where dropping something could
change what the program computes, it stays, and its package is asked for.
"""

import ast

from triagebot.report.python.source import Edit, Source, arguments_of, callee, dotted, keyword, names_in
from triagebot.report.repairs.imports import (
    Repaired,
    applied,
    is_importable,
    is_third_party,
    names_from,
    without_imports,
)

_PLOTTING = ("matplotlib", "seaborn", "pylab", "plotly", "mpl_toolkits")
_BAR_METHODS = ("update", "close", "refresh", "reset", "write", "set_description", "set_postfix")
_HARMLESS = {"cpu", "numpy", "detach", "item", "items", "tolist", "len", "range", "list", "str", "float", "int", "zip"}
_HARMLESS |= {"format", "enumerate", "flatten", "ravel", "keys", "values", "join"}

_LEVELS = {"trace", "debug", "info", "msg", "success", "warn", "warning", "error", "exception", "critical"}
_PRINTS = _LEVELS | {"print", "pprint", "cprint", "log", "log_metric", "add_scalar", "add_scalars", "add_histogram"}
_BARS = {"track", "alive_it", "progressbar", "progress_bar"}  # each yields the items of its first argument
_LOGGER_MAKERS = {"get_logger", "getLogger", "Console", "bind", "new", "init", "SummaryWriter"}
_LOGGER_SETTINGS = {
    "configure",
    "basicConfig",
    "setLevel",
    "add",
    "remove",
    "init",
    "watch",
    "finish",
    "flush",
    "close",
}
_TENSORBOARD = "torch.utils.tensorboard"  # a part of torch that needs a package of its own

_LIBRARIES = {"transformers", "diffusers", "sentence_transformers", "timm"}
_LOADERS = ("from_pretrained", "pipeline", "SentenceTransformer", "CrossEncoder", "create_model")
_LOGINS = ("huggingface_hub.login", "huggingface_hub.notebook_login")
_DOWNLOAD_SETTINGS = {"cache_dir", "cache_folder", "force_download", "token", "use_auth_token", "use_safetensors"}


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
    """Drop a line profiler's `@profile`, which only prints."""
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
    """Return the name that an expression starts from, such as `axes` for `axes[0].twinx().plot(x)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _computes(node: ast.AST, drawing: set[str]) -> bool:
    calls = (each for each in ast.walk(node) if isinstance(each, ast.Call) and _root(each) not in drawing)
    return any(dotted(call.func).rpartition(".")[2] not in _HARMLESS for call in calls)


def _work_in(statement: ast.Expr | ast.Assign, source: Source, dropped: set[str]) -> str:
    """Return the arguments of a dropped call that compute something, such as `net(x)` in `plt.imshow(net(x))`."""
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


def drop_loggers(source: Source) -> Repaired:
    repairs = []
    for module in [*sorted(filter(is_third_party, source.modules - {"", "tqdm"}))[:20], _TENSORBOARD]:
        if mended := _without_logger(module, source):
            source = mended
            repairs.append(f"Replaced {module}, which only logs or shows progress, with plain Python.")
    return source, repairs


def _without_logger(module: str, source: Source) -> Source | None:
    """Replace a package with prints. Return None unless it only logs, shows progress or makes loggers."""
    names = names_from(source, module)
    if not names:
        return None
    edits = without_imports(source, names)
    for assignment in sorted(source.all(ast.Assign), key=lambda node: node.lineno):
        if _function(assignment.value, names, source) in _LOGGER_MAKERS and all(map(dotted, assignment.targets)):
            names |= set(map(dotted, assignment.targets))
            edits.append((assignment, ""))
    messages: list[Edit] = []
    looped_over = {node.iter for node in source.nodes if isinstance(node, ast.For | ast.comprehension)}
    for node in source.nodes:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            call = node.value
            if dotted(call.func) == "sys.displayhook" and call.args and isinstance(call.args[0], ast.Call):
                call = call.args[0]  # the last line of a notebook's cell
            function = _function(call, names, source)
            if function in _PRINTS:
                messages.append((node.value, _printed(call, source)))
            elif function in _LOGGER_SETTINGS:
                edits.append((node, ""))
        elif isinstance(node, ast.Call) and node.args and _function(node, names, source) in _BARS:
            messages += [(node, f"({source.segment(node.args[0])})")] if node in looped_over else []
    if not messages:
        return None
    mended = source.edited([*edits, *messages])
    if mended is None:
        return None
    still_used = {dotted(node) for node in mended.nodes if isinstance(node, ast.Name | ast.Attribute)}
    return None if still_used & (names - {"print"}) else mended


def _function(node: ast.expr, names: set[str], source: Source) -> str | None:
    """Return `info` for `log.bind(step=1).info("x")`, if `log` is among the names."""
    if not isinstance(node, ast.Call):
        return None
    called = dotted(node.func)
    if called in names:
        return source.qualified(called).rpartition(".")[2]
    owner = node.func
    while isinstance(owner, ast.Attribute | ast.Call) and dotted(owner) not in names:
        owner = owner.value if isinstance(owner, ast.Attribute) else owner.func
    return called.rpartition(".")[2] if dotted(owner) in names else None


def _printed(call: ast.Call, source: Source) -> str:
    parts = [source.segment(argument) for argument in call.args]
    for given in call.keywords:
        parts += [repr(f"{given.arg}=")] if given.arg else []
        parts.append(source.segment(given.value))
    return f"print({', '.join(parts)})"


def drop_download_settings(source: Source) -> Repaired:
    if source.modules.isdisjoint(_LIBRARIES):
        return source, []
    given = [each for name, call in source.calls if name.endswith(_LOADERS) for each in call.keywords]
    edits: list[Edit] = [
        (each.value, "None") for each in given if each.arg in _DOWNLOAD_SETTINGS and _is_in_the_way(each)
    ]
    edits += [(node, "") for node in source.all(ast.Expr) if source.qualified(callee(node)) in _LOGINS]
    return applied(source, edits, "Dropped the settings for downloading models.")


def _is_in_the_way(setting: ast.keyword) -> bool:
    harmless = (None, setting.arg == "use_safetensors")
    return not (isinstance(setting.value, ast.Constant) and setting.value.value in harmless)
