"""Drops what a run without a person or a network cannot use: plots, progress bars, prompts, loggers and logins.

Every call among the arguments still runs, since `loss.item()` may be the one that has the bug. Where the program needs
something from a package, the package stays, and is asked for.
"""

import ast

from triagebot.report.python.source import Edit, Source, arguments_of, callee, dotted, keyword, names_in
from triagebot.report.repairs.imports import Repaired, applied, is_third_party, names_from, without_imports

# For each repair, the packages that it drops, and the names that people use without importing them.
_DISPLAYS = {
    "Dropped the plots.": ("matplotlib seaborn pylab plotly mpl_toolkits", "plt"),
    "Dropped the progress bars.": ("tqdm", "tqdm trange"),
    "Dropped the line profiler.": ("memory_profiler.profile line_profiler.profile", "profile"),
}
# Any other package is dropped only if it does no more than these.
_PRINTS = {"trace", "debug", "info", "msg", "success", "warn", "warning", "error", "exception", "critical"}
_PRINTS |= {"print", "pprint", "cprint", "log", "log_metric", "add_scalar", "add_scalars", "add_histogram"}
_LOGGER_SETTINGS = {"get_logger", "getLogger", "Console", "bind", "new", "init", "SummaryWriter", "configure"}
_LOGGER_SETTINGS |= {"basicConfig", "setLevel", "add", "remove", "watch", "finish", "flush", "close"}
# Each yields the items of its first argument.
_BARS = {"tqdm", "tqdm_notebook", "trange", "track", "alive_it", "progressbar", "progress_bar"}
_COMPUTES = ast.Call | ast.BinOp | ast.Compare | ast.Subscript
_TENSORBOARD = "torch.utils.tensorboard"  # a part of torch that needs a package of its own

_LIBRARIES = {"transformers", "diffusers", "sentence_transformers", "timm"}
_LOADERS = ("from_pretrained", "pipeline", "SentenceTransformer", "CrossEncoder", "create_model")
_LOGINS = ("huggingface_hub.login", "huggingface_hub.notebook_login")
_DOWNLOAD_SETTINGS = {"cache_dir", "cache_folder", "force_download", "token", "use_auth_token", "use_safetensors"}


def drop_displays(source: Source) -> Repaired:
    repairs = []
    for repair, (modules, usual_names) in _DISPLAYS.items():
        names = names_from(source, *modules.split()) | set(usual_names.split()).intersection(source.undefined)
        if not names:
            continue
        marks = [each for node in source.all(ast.FunctionDef) for each in node.decorator_list if _is_from(each, names)]
        mended = _without_package(source.without_lines_of(marks) or source, names, only_displays=True)
        if mended:
            source = mended
            repairs.append(repair)
    return source, repairs


def drop_loggers(source: Source) -> Repaired:
    repairs = []
    for module in [*sorted(filter(is_third_party, source.modules - {""}))[:20], _TENSORBOARD]:
        names = names_from(source, module)
        mended = _without_package(source, names, only_displays=False) if names else None
        if mended:
            source = mended
            repairs.append(f"Replaced {module}, which only logs or shows progress, with plain Python.")
    return source, repairs


def _without_package(source: Source, names: set[str], *, only_displays: bool) -> Source | None:
    """Take out the package that has these names. Return None if the program still needs it, or one of its objects.

    A message becomes a print, a progress bar becomes its items, and any other statement leaves only the calls among
    its arguments.
    """
    edits, bars = _without_bars(source, names, only_displays)
    shows_something = only_displays or bool(edits)
    edits += without_imports(source, names)
    package, names = names, set(names)
    functions = {node.name for node in source.all(ast.FunctionDef)}
    for node in sorted(source.all(ast.stmt), key=lambda node: node.lineno):
        if isinstance(node, ast.For) and _only_draws(node, names - package, source):
            edits.append((node, ""))
        if not isinstance(node, ast.Assign | ast.Expr):
            continue
        value = node.value
        if isinstance(value, ast.Call) and callee(value) == "sys.displayhook" and value.args:
            value = value.args[0]  # the last line of a notebook's cell
        is_an_update = isinstance(node, ast.Expr) and callee(value).rpartition(".")[0] in bars
        if not is_an_update and (not _is_from(value, names) or _items(value, source)):
            continue
        if _is_given_a_function(value, functions):
            continue
        if isinstance(node, ast.Expr) and isinstance(value, ast.Call) and _function(value, source) in _PRINTS:
            edits.append((node, "; ".join([*_work_in(value.func, source, names), _printed(value, source)])))
            shows_something = True
        elif only_displays or _function(value, source) in _LOGGER_SETTINGS:
            names |= _assigned(node)
            edits.append((node, "; ".join(_work_in(value, source, names))))
    mended = source.edited(edits) if shows_something else None  # `init()` alone may be a runtime's
    if mended is None:
        return None
    attributes = mended.all(ast.Attribute)
    used = (mended.loaded | set(map(dotted, attributes))) - {"print"}
    reads_a_bar = any(dotted(node.value) in bars for node in attributes)
    return None if used & names or reads_a_bar else mended


