"""Loads one file of PyTorch's suite, and picks the tests that a report means.

Unlike the rest of the probe, this module is inlined into the program itself.
"""

from __future__ import annotations

import ast
import importlib.util
import os
import re
import sys
import unittest
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Sequence

DEVICE_IN_A_NAME = re.compile(r"_(cpu|mps|cuda)(?=_|$)|(CPU|MPS|CUDA)$")


@lru_cache(maxsize=None)
def load_test_file(path: Path) -> ModuleType:
    os.environ.setdefault("PYTORCH_TEST_WITH_SLOW", "1")
    sys.path[:0] = [str(path.parent.absolute()), str(Path("test").absolute())]
    spec = importlib.util.spec_from_file_location(path.stem, path.absolute())
    assert spec and spec.loader
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # From torch 2.9 on, the seed and other settings exist only once `run_tests` has read the command line.
    library = sys.modules.get("torch.testing._internal.common_utils")
    getattr(library, "parse_cmd_line_args", lambda: None)()
    return module


def tests_in(module: ModuleType) -> list[tuple[type[unittest.TestCase], str]]:
    """Each class and method, with those that torch generates for each device, dtype, op and parameter."""
    classes = [each for each in vars(module).values() if isinstance(each, type) and issubclass(each, unittest.TestCase)]
    loader = unittest.TestLoader()
    return [(suite, name) for suite in dict.fromkeys(classes) for name in loader.getTestCaseNames(suite)]


def without_device(name: str) -> str:
    return DEVICE_IN_A_NAME.sub("", name)


@dataclass
class WantedTest:
    file: str
    suite: str | None
    name: str
    keywords: Sequence[str] = ()
    with_variants: bool = False
    excluded: Sequence[str] = ()

    def choose(self, device: str) -> unittest.TestSuite:
        """By the exact name, or else by that name on any device: `TestConsistencyCPU` became `TestConsistencyMPS`.

        A name as it is written in the file stands for all that torch generates from it.
        """
        path = Path(self.file)
        tests = [(suite, name) for suite, name in tests_in(load_test_file(path)) if self._is_suite(suite.__name__)]
        tree = ast.parse(path.read_bytes())
        written = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        variants = [test for test in tests if self._is_variant(test[1], written)]
        if self.keywords:
            chosen = [test for test in tests if self._has_keywords(f"{test[0].__name__}.{test[1]}")]
        elif self.with_variants:
            chosen = variants
        else:
            on_any_device = [test for test in tests if without_device(test[1]) == without_device(self.name)]
            chosen = [test for test in tests if test[1] == self.name] or on_any_device or variants
        chosen = [test for test in chosen if getattr(test[0], "device_type", device) == device] or chosen
        chosen = [test for test in chosen if test[0].__name__ == self.suite] or chosen
        if not chosen:
            raise LookupError(f"{self.file} has no test {self.name}")
        return unittest.TestSuite([suite(name) for suite, name in chosen])

    def _is_suite(self, name: str) -> bool:
        return self.suite is None or without_device(name) == without_device(self.suite)

    def _has_keywords(self, name: str) -> bool:
        is_excluded = any(word.lower() in name.lower() for word in self.excluded)
        return not is_excluded and all(keyword.lower() in name.lower() for keyword in self.keywords)

    def _is_variant(self, name: str, written: set[str]) -> bool:
        """`test_cat_mps_int8` comes from `test_cat`, but `test_cat_empty_mps` from `test_cat_empty`."""
        origins = [origin for origin in {*written, self.name} if f"{name}_".startswith(f"{origin}_")]
        return max(origins, key=len, default=None) == self.name
