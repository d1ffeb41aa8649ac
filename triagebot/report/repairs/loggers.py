"""Packages that the runner does not install, and that the program uses only to log or to show its progress.

A package is known by its use, so no list of them is kept. Every argument of a message is still evaluated, since
`loss.item()` may be the call that has the bug.
"""

import ast

from triagebot.report.python.source import Edit, Source, dotted
from triagebot.report.repairs.imports import Repaired, is_third_party, names_from, without_imports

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


def drop_loggers(source: Source) -> Repaired:
    repairs = []
    for module in [*sorted(filter(is_third_party, source.modules - {"", "tqdm"}))[:20], _TENSORBOARD]:
        if mended := _without_logger(module, source):
            source = mended
            repairs.append(f"Replaced {module}, which only logs or shows progress, with plain Python.")
    return source, repairs


def _without_logger(module: str, source: Source) -> Source | None:
    """None unless every use of the package is a message, a progress bar, or the making of a logger."""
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
    """`info`, of `log.bind(step=1).info("x")`, if `log` is among the names."""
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
