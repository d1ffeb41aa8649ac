"""Joins modules of the probe into the body of one file."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

_PROBE = "repro_runner.probe"


def source_of(module: str) -> str:
    """Of a module or package below `repro_runner`, without importing it."""
    package, _, rest = module.partition(".")
    path = rest.replace(".", "/")
    is_package = files(package).joinpath(f"{path}/__init__.py").is_file()
    return files(package).joinpath(f"{path}/__init__.py" if is_package else f"{path}.py").read_text("utf-8")


class _Inliner:
    def __init__(self, modules: tuple[str, ...], keeps_docstrings: bool = True) -> None:
        self._keeps_docstrings = keeps_docstrings
        self.imports: set[str] = set()
        self.names: dict[str, set[str]] = {}
        self.bodies: dict[str, str] = {}
        for module in modules:
            self.add(module)

    def add(self, module: str) -> None:
        if module in self.bodies:
            return
        source = source_of(f"{_PROBE}.{module}")
        tree = ast.parse(source)
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in imports:
            self._add_import(node)
        heading = (ast.get_docstring(tree) or "").splitlines()[0]
        left_out = {
            *range(1, (imports[-1].end_lineno or 0) + 1),
            *([] if self._keeps_docstrings else _docstrings(tree)),
        }
        body = "\n".join(line for number, line in enumerate(source.splitlines(), 1) if number not in left_out).strip()
        self.bodies[module] = f"# --- {heading}\n\n{body}"

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        if isinstance(node, ast.Import):
            self.imports.add(ast.unparse(node))
        elif (module := node.module or "").startswith(_PROBE):
            self.add(module.removeprefix(f"{_PROBE}."))
        elif module != "__future__":
            self.names.setdefault(module, set()).update(map(ast.unparse, node.names))


def _docstrings(tree: ast.Module) -> Iterator[int]:
    """Their lines, unless a docstring is all the body that a class or function has."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and len(node.body) > 1 and ast.get_docstring(node):
            yield from range(node.body[0].lineno, (node.body[0].end_lineno or 0) + 1)


@cache
def probe_modules(*modules: str) -> frozenset[str]:
    """The full names of all that `inline_probe` joins."""
    return frozenset(f"{_PROBE}.{module}" for module in _Inliner(modules).bodies)


@cache
def inline_probe(*modules: str, keeps_docstrings: bool = True) -> str:
    """The named modules and those that they import, each once, in an order that runs."""
    inliner = _Inliner(modules, keeps_docstrings)
    from_imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in inliner.names.items()]
    return "\n\n\n".join(["\n".join(sorted(inliner.imports) + sorted(from_imports)), *inliner.bodies.values()])