def _only_draws(loop: ast.For, objects: set[str], source: Source) -> bool:
    """Say whether a loop goes over a plot's objects, as `for ax in axes` does, and only calls each one's methods."""
    if names_in(loop.iter).isdisjoint(objects) or loop.orelse:
        return False
    calls = [node.value for node in loop.body if isinstance(node, ast.Expr)]
    is_one_objects = any(all(_is_from(call, {name}) for call in calls) for name in names_in(loop.target, ast.Store))
    return len(calls) == len(loop.body) and is_one_objects and not any(_work_in(call, source, set()) for call in calls)


def _without_bars(source: Source, names: set[str], only_displays: bool) -> tuple[list[Edit], set[str]]:
    """Replace each progress bar with its items. Also return the variables that hold one."""
    calls = [call for _, call in source.calls if _function(call, source) in _BARS and _is_from(call, names)]
    if not only_displays:  # another package's `track` is a bar only if a loop goes over it
        looped_over = {node.iter for node in source.nodes if isinstance(node, ast.For | ast.comprehension)}
        calls = [call for call in calls if call in looped_over]
    texts: dict[ast.expr, str] = {call: _items(call, source) for call in calls}
    variables = set()
    for node in source.nodes:
        if isinstance(node, ast.Assign | ast.NamedExpr) and node.value in texts:
            variables |= _assigned(node)
        elif isinstance(node, ast.withitem) and node.context_expr in texts:
            variables |= names_in(node, ast.Store)
            texts[node.context_expr] = f"contextlib.nullcontext({texts[node.context_expr]})"
    return [(call, text or "None") for call, text in texts.items()], variables


def _is_from(node: ast.expr, names: set[str]) -> bool:
    """Say whether the expression starts from one of the names, as `axes[0].twinx().plot(x)` does from `axes`."""
    while dotted(node) not in names:
        if not isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
            return False
        node = node.func if isinstance(node, ast.Call) else node.value
    return True


def _assigned(statement: ast.AST) -> set[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return (names_in(statement, ast.Store) | set(map(dotted, targets))) - {"", "_"}


def _function(node: ast.expr, source: Source) -> str:
    return source.qualified(callee(node)).rpartition(".")[2]


def _items(bar: ast.expr, source: Source) -> str:
    """Return the code of what a progress bar goes over. It is empty for one that is moved by hand, or no bar."""
    if not isinstance(bar, ast.Call) or _function(bar, source) not in _BARS:
        return ""
    if callee(bar).endswith("trange"):
        return f"range({', '.join(map(source.segment, bar.args))})"
    iterable = bar.args[0] if bar.args else keyword(bar, "iterable")
    if iterable is None:
        return ""
    text = source.segment(iterable)
    return f"({text})" if "\n" in text else text


def _is_given_a_function(call: ast.expr, functions: set[str]) -> bool:
    """Say whether the package would call the program back, as `thread_map(step, items)` does."""
    arguments = arguments_of(call) if isinstance(call, ast.Call) else []
    return any(isinstance(each, ast.Lambda) or dotted(each) in functions for each in arguments)


def _work_in(chain: ast.expr, source: Source, dropped: set[str]) -> list[str]:
    """List the arguments of dropped calls that compute something, such as `net(x)` in `plt.imshow(net(x)).draw()`."""
    if isinstance(chain, ast.Attribute | ast.Subscript):
        return _work_in(chain.value, source, dropped)
    if not isinstance(chain, ast.Call):
        return []
    kept = _work_in(chain.func, source, dropped)
    for argument in arguments_of(chain):
        if names_in(argument) & dropped:
            kept += _work_in(argument, source, dropped)
        elif any(isinstance(node, _COMPUTES) for node in ast.walk(argument)):
            text = source.segment(argument).lstrip("*")
            kept.append(f"({text})" if "\n" in text else text)
    return kept


def _printed(call: ast.Call, source: Source) -> str:
    parts = [source.segment(argument) for argument in call.args]
    for given in call.keywords:
        parts += [repr(f"{given.arg}=")] if given.arg else []
        parts.append(source.segment(given.value))
    return f"print({', '.join(parts)})"


def drop_prompts(source: Source) -> Repaired:
    waits = ("input", "breakpoint", "pdb.set_trace", "ipdb.set_trace")
    edits: list[Edit] = [(node, "") for node in source.all(ast.Expr) if callee(node) in waits]
    return applied(source, edits, "Dropped the calls that wait for a person.")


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
