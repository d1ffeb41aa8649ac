"""Joins modules of the probe into the body of one file."""

import ast
from functools import cache
from importlib.resources import files

_PROBE = "repro_runner.probe"


class _Inliner:
    def __init__(self) -> None:
        self.imports: set[str] = set()
        self.names: dict[str, set[str]] = {}
        self.bodies: dict[str, str] = {}

    def add(self, module: str) -> None:
        if module in self.bodies:
            return
        source = files(_PROBE).joinpath(f"{module}.py").read_text("utf-8")
        tree = ast.parse(source)
        imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        for node in imports:
            self._add_import(node)
        heading = (ast.get_docstring(tree) or "").splitlines()[0]
        body = "\n".join(source.splitlines()[imports[-1].end_lineno :]).strip()
        self.bodies[module] = f"# --- {heading}\n\n{body}"

    def _add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        if isinstance(node, ast.Import):
            self.imports.add(ast.unparse(node))
        elif (module := node.module or "").startswith(_PROBE):
            self.add(module.rpartition(".")[2])
        elif module != "__future__":
            self.names.setdefault(module, set()).update(map(ast.unparse, node.names))


@cache
def inline_probe(*modules: str) -> str:
    """The named modules and those that they import, each once, in an order that runs."""
    inliner = _Inliner()
    for module in modules:
        inliner.add(module)
    from_imports = [f"from {module} import {', '.join(sorted(names))}" for module, names in inliner.names.items()]
    return "\n\n\n".join(["\n".join(sorted(inliner.imports) + sorted(from_imports)), *inliner.bodies.values()])
