"""The static screen: which of a stranger's programs may run without a maintainer's word.

It is a filter that keeps the obvious away from the runners. Python cannot be made safe by reading it; the sandbox
is the guard.
"""

import ast
import hashlib
import json
import re
import textwrap
from collections.abc import Iterable, Iterator

from repro_runner.records.checking import as_json
from triagebot.app.issue import screen_rules as rules
from triagebot.report.spec import ReproSpec


def code_hash(spec: ReproSpec) -> str:
    """Covers all in a report that decides what gets executed."""
    test = spec.test and as_json(spec.test, include={"name", "suite", "file"})
    parts: list[object] = [spec.code, spec.arguments, spec.environment, sorted(spec.packages), test]
    if spec.test and (spec.test.keywords or spec.test.further):
        parts.append(as_json(spec.test, include={"keywords", "excluded", "further"}))
    if spec.is_drafted:
        parts.append([spec.named_op, spec.op_hints.model_dump(exclude={"words"})])
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def objections(spec: ReproSpec, extra_packages: Iterable[str] = ()) -> list[str]:
    """Why the report's code must wait for a maintainer; empty if it need not."""
    found = ["the report warns of a system hang"] if spec.warns_of_system_hang else []
    if spec.is_drafted:
        return found  # the program is ours, and none of the report's code runs
    found += [f"it sets {name}" for name in spec.environment if rules.VARIABLES.fullmatch(name)]
    found += [f"it loads {model}, whose publisher is not listed" for model in spec.models if not _is_listed(model)]
    try:
        found += _Program(spec.code, {re.sub(r"[-.]", "_", name.lower()) for name in extra_packages}).objections()
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        found.append("the code cannot be read as Python")
    return list(dict.fromkeys(found))


def _is_listed(model: str) -> bool:
    publisher, has_one, _ = model.partition("/")
    return not has_one or publisher.lower() in rules.PUBLISHERS


