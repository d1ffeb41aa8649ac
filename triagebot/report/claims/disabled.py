"""The issues that switch a test off in PyTorch's CI."""

import re
from urllib.parse import unquote

from repro_runner.contract import DisabledTest
from triagebot.report.prose.wording import MPS

_TITLE = re.compile(r"\s*DISABLED\s+(?P<name>\w+)\s*\((?:\w+\.)*(?P<suite>\w+)\)")
_PLATFORMS = re.compile(r"^[ *]{0,4}Platforms?[ *]{0,4}:(?P<names>.{0,500})", re.IGNORECASE | re.MULTILINE)
_FILES = (
    r"Test file path: `?(?:test/)?(?P<file>(?:\w{1,60}/){0,6}\w{1,100}\.py)",
    r"\btest/(?P<file>(?:\w{1,60}/){0,6}test_\w{1,100}\.py)",
    r"(?<![\w/])(?P<file>(?:\w{1,60}/){0,6}test_\w{1,100}\.py)",
)


def disabled_test(title: str, body: str) -> DisabledTest | None:
    named = _TITLE.match(title)
    if not named or not named[0].isascii():
        return None
    listed, text = _PLATFORMS.search(body), unquote(body)
    file = next((found["file"] for pattern in _FILES if (found := re.search(pattern, text, re.ASCII))), None)
    platforms = re.findall(r"\w+", listed["names"].lower()) if listed else []
    return DisabledTest(name=named["name"], suite=named["suite"], file=file, platforms=platforms)


def disabled_test_scope(test: DisabledTest) -> tuple[bool, str]:
    """Whether it is in scope, and why."""
    if not MPS.search(f"{test.name} {(test.suite or '')} {test.file or ''}") and "Metal" not in (test.suite or ""):
        return False, "The disabled test is not about MPS."
    if test.platforms and not {"mac", "macos", "mps"}.intersection(test.platforms):
        return False, "The test is not disabled on macOS."
    return True, "An MPS test is disabled on macOS."
