"""The tests that a pull request adds to PyTorch's MPS test files."""

import ast
import re
import warnings

from repro_runner.records.checking import Record
from repro_runner.records.claims import DisabledTest
from triagebot.github.errors import Refused, Unavailable
from triagebot.github.models import PullRequest
from triagebot.github.pulls import Pulls

MOST_FILES = 5
MAX_FILE_BYTES = 4 * 2**20  # several times test_mps.py
_MPS_TEST_FILE = re.compile(r"test/(?:\w+/)*test_(?:\w+_)?(?:mps|metal)(?:_\w+)?\.py", re.ASCII)


class AddedTests(Record):
    tests: list[DisabledTest] = []
    unread: list[str] = []
    """Changed test files that could not be read, so that they may add more."""


def find_added_tests(pulls: Pulls, pull: PullRequest, head_sha: str) -> AddedTests:
    """Against the pull request's own base, so that those of the requests below it in a stack are left out."""
    try:
        comparison = pulls.commits.compare(pull.base.ref, head_sha)
    except (Refused, Unavailable):
        return AddedTests(unread=["test/"])
    changed = [file for file in comparison.files if _MPS_TEST_FILE.fullmatch(file.filename)]
    tests, unread = [], [file.filename for file in changed[MOST_FILES:]]
    for file in changed[:MOST_FILES]:
        try:
            before = pulls.file_at(comparison.merge_base, file.previous_filename or file.filename)
            after = pulls.file_at(head_sha, file.filename)
            tests += tests_added_to(file.filename, before or b"", after or b"", head_sha)
        except (Refused, Unavailable, SyntaxError, ValueError, RecursionError, MemoryError):
            unread.append(file.filename)
    return AddedTests(tests=tests, unread=unread)


def tests_added_to(path: str, before: bytes, after: bytes, commit: str) -> list[DisabledTest]:
    """The test methods that only `after` has, in its order. The files are parsed, and never run."""
    known = set(_test_methods(before))
    return [
        DisabledTest(name=name, suite=suite, file=path.removeprefix("test/"), commit=commit, with_variants=True)
        for suite, name in dict.fromkeys(_test_methods(after))
        if (suite, name) not in known
    ]


def _test_methods(source: bytes) -> list[tuple[str, str]]:
    if len(source) > MAX_FILE_BYTES:
        raise ValueError("the file is too large")
    with warnings.catch_warnings(action="ignore"):  # of its escape sequences, say
        module = ast.parse(source)
    methods = []
    for suite in module.body:
        if isinstance(suite, ast.ClassDef):
            names = [member.name for member in suite.body if isinstance(member, ast.FunctionDef)]
            methods += [(suite.name, name) for name in names if name.startswith("test")]
    return methods
