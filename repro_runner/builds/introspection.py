"""Runs on a build's Python, which may be as old as 3.8, and describes it without importing torch."""

import json
import os
import sys
from importlib.util import find_spec


def locations(module: str) -> "list[str]":
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return []
    if spec is None or spec.origin is None:
        return []
    return [path for path in spec.submodule_search_locations or [spec.origin] if os.path.isabs(path)]  # noqa: PTH117


def editable_modules() -> "list[str]":
    """Those that setuptools' import hooks serve from a source tree."""
    hooks = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
    return [name for hook in hooks for name in getattr(hook, "MAPPING", ()) if "." not in name]


if __name__ == "__main__":
    modules = {"torch", "torchgen", "functorch", *editable_modules(), *sys.argv[1:]}
    description = {
        "executable": sys.executable,
        "python_version": list(sys.version_info[:2]),
        "prefixes": [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix],
        "path": sys.path,
        "modules": {module: locations(module) for module in modules},
    }
    print("\n" + json.dumps(description))
