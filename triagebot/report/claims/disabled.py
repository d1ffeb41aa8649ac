"""The test of PyTorch's suite that an issue switches off in CI, or that an ordinary report names."""

import re
from urllib.parse import unquote

from repro_runner.contract import DisabledTest
from triagebot.report.prose.wording import MPS

_TITLE = re.compile(r"\s*DISABLED\s+(?P<name>\w+)\s*\((?:\w+\.)*(?P<suite>\w+)\)")
_PLATFORMS = re.compile(r"^[ *]{0,4}Platforms?[ *]{0,4}:(?P<names>.{0,500})", re.IGNORECASE | re.MULTILINE)
# A link's own path comes before the file's: `/failure/` on the CI's history page, or a branch on GitHub.
_LINK_PREFIX = re.compile(r"https?://[^\s/]{1,200}/(?:[^\s?]{0,300}?/(?=test/)|(?:failure/)?)")
_FILE = r"(?P<file>(?:\w{1,60}/){0,6}test_\w{1,100}\.py)"
_FILES = (
    r"Test file path: `?(?:test/)?(?P<file>(?:\w{1,60}/){0,6}\w{1,100}\.py)",
    rf"\btest/{_FILE}",
    rf"(?<![\w/.-])(?:\./)?{_FILE}",
    r"(?P<file>\btest_\w{1,100}\.py)",
)
_SUITE, _NAME = r"(?P<suite>[A-Z]\w{1,100})", r"(?P<name>test\w{1,200})"
# The exact name of a test that failed says more than the command that ran it, perhaps among others.
_EXACT_NAMES = [
    re.compile(pattern, re.ASCII | re.MULTILINE)
    for pattern in (
        rf"^\W{{0,4}}(?:FAILED|ERROR) .{{0,200}}?\.py::{_SUITE}::{_NAME}",  # FAILED test/test_mps.py::TestMPS::test_a
        rf"\b(?:FAIL|ERROR)(?: \[[\d.]+s\])?: {_NAME} \((?:\w+\.){{0,4}}?{_SUITE}",  # FAIL: test_a (__main__.TestMPS)
        rf"\.py::{_SUITE}::{_NAME}\b(?! +(?:PASSED|SKIPPED|XFAIL))",  # test_mps.py::TestMPS::test_a
        rf"\btest_\w+\.py (?:-\w+ ){{0,3}}{_SUITE}\.{_NAME}",  # python test/test_mps.py TestMPS.test_a
        rf"\b{_NAME} \(__main__\.{_SUITE}[\w.]*\)(?! \.\.\. (?:ok|skip))",  # test_a (__main__.TestMPS) ... FAIL
        rf"(?<![\w.])(?=Test){_SUITE}(?:\.|::){_NAME}\b(?! +(?:PASSED|SKIPPED|XFAIL))",  # TestMPS.test_a
    )
]
_KEYWORD_OPTION = re.compile(
    r"""\btest_\w+\.py\b[^\n`]{0,100}? -v?k[ =]?(?P<after>"[^"\n]{1,300}"|'[^'\n]{1,300}'|[\w.]{1,200})"""
    r"""| -v?k[ =]?(?P<before>"[^"\n]{1,300}"|'[^'\n]{1,300}'|[\w.]{1,200})[^\n`]{0,100}?\btest_\w+\.py\b""",
    re.ASCII,
)
# The suite of another project, which a traceback or a command may name as well.
_OTHER_PROJECT = re.compile(r"\btests/(?:\w{1,60}/){0,6}test_\w{1,100}\.py")


def disabled_test(title: str, body: str) -> DisabledTest | None:
    named = _TITLE.match(title)
    if not named or not named[0].isascii():
        return None
    listed = _PLATFORMS.search(body)
    platforms = re.findall(r"\w+", listed["names"].lower()) if listed else []
    return DisabledTest(name=named["name"], suite=named["suite"], file=_file_in(_unlinked(body)), platforms=platforms)


def named_test(title: str, body: str) -> DisabledTest | None:
    """The test in a failure line, or else in a command. It needs a file of PyTorch's, or a suite that is about MPS."""
    text = _unlinked(f"{body}\n{title}")
    for pattern in _EXACT_NAMES:
        if found := pattern.search(text):
            return _test_at(found, text, name=found["name"], suite=found["suite"])
    if found := _KEYWORD_OPTION.search(text):
        keywords = _required_words(found["after"] or found["before"])
        names = [word for word in keywords if word.startswith("test")] or keywords
        return _test_at(found, text, name=names[0], keywords=keywords) if names else None
    return None


def _test_at(found: re.Match[str], text: str, **fields: object) -> DisabledTest | None:
    line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
    place = line if _file_in(line) else text
    file = _file_in(place)
    if _OTHER_PROJECT.search(place) or not (file or MPS.search(found[0])):
        return None
    return DisabledTest.model_validate({"file": file, "is_disabled": False, **fields})


def _required_words(expression: str) -> list[str]:
    """Of `a and b and not c or d`, the first alternative's `a` and `b`."""
    first = re.sub(r"\bnot +(?:\([^)]*\)|\w+)", " ", expression).partition(" or ")[0]
    return [word for word in re.findall(r"\w+", first, re.ASCII) if word != "and"][:8]


def _unlinked(text: str) -> str:
    return _LINK_PREFIX.sub(" ", unquote(text))


def _file_in(text: str) -> str | None:
    """Below PyTorch's `test/` folder."""
    for pattern in _FILES:
        if found := re.search(pattern, text, re.ASCII):
            return found["file"]
    return None


def disabled_test_scope(test: DisabledTest) -> tuple[bool, str]:
    """Whether it is in scope, and why."""
    if not MPS.search(f"{test.name} {(test.suite or '')} {test.file or ''}") and "Metal" not in (test.suite or ""):
        return False, "The disabled test is not about MPS."
    if test.platforms and not {"mac", "macos", "mps"}.intersection(test.platforms):
        return False, "The test is not disabled on macOS."
    return True, "An MPS test is disabled on macOS."
