"""The test of PyTorch's suite that an issue switches off in CI, or that an ordinary report names."""

import re
from urllib.parse import unquote

from repro_runner.records.claims import DisabledTest
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.wording import MPS

_TITLE = pattern(
    r"^\s*DISABLED\s+(?P<name>\w+)\s*\((?:\w+\.)*(?P<suite>\w+)\)",
    "DISABLED test_cat (__main__.TestMPS)",
    "Why is test_cat (TestMPS) DISABLED?",
)
_PLATFORMS = phrase(r"^[ *]{0,4}Platforms?[ *]{0,4}:(?P<names>.{0,500})", "Platforms: mac", "On all platforms: yes")
# A link's own path comes before the file's: `/failure/` on the CI's history page, or a branch on GitHub.
_LINK_PREFIX = pattern(
    r"https?://[^\s/]{1,200}/(?:[^\s?]{0,300}?/(?=test/)|(?:failure/)?)",
    "http://torch-ci.com/failure/test_modules.py",
    "test/test_modules.py",
)
# Best first: the DISABLED template's own line, a path from `test/` down, and a file by itself.
_FILE = pattern(
    r"(?a)Test file path: `?(?:test/)?(?P<stated>(?:\w{1,60}/){0,6}\w{1,100}\.py)"
    r"|(?<![\w/.-])(?:[\w./-]{0,200}?\btest/(?P<below>(?:\w{1,60}/){0,6}test_\w{1,100}\.py)"
    r"|(?P<other_project>[\w./-]{0,200}?\btests/(?:\w{1,60}/){0,6}test_\w{1,100}\.py)"
    r"|(?:\./)?(?P<alone>(?:\w{1,60}/){0,6}test_\w{1,100}\.py))",
    "python ../test/nn/test_pooling.py",
    "python latest_run.py",
)
_SUITE, _NAME = r"(?P<suite>[A-Z]\w{1,100})", r"(?P<name>test\w{1,200})"
_PYTEST_NAME = pattern(
    rf"(?a)(?:\.py::|\.py (?:-\w+ ){{0,3}}|(?<![\w.:])(?=Test)){_SUITE}(?:\.|::){_NAME}"
    r"\b(?! +(?:PASSED|SKIPPED|XFAIL))",
    "FAILED test/test_mps.py::TestMPS::test_cat",
    "test/test_mps.py::TestMPS::test_cat PASSED",
)
_UNITTEST_NAME = pattern(
    rf"(?a)\b{_NAME} \((?:\w+\.){{1,4}}?{_SUITE}\b[\w.]{{0,201}}\)(?! \.\.\. (?:ok|skip))",
    "FAIL: test_cat (__main__.TestMPS.test_cat)",
    "test_cat (__main__.TestMPS) ... ok",
)
_KEYWORD_OPTION = pattern(
    r"""(?a) -v?k[ =]?(?P<words>"[^"\n]{1,300}"|'[^'\n]{1,300}'|[\w.]{1,200})""",
    "pytest test_mps.py -k test_cat",
    "the top-k test",
)


def disabled_test(title: str, body: str) -> DisabledTest | None:
    named = _TITLE.match(title)
    if not named or not named[0].isascii():
        return None
    listed = _PLATFORMS.search(body)
    platforms = re.findall(r"\w+", listed["names"].lower()) if listed else []
    return DisabledTest(name=named["name"], suite=named["suite"], file=_file_in(_unlinked(body)), platforms=platforms)


def named_test(title: str, body: str) -> DisabledTest | None:
    """The test in a failure line, or else in a command. It needs a file of PyTorch's, or a suite that is about MPS.

    An exact name says more than a `-k` option, which may have run that test among others.
    """
    text = _unlinked(f"{body}\n{title}")
    lines = sorted(text.splitlines(), key=lambda line: "FAIL" not in line and "ERROR" not in line)
    for line in lines:
        if found := _PYTEST_NAME.search(line) or _UNITTEST_NAME.search(line):
            return _test_in(line, text, name=found["name"], suite=found["suite"])
    for line in lines:
        found = _KEYWORD_OPTION.search(line)
        if found and _file_in(line) and (keywords := _required_words(found["words"])):
            names = [word for word in keywords if word.startswith("test")] or keywords
            return _test_in(line, text, name=names[0], keywords=keywords)
    return None


def _test_in(line: str, text: str, **fields: object) -> DisabledTest | None:
    place = line if _FILE.search(line) else text
    test = DisabledTest.model_validate({"file": _file_in(place), "is_disabled": False, **fields})
    names_no_file = not _FILE.search(place)
    return test if test.file or (names_no_file and MPS.search(test.label)) else None


def _required_words(expression: str) -> list[str]:
    """Of `a and b and not c or d`, the first alternative's `a` and `b`."""
    first = re.sub(r"\bnot +(?:\([^)]*\)|\w+)", " ", expression).partition(" or ")[0]
    return [word for word in re.findall(r"\w+", first, re.ASCII) if word != "and"][:8]


def _unlinked(text: str) -> str:
    return _LINK_PREFIX.sub(" ", unquote(text))


def _file_in(text: str) -> str | None:
    """Below PyTorch's `test/` folder."""
    files = list(_FILE.finditer(text))
    for kind in ("stated", "below", "alone"):
        for found in files:
            if found[kind]:
                return found[kind]
    return None


def disabled_test_scope(test: DisabledTest) -> tuple[bool, str]:
    """Whether it is in scope, and why."""
    if not MPS.search(f"{test.name} {(test.suite or '')} {test.file or ''}") and "Metal" not in (test.suite or ""):
        return False, "The disabled test is not about MPS."
    if test.platforms and not {"mac", "macos", "mps"}.intersection(test.platforms):
        return False, "The test is not disabled on macOS."
    return True, "An MPS test is disabled on macOS."