class _Program:
    def __init__(self, code: str, extra_modules: set[str]) -> None:
        self._modules = rules.MODULES | set(rules.PARTLY_ALLOWED) | extra_modules
        self._nodes: list[ast.AST] = []
        self._parents: dict[ast.AST, ast.AST] = {}
        self._imported: dict[str, set[str]] = {}
        self._binders: dict[str, list[ast.AST]] = {}
        self._values: dict[str, set[str] | None] = {}
        self._read: set[str] = set()
        self._include(code)

    def _include(self, code: str) -> None:
        if code in self._read:
            return
        self._read.add(code)
        for node in ast.walk(ast.parse(code)):
            self._nodes.append(node)
            self._parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
            for name, target in _imported_names(node):
                self._imported.setdefault(name, set()).add(target)
            if bound := _bound_name(node):
                self._binders.setdefault(bound, []).append(node)

    def objections(self) -> Iterator[str]:
        for node in self._nodes:  # which grows as timed strings are found
            if self._keeps_to_its_own_folder(node):
                continue
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from (f"it imports {path}" for path in _imports(node) if not self._may_import(path))
            elif isinstance(node, ast.Name):
                yield from (f"it uses {name}" for name in self._misuses(node))
            elif isinstance(node, ast.Attribute) and not _is_harmless(node.attr):
                yield f"it uses .{node.attr}"
            elif isinstance(node, ast.keyword) and node.arg in rules.SWITCHES and not _is_off(node.value):
                yield f"it passes {node.arg}"
            elif isinstance(node, ast.keyword) and node.arg == "num_workers" and _is_too_many(node.value):
                yield f"it passes a num_workers above {rules.MOST_WORKERS}"

    def _keeps_to_its_own_folder(self, node: ast.AST) -> bool:
        """Whether this is the `torch` or the `.save` of a torch.save or torch.load that has a place of its own.

        Nothing else that passes the screen can write there, so torch.load unpickles only what torch.save has made
        of screened objects.
        """
        function = self._parents[node] if isinstance(node, ast.Name) else node
        if not (isinstance(function, ast.Attribute) and function.attr in ("save", "load")):
            return False
        call, owner = self._parents[function], function.value
        if not (isinstance(owner, ast.Name) and self._imported.get(owner.id) == {"torch"}):
            return False
        if not (isinstance(call, ast.Call) and call.func is function):
            return False
        has_plain_arguments = len(call.args) <= 2 and not any(isinstance(each, ast.Starred) for each in call.args)
        if not has_plain_arguments or any(each.arg in (None, "pickle_module") for each in call.keywords):
            return False
        place = _place_of(call, function.attr)
        return place is not None and (self._is_a_checkpoint_name(place) or self._is_a_private_buffer(place))

    def _is_a_checkpoint_name(self, place: ast.expr) -> bool:
        names = self._strings(place)
        return bool(names) and all(map(rules.CHECKPOINT_NAME.fullmatch, names or ()))

    def _is_a_private_buffer(self, place: ast.expr) -> bool:
        """A BytesIO that starts empty, and that only torch.save writes to."""
        if not isinstance(place, ast.Name) or place.id not in self._binders or place.id in self._imported:
            return False
        for node in self._nodes:
            if isinstance(node, ast.Name) and node.id == place.id and isinstance(node.ctx, ast.Load):
                use = self._parents[node]
                is_moved = isinstance(use, ast.Attribute) and use.attr in ("tell", "close")
                is_rewound = ast.unparse(self._parents[use]) == f"{place.id}.seek(0)"
                if not (is_moved or is_rewound or (isinstance(use, ast.Call) and self._calls_torch_on(use, node))):
                    return False
        return all(self._is_an_empty_buffer(self._parents[binder]) for binder in self._binders[place.id])

    def _calls_torch_on(self, call: ast.Call, place: ast.Name) -> bool:
        owner, _, function = ast.unparse(call.func).partition(".")
        is_torchs = self._imported.get(owner) == {"torch"} and owner not in self._binders
        return is_torchs and function in ("save", "load") and _place_of(call, function) is place

    def _is_an_empty_buffer(self, statement: ast.AST) -> bool:
        node = statement.value if isinstance(statement, ast.Assign) and len(statement.targets) == 1 else None
        if not isinstance(node, ast.Call) or node.args or node.keywords:
            return False
        root, dot, rest = ast.unparse(node.func).partition(".")
        paths = {target + dot + rest for target in self._imported.get(root, ())}
        return paths == {"io.BytesIO"} and root not in self._binders

    def _may_import(self, path: str) -> bool:
        root, *rest = path.split(".")
        if root not in self._modules:
            return False
        return not rest or root == "__future__" or _may_use(path)

    def _misuses(self, node: ast.Name) -> Iterator[str]:
        if node.id in rules.BY_NAME:
            yield from self._misuses_by_name(node)
        elif isinstance(node.ctx, ast.Load) and self._is_dangerous_builtin(node):
            yield node.id
        for target in self._imported.get(node.id, ()):
            if not _may_use(path := ".".join([target, *self._attributes_after(node)])):
                yield path
            elif rules.TIMERS.fullmatch(path) and not self._include_timed_code(node):
                yield f"{path} on a computed string"

    def _include_timed_code(self, node: ast.AST) -> bool:
        while isinstance(call := self._parents[node], ast.Attribute):
            node = call
        if not (isinstance(call, ast.Call) and call.func is node):
            return False
        for given in [*call.args[:2], *(k.value for k in call.keywords if k.arg in ("stmt", "setup", None))]:
            if (strings := self._strings(given)) is None:
                return False
            for code in sorted(strings):
                self._include(textwrap.dedent(code))
        return True

    def _is_dangerous_builtin(self, node: ast.Name) -> bool:
        if node.id in rules.OFTEN_SHADOWED:
            return self._is_called(node) and node.id not in self._binders
        if node.id == "globals" and self._is_called(node):  # as in timeit(..., globals=globals())
            return not (isinstance(use := self._parents[self._parents[node]], ast.keyword) and use.arg == "globals")
        return node.id in rules.BUILTINS or _is_internal(node.id)

    def _misuses_by_name(self, node: ast.Name) -> Iterator[str]:
        """`getattr(torch, name)` passes if every value that `name` can have is written out, and would pass."""
        call = self._parents[node]
        if not (isinstance(call, ast.Call) and call.func is node and len(call.args) >= 2):
            yield node.id
        elif (names := self._strings(call.args[1])) is None:
            yield f"{node.id} with a computed name"
        else:
            root, dot, rest = ast.unparse(call.args[0]).partition(".")
            owners = [target + dot + rest for target in self._imported.get(root, ())]
            yield from (f".{name}" for name in sorted(names) if not _is_harmless(name))
            yield from (path for owner in owners for name in sorted(names) if not _may_use(path := f"{owner}.{name}"))

    def _strings(self, node: ast.AST) -> set[str] | None:
        """Every string that the expression can be; None if one may be computed."""
        if isinstance(node, ast.Lambda | ast.FunctionDef):
            return set()
        if isinstance(node, ast.Constant):
            return {node.value} if isinstance(node.value, str) else set()
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return _union([self._strings(part) for part in node.elts])
        if not (isinstance(node, ast.Name) and node.id in self._binders):
            return None
        if node.id not in self._values:
            self._values[node.id] = None  # for a name that is defined by itself
            self._values[node.id] = _union([self._strings(self._source_of(b)) for b in self._binders[node.id]])
        return self._values[node.id]

    def _source_of(self, binder: ast.AST) -> ast.AST:
        if not isinstance(binder, ast.Name):
            return binder
        parent = self._parents[binder]
        if isinstance(parent, ast.Tuple):
            parent = self._parents[parent]
        if isinstance(parent, ast.For | ast.comprehension):
            return parent.iter
        return parent.value if isinstance(parent, ast.Assign) else parent

    def _is_called(self, node: ast.AST) -> bool:
        return isinstance(call := self._parents[node], ast.Call) and call.func is node

    def _attributes_after(self, node: ast.AST) -> Iterator[str]:
        while isinstance(parent := self._parents[node], ast.Attribute):
            yield parent.attr
            node = parent


