"""Copies the runner's own rules into a standalone script, so that it judges itself by the same code.

It starts from a few names, and takes each top-level definition that they use, as it is written. A name that is
used only in annotations is left behind, since the script never evaluates those.
"""

import ast
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from graphlib import TopologicalSorter

from repro_runner.inlining import source_of

PACKAGE = "repro_runner"
STAND_INS = f"{PACKAGE}.by_hand.stand_ins"
"""What this module defines takes the place of the same name from anywhere else."""
OPTIONAL_LIBRARY = "numpy"


class CannotCarry(Exception):
    """The rules have come to use something that a standalone script cannot have."""


@dataclass
class _Module:
    heading: str
    lines: list[str]
    definitions: dict[str, ast.stmt] = field(default_factory=dict)
    imports: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """For each name that an import binds, the module and the name there; None where it binds the module itself."""

    def text_of(self, definition: ast.stmt) -> str:
        """With its decorators, and the comment above it."""
        start = min(node.lineno for node in [definition, *getattr(definition, "decorator_list", [])]) - 1
        while self.lines[start - 1].startswith("#"):
            start -= 1
        text = "\n".join(self.lines[start : definition.end_lineno])
        return f"\n\n{text}\n\n" if isinstance(definition, ast.FunctionDef | ast.ClassDef) else text


@cache
def _read(name: str) -> _Module:
    source = source_of(name)
    tree = ast.parse(source)
    module = _Module((ast.get_docstring(tree) or name).splitlines()[0], source.splitlines())
    for node in tree.body:
        if isinstance(node, ast.Import):
            module.imports |= {alias.asname or alias.name: (alias.name, None) for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module != "__future__":
            module.imports |= {alias.asname or alias.name: (node.module or "", alias.name) for alias in node.names}
        else:
            module.definitions |= dict.fromkeys(_names_bound_by(node), node)
    return module


def _names_bound_by(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    targets = [statement.target] if isinstance(statement, ast.AnnAssign) else getattr(statement, "targets", [])
    return [node.id for target in targets for node in getattr(target, "elts", [target]) if isinstance(node, ast.Name)]


def _names_used_by(node: ast.AST) -> set[str]:
    """Those that it takes from outside itself when it runs."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    annotations = (getattr(node, "annotation", None), getattr(node, "returns", None))
    used = {name for child in ast.iter_child_nodes(node) if child not in annotations for name in _names_used_by(child)}
    if isinstance(node, ast.FunctionDef):
        used -= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        used -= {
            name for statement in node.body if isinstance(statement, ast.Assign) for name in _names_bound_by(statement)
        }
    return used


class _Carrier:
    def __init__(self) -> None:
        self.definitions: dict[str, set[ast.stmt]] = defaultdict(set)
        self.needs: dict[str, set[str]] = defaultdict(set)
        self.imports: set[str] = set()
        self.optional_imports: set[str] = set()
        self._origins: dict[str, str] = {}

    def add(self, module_name: str, name: str) -> str | None:
        """Takes what the name means in that module, and returns our module that defines it, if one does."""
        module = _read(module_name)
        if name not in module.definitions and name not in module.imports:
            return None  # a builtin, or a local variable
        if name in _read(STAND_INS).definitions:
            module_name, module = STAND_INS, _read(STAND_INS)
        if name in module.definitions:
            self._add_definition(module_name, module.definitions[name])
            return module_name
        source, original = module.imports[name]
        if source.partition(".")[0] != PACKAGE:
            self._add_import(name, source, original)
            return None
        if original != name or (origin := self.add(source, name)) is None:
            raise CannotCarry(f"{module_name} has to import {name} by its own name, from the module that has it")
        return origin

    def _add_definition(self, module_name: str, definition: ast.stmt) -> None:
        if definition in self.definitions[module_name]:
            return
        self.definitions[module_name].add(definition)
        for name in _names_bound_by(definition):
            self._claim(name, module_name)
        origins = {self.add(module_name, name) for name in sorted(_names_used_by(definition))}
        self.needs[module_name] |= {origin for origin in origins if origin and origin != module_name}

    def _add_import(self, name: str, source: str, original: str | None) -> None:
        statement = f"from {source} import {original}" if original else f"import {source}"
        if name != (original or source):
            statement += f" as {name}"
        self._claim(name, statement)
        if source == OPTIONAL_LIBRARY:
            self.optional_imports.add(statement)
        elif source.partition(".")[0] in sys.stdlib_module_names:
            self.imports.add(statement)
        else:
            raise CannotCarry(f"a standalone script cannot count on `{statement}`")

    def _claim(self, name: str, origin: str) -> None:
        if self._origins.setdefault(name, origin) != origin:
            raise CannotCarry(f"a script has one namespace, but {name} is in both {self._origins[name]} and {origin}")


@cache
def carry(*wanted: str, present: frozenset[str] = frozenset()) -> str:
    """Source that defines each `module:name`, for a script that already holds the modules that are `present`."""
    carrier = _Carrier()
    for module_name, _, name in (each.partition(":") for each in wanted):
        if carrier.add(module_name, name) is None:
            raise CannotCarry(f"{module_name} does not define {name}")
    header = sorted(carrier.imports, key=lambda statement: (statement.startswith("from"), statement))
    header += [f"\ntry:\n    {statement}\nexcept ImportError:\n    pass" for statement in carrier.optional_imports]
    sections = ["\n".join(header)]
    needs = {name: sorted(carrier.needs[name]) for name in sorted(carrier.definitions)}
    for module_name in TopologicalSorter(needs).static_order():
        if module_name not in present:
            module = _read(module_name)
            in_order = sorted(carrier.definitions[module_name], key=lambda definition: definition.lineno)
            body = "\n".join(map(module.text_of, in_order)).replace("\n" * 5, "\n" * 3).strip()
            sections.append(f"# --- {module.heading}\n\n{body}")
    return "\n\n\n".join(sections)
