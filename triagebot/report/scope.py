"""Whether an issue is a report of a bug in the MPS backend."""

import re

from repro_runner.contract import DisabledTest
from triagebot.report.document import Document
from triagebot.report.versions import runs_elsewhere
from triagebot.report.wording import MPS, names_another_device, tone

_OTHER_FORM = re.compile(
    r"^#{1,4} (?:🚀|📚|The feature, motivation|The doc issue|Feature(?: request)?$|Motivation$|Pitch$|Proposal$)",
    re.I | re.M,
)
_REQUEST = re.compile(
    r"\bfeature(?: request|\]|:)|\[(?:fr|rfc|docs?|proposal|question|discussion|request)\]|\brfc\b|^(?:docs?|proposal|question):|\btypo\b|documentation",
    re.I,
)
_WISH = re.compile(
    r"^(?:\[\w+\] ?|mps: )*(?:please |request(?:ing)? (?:to |for )?|can (?:we|you) )?(?:add|implement|support|enable|expose|allow|provide|port|migrate|refactor)\b|\bsupport for\b|\bplans? (?:to|for)\b",
    re.I,
)
_TRACKER = re.compile(
    r"\btrack(?:er|ing)(?: issue|\]|:|$)|\btracker\b|\bumbrella\b|\broadmap\b|\bmeta[ -]?issue|\[meta\]|op(?:erator)? coverage",
    re.I,
)
_QUESTION = re.compile(
    r"^(?:\[\w+\] ?)*(?:how (?:to|do|can)|is there|is it possible|when will|what is|does \w+ support)\b", re.I
)
_NVIDIA = re.compile(
    r"multi[- ]?process service|nvidia-cuda-mps|CUDA_MPS_|(?:nvidia|cuda)(?:'s)? mps\b|matrix[- ]product[- ]state", re.I
)
_BUILD_LOG = re.compile(
    r"ninja: build stopped|CMake Error|^FAILED: |make(?:\[\d\])?: \*\*\*|setup\.py (?:develop|install|build)|Undefined symbols for|No matching distribution|\d errors? generated",
    re.M,
)
_BUILD_TITLE = re.compile(
    r"\b(?:build(?:s|ing)?|(?<!torch\.)compil\w+|install\w*|link(?:er|ing)?|cmake|wheels?)\b", re.I
)
_EVERY_DEVICE = re.compile(
    r"(?:no difference|regardless|n't matter|not matter|independent of).{0,60}(?:device|cpu|backend)|(?:any|every|all) (?:device|backend)"
    r"|both (?:on |with |the )?\W?(?:cpu\W? and (?:on )?\W?mps|mps\W? and (?:on )?\W?(?:cpu|cuda)|cuda\W? and \W?mps)"
    r"|(?:not|n't) (?:specific|related|limited|unique) to \W?mps|not mps[- ]specific|nothing to do with \W?mps|(?:mps|gpu) is not (?:involved|used)|(?:not|n't) (?:use|using) \W?mps|\bno mps\b"
    r"|(?:also|same \w+) (?:happens |occurs |fails |reproduces )?(?:on|with) (?:the )?\W?cpu|(?:happens|occurs|fails|reproduces) on (?:the )?cpu (?:too|as well)",
    re.I,
)
_MAC_PLATFORMS = {"mac", "macos", "mps"}


def disabled_test_scope(test: DisabledTest) -> tuple[bool, str]:
    if not MPS.search(f"{test.name} {test.suite} {test.file or ''}") and "Metal" not in test.suite:
        return False, "The disabled test is not about MPS."
    if test.platforms and not _MAC_PLATFORMS.intersection(test.platforms):
        return False, "The test is not disabled on macOS."
    return True, "An MPS test is disabled on macOS."


def is_about_mps(title: str, labels: list[str], documents: list[Document]) -> bool:
    """Whether the code should run on MPS, whatever kind of issue it comes in."""
    return _about_something_else(title, labels, documents) is None