def _union(parts: list[set[str] | None]) -> set[str] | None:
    return None if None in parts else {text for part in parts for text in part or ()}


def _imports(node: ast.Import | ast.ImportFrom) -> list[str]:
    prefix = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
    return [prefix + alias.name for alias in node.names]


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, ast.FunctionDef) else None


def _imported_names(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias, path in zip(node.names, _imports(node), strict=True):
            name = alias.asname or alias.name.partition(".")[0]
            yield name, (name if isinstance(node, ast.Import) and not alias.asname else path)


def _may_use(path: str) -> bool:
    root, *rest = path.split(".")
    if root in rules.PARTLY_ALLOWED and not (rest and rest[0] in rules.PARTLY_ALLOWED[root]):
        return False
    return not rules.PATHS.fullmatch(path) and all(map(_is_harmless, rest))


def _is_harmless(attribute: str) -> bool:
    return attribute not in rules.ATTRIBUTES and not _is_internal(attribute)


def _is_internal(name: str) -> bool:
    return name.startswith("__") and name.endswith("__") and name.strip("_") in rules.INTERNALS


def _place_of(call: ast.Call, function: str) -> ast.expr | None:
    """The file of a call to torch.save or torch.load."""
    position = 1 if function == "save" else 0
    given = [*call.args[position : position + 1], *(each.value for each in call.keywords if each.arg == "f")]
    return given[0] if given else None


def _is_too_many(workers: ast.expr) -> bool:
    """A number that is computed is left to the sandbox's limit on processes."""
    return isinstance(workers, ast.Constant) and isinstance(workers.value, int) and workers.value > rules.MOST_WORKERS


def _is_off(value: ast.expr) -> bool:
    return isinstance(value, ast.Constant) and not value.value
