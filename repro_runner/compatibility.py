"""An import hook that serves the table in `former_names.py`. It imports nothing until a former name is asked for."""

import functools
import inspect
import sys
from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from repro_runner.former_names import FORMER_NAMES

_MOVED_MODULES = {old: new for old, new in FORMER_NAMES.items() if ":" not in old}


def _renamed_by_module() -> dict[str, dict[str, str]]:
    """The rows for names and members, under the module that importing their old path gives today."""
    renamed: dict[str, dict[str, str]] = defaultdict(dict)
    for old, new in FORMER_NAMES.items():
        old_module, _, name = old.partition(":")
        if name:
            renamed[_MOVED_MODULES.get(old_module, old_module)][name] = new
    return dict(renamed)


_RENAMED = _renamed_by_module()


class _AliasLoader(SourceFileLoader):
    """Importing the old path gives the very module of the new one, so that classes and patches are shared."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(_MOVED_MODULES[self.name])


class _RenamingLoader(SourceFileLoader):
    """Loads a module of today, and lets it answer to the names that it had."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["__getattr__"] = self._former_attribute
        for old, new in _RENAMED.get(self.name, {}).items():
            class_name, _, member = old.partition(".")
            if member and class_name in vars(module):
                _keep_member(vars(module)[class_name], member, new)

    def _former_attribute(self, name: str) -> object:
        if name in _RENAMED.get(self.name, {}):
            new_module, _, new_name = _RENAMED[self.name][name].partition(":")
            return getattr(import_module(new_module), new_name)
        # A module that became a package. `from package import module` asks here first, and must not find a name.
        if self.name in _MOVED_MODULES and not name.startswith("__") and not self._has_submodule(name):
            return getattr(import_module(_MOVED_MODULES[self.name]), name)
        raise AttributeError(f"module {self.name!r} has no attribute {name!r}")

    def _has_submodule(self, name: str) -> bool:
        folders = vars(sys.modules[self.name]).get("__path__", [])
        return PathFinder.find_spec(f"{self.name}.{name}", folders) is not None


def _keep_member(owner: type, old: str, new: str) -> None:
    """The old name reads and writes the new member, and is taken by the constructor if the new one is."""
    setattr(owner, old, property(lambda self: getattr(self, new), lambda self, value: setattr(self, new, value)))
    constructor = owner.__init__  # type: ignore[misc]
    signature = inspect.signature(constructor)
    if new not in signature.parameters:
        return

    @functools.wraps(constructor)
    def construct(self: object, *arguments: object, **named: object) -> None:
        if old in named:
            named[new] = named.pop(old)
        constructor(self, *arguments, **named)

    former = inspect.Parameter(old, inspect.Parameter.KEYWORD_ONLY, default=None)
    vars(construct)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), former])
    owner.__init__ = construct  # type: ignore[misc]


class _FormerNameFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _MOVED_MODULES and name not in _RENAMED:
            return None
        package = name.rpartition(".")[0]
        is_in_a_moved_package = sys.modules[package].__name__ != package
        spec = None if is_in_a_moved_package else PathFinder.find_spec(name, path)
        # A folder without an origin holds only the bytecode that an older version left behind.
        if spec and spec.origin:
            spec.loader = _RenamingLoader(name, spec.origin)
            return spec
        return ModuleSpec(name, _AliasLoader(name, name)) if name in _MOVED_MODULES else None


def keep_former_names() -> None:
    if not any(isinstance(finder, _FormerNameFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _FormerNameFinder())