def report_scope(
    title: str, labels: list[str], documents: list[Document], shows_a_bug: bool, has_symptom: bool
) -> tuple[bool, str]:
    """`shows_a_bug`: it has a pasted failure, or code that runs and a symptom."""
    reason = _about_something_else(title, labels, documents) or _not_a_bug(
        title, labels, documents[0], shows_a_bug, has_symptom
    )
    return (False, reason) if reason else (True, "It reports a bug on MPS.")


def _about_something_else(title: str, labels: list[str], documents: list[Document]) -> str | None:
    body = documents[0]
    texts = [
        text for each in documents for text in (each.prose, *(b.text for b in each.blocks if not b.is_environment))
    ]
    text = "\n".join([title, *texts])
    names_device = re.search(r"""['"]mps(?::\d)?['"]|torch\.mps|MPS (?:backend|device)""", text)
    if _NVIDIA.search(text) and not names_device:
        return "Its MPS is not Apple's Metal Performance Shaders."
    if "module: mps" in labels:
        return None
    if not MPS.search(text):
        return "It does not mention MPS."
    if MPS.search(title) and not _blames_another_device(title):
        return None
    if any(_EVERY_DEVICE.search(sentence) and tone(sentence) != "works" for sentence in body.sentences):
        return "The reporter sees the same without MPS."
    if (
        _blames_another_device(title)
        or _mps_is_the_control(body)
        or (runs_elsewhere(body) and not _mps_is_blamed(body))
    ):
        return "The bug is on another device."
    return None


def _blames_another_device(title: str) -> bool:
    """ "Wrong on CUDA, fine on MPS" does; "differs from the CPU" does not."""
    clauses = re.split(r"[,;(]|\b(?:but|while|whereas|unlike)\b", title)
    if any(MPS.search(clause) and tone(clause) != "works" for clause in clauses):
        return False
    blamed = re.compile(r"(?i)(?:\b(?:on|with|in|for) (?:the )?|^\W?)(?:cpu|cuda|rocm|xpu)\b(?!\()")
    compared = re.search(r"(?i)\b(?:than|vs|versus|compared|differ\w*|match\w*|only|gpu|fall\w*|device)\b", title)
    return not compared and any(blamed.search(clause) and tone(clause) != "works" for clause in clauses)


def _clauses(body: Document) -> list[str]:
    return [clause for sentence in body.sentences for clause in re.split(r"[,;]|\b(?:but|while|whereas)\b", sentence)]


def _mps_is_blamed(body: Document) -> bool:
    in_prose = any(MPS.search(clause) and tone(clause) != "works" for clause in _clauses(body))
    return in_prose or any(re.search(r"Error.{0,200}MPS|MetalPerformance|mps:0", block.text) for block in body.blocks)


def _mps_is_the_control(body: Document) -> bool:
    if _mps_is_blamed(body) or not any(MPS.search(clause) for clause in _clauses(body)):
        return False
    in_code = any(re.search(r"""['"]mps['"]""", block.text) for block in body.blocks)
    return not in_code or any(names_another_device(clause) and tone(clause) == "fails" for clause in _clauses(body))


def _not_a_bug(title: str, labels: list[str], body: Document, shows_a_bug: bool, has_symptom: bool) -> str | None:
    is_bug_form = "Describe the bug" in body.text
    if _TRACKER.search(title) or (
        len(re.findall(r"^ *[-*] \[[ x]\] ", body.text, re.M)) >= 5 and not is_bug_form and not shows_a_bug
    ):
        return "It tracks other issues."
    asks = _WISH.search(title) or {"feature", "enhancement"}.intersection(labels)
    if (_OTHER_FORM.search(body.text) and not is_bug_form) or _REQUEST.search(title) or (asks and not shows_a_bug):
        return "It is a request, not a bug report."
    if _BUILD_TITLE.search(title) and _BUILD_LOG.search(body.text) and "import torch" not in body.text:
        return "It is about building or installing torch."
    if (_QUESTION.search(title) and not shows_a_bug) or (title.endswith("?") and not has_symptom):
        return "It is a question, not a bug report."
    return None
