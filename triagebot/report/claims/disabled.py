"""The test of PyTorch's suite that an issue switches off in CI, or that an ordinary report names."""

import re
from urllib.parse import unquote

from repro_runner.records.checking import checked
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
_NEGATED = pattern(r"\bnot +(?:\([^)]*\)|\w+)", "conv and not (slow or big)", "test_knot")
_MOST_NAMED = 100


def disabled_test(title: str, body: str) -> DisabledTest | None:
    named = _TITLE.match(title)
    if not named or not named[0].isascii():
        return None
    listed = _PLATFORMS.search(body)
    platforms = re.findall(r"\w+", listed["names"].lower()) if listed else []
    return DisabledTest(name=named["name"], suite=named["suite"], file=_file_in(_unlinked(body)), platforms=platforms)


def named_tests(title: str, body: str) -> list[DisabledTest]:
    """Return the tests in failure lines, or else in commands. Each needs a file of PyTorch's, or a suite that is about
    MPS.

    An exact name says more than a `-k` option, which may have run that test among others.
    """
    text = _unlinked(f"{body}\n{title}")
    lines = text.splitlines()
    failures = [line for line in lines if "FAIL" in line or "ERROR" in line]
    tests = _by_name(failures, text) or _by_name(lines, text) or _by_keywords(lines, text)
    distinct: dict[tuple[str, ...], DisabledTest] = {}
    for test in tests:
        distinct.setdefault((test.label, *test.keywords), test)
    return list(distinct.values())


def _by_name(lines: list[str], text: str) -> list[DisabledTest]:
    tests: list[DisabledTest | None] = []
    for line in lines:
        found = _PYTEST_NAME.search(line) or _UNITTEST_NAME.search(line)
        if found and len(tests) < _MOST_NAMED:
            tests.append(_test_in(line, text, name=found["name"], suite=found["suite"]))
    return [test for test in tests if test]


def _by_keywords(lines: list[str], text: str) -> list[DisabledTest]:
    """Make one test for each alternative of the first `-k` option, as in `a and b and not c or d`."""
    line = next((line for line in lines if _KEYWORD_OPTION.search(line) and _file_in(line)), "")
    option = _KEYWORD_OPTION.search(line)
    tests = []
    # The `or` of `not (a or b)` starts no alternative.
    expression = _NEGATED.sub(lambda found: found[0].replace(" or ", " "), option["words"]) if option else ""
    for alternative in expression.split(" or "):
        keywords = _words_in(_NEGATED.sub(" ", alternative))
        negated = " ".join(_NEGATED.findall(alternative))
        if keywords:
            names = [word for word in keywords if word.startswith("test")] or keywords
            tests.append(_test_in(line, text, name=names[0], keywords=keywords, excluded=_words_in(negated)))
    return [test for test in tests if test]


def _test_in(line: str, text: str, **fields: object) -> DisabledTest | None:
    place = line if _FILE.search(line) else text
    test = checked(DisabledTest, {"file": _file_in(place), "is_disabled": False, **fields})
    names_no_file = not _FILE.search(place)
    return test if test.file or (names_no_file and MPS.search(test.label)) else None


def _words_in(expression: str) -> list[str]:
    return [word for word in re.findall(r"\w+", expression, re.ASCII) if word not in ("and", "not")][:8]


def _unlinked(text: str) -> str:
    return _LINK_PREFIX.sub(" ", unquote(text))


def _file_in(text: str) -> str | None:
    """Find the path of a test file, below PyTorch's `test/` folder."""
    files = list(_FILE.finditer(text))
    for kind in ("stated", "below", "alone"):
        for found in files:
            if found[kind]:
                return found[kind]
    return None


def disabled_test_scope(test: DisabledTest) -> tuple[bool, str]:
    """Say whether a disabled test is in scope, and why."""
    if not MPS.search(f"{test.name} {(test.suite or '')} {test.file or ''}") and "Metal" not in (test.suite or ""):
        return False, "The disabled test is not about MPS."
    if test.platforms and not {"mac", "macos", "mps"}.intersection(test.platforms):
        return False, "The test is not disabled on macOS."
    return True, "An MPS test is disabled on macOS."
