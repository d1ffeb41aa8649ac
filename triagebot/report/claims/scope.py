"""Whether an issue is a report of a bug in the MPS backend. Each answer is the reason why not, or None."""

import re
from dataclasses import dataclass

from triagebot.report.blocks.document import Document
from triagebot.report.claims.shown import pasted_failure
from triagebot.report.claims.versions import runs_elsewhere
from triagebot.report.prose.wording import MPS, any_of, clauses, names_another_device, tone
from triagebot.report.repro.page import Page

_ANOTHER_MPS = any_of(
    r"multi[- ]?process service|nvidia-cuda-mps|CUDA_MPS_|(?:nvidia|cuda)(?:'s)? mps\b",
    r"matrix.product.state|optimize_for_mobile|libtorch-lite|\biphone\b",
)
_NVIDIA = any_of(r"nvidia|\b[AHV]100\b|\bRTX|mps (?:daemon|server|client)|\.cuda\(\)")
_A_MAC = any_of(r"\bi?mac(?!h|ro)|apple|metal|darwin|\bM[1-9]\b|mps device|device\W{1,3}mps")
# Some errors list every device or backend that torch knows.
_DEVICE_LISTING = re.compile(r"\b(?:\w{1,40}+, ){5,200}+\w++|\b\w{0,20}MPS: (?:registered|fallthrough).*")
_ELSEWHERE = "It mentions MPS, but the bug is elsewhere."
_APPLES_MPS = re.compile(r"""['"]mps(?::\d)?['"]|torch\.(?:backends\.)?mps|MPS backend""")
_MPS_OUTPUT = re.compile(r"mps:0|MetalPerformance|MPS[A-Z ]|\bmps[_ .]|[a-z]MPS|'MPS'")
_WARNING = re.compile("Warning: .*")  # torch warns about MPS on any Mac, as it does for pin_memory
_IN_USE = any_of(r"\b(?:on|with|us(?:e|es|ing)|to|in|under|via|=|for) (?:\S+ ){0,2}?\W?(?:mps|metal|apple|mac|m\d)")
_COMPARES = any_of(r"\b(?:than|vs|versus|compared|differ\w*|match\w*|inconsisten\w*|gpu|fall\w*|from|to|between)\b")
_MPS_AND_ANOTHER = (
    r"(?:on|with|for|both|affects) (?:the )?\W?(?:cpu\W{1,4})?"
    r"(?:(?:cpu|cuda)\W{1,3}(?:and|as well as) (?:on )?\W?mps|mps\W{1,3}(?:and|as well as) (?:on )?\W?(?:cpu|cuda))"
)
_ANY_DEVICE = r"(?:any|every|all) (?:devices?|backends?)\b(?! (?:but|except|other))"
_TELLS_APART = any_of(
    r"\b(?:expect\w*|should|supposed|not the same|(?:ran|run|tested|tried) the same|differ(?:s|ent\w*)?|"
    r"disagree\w*|only|compar\w+)\b"
)
_EVERY_DEVICE = any_of(
    r"(?:no difference|regardless|n't matter|not matter|independent of).{0,60}(?:device|cpu|backend)",
    rf"(?:happen|occur|reproduc|affect|fail|crash|wrong|same).{{0,40}}(?:{_MPS_AND_ANOTHER}|{_ANY_DEVICE})",
    r"(?:not|n't) (?:device|backend)[- ](?:specific|dependent)",
    r"(?:not|n't) (?:specific|related|limited|unique) to \W?mps|not mps[- ]specific|nothing to do with \W?mps",
    r"(?:mps|gpu) is not (?:involved|used)|(?:not|n't|never) (?:use|using|touch\w*) \W?mps|\bno mps\b",
    r"(?:also|same (?:error|problem|issue|thing|crash)) (?:happens |occurs |fails |reproduces )?on (?:the )?\W?cpu",
    r"(?:happens|occurs|fails|reproduces) on (?:the )?cpu (?:too|as well)",
)
_OTHER_FORM = any_of(
    r"^#{1,4} (?:🚀|📚|The feature, motivation|The doc issue|(?:Feature(?: request)?|Pitch|Proposal|User impact)$)"
)
_TAGGED = any_of(r"\bfeature(?: request|\]|:)|\brfc\b|(?:^|\[)(?:fr|docs?|proposal|question|discussion|request)[\]:]")
_WISH_TITLE = any_of(
    r"^(?:\[\w+\] ?|mps: )*(?:please |request(?:ing)? (?:to |for )?|can (?:we|you) )?"
    r"(?:add|implement|support|enable|expose|allow|provide|port|migrate|refactor|document|remove|rename|"
    r"move|unify|deprecate|clean ?up|extend|introduce)\b",
    r"\bsupport for\b|\bplans? (?:to|for)\b|\btypo\b|\bdocumentation\b|\bdocs\b|\btype (?:hint|stub)",
    r"^(?:\[\w+\] ?)*(?:how (?:to|do|can)|is there|is it possible|when will|what is|does \w+ support)\b",
)
_WISH = any_of(
    r"would be (?:\w+ )?(?:great|nice|useful|helpful)|feature request|please (?:add|implement)|any plans",
    r"\bwe (?:should|could|need to)\b|\bI propose|good first issue",
)
_TRACKER = any_of(
    r"\btrack(?:er|ing)(?: issue|\]|:|$)|\bumbrella\b|\broadmap\b|\bmeta[ -]?issue|\[meta\]|\bop\w* coverage"
)
_BUILD_TITLE = any_of(r"\b(?:build(?:s|ing)?|(?<!torch\.)compil\w+|install\w*|link(?:er|ing)?|cmake|wheels?)\b")
_BUILD_LOG = any_of(
    r"ninja: build stopped|CMake Error|^FAILED: |make(?:\[\d\])?: \*\*\*|setup\.py (?:develop|install|build)",
    r"Undefined symbols for|No matching distribution|\d errors? generated",
    r"\.(?:mm|h|cpp|metal):\d+:\d+: (?:fatal error|error|warning)",
)


@dataclass(frozen=True)
class Grounds:
    """What there is to take an issue for a bug report."""

    shows_a_bug: bool
    """It has a pasted failure, or code that runs and a complaint."""
    has_code: bool
    complains: bool


def why_not_mps(title: str, labels: list[str], pages: list[Page]) -> str | None:
    """`pages` are the reporter's, the body first."""
    texts = [text for page in pages for text in (page.document.prose, *(each.block.text for each in page.snippets))]
    text = _DEVICE_LISTING.sub("", "\n".join([title, *texts]))
    is_nvidias = MPS.search(text) and _NVIDIA.search(text) and not _A_MAC.search(f"{text} {pages[0].document.text}")
    if (_ANOTHER_MPS.search(text) or is_nvidias) and not _APPLES_MPS.search(text):
        return "Its MPS is not Apple's Metal Performance Shaders."
    if "module: mps" in labels:
        return None
    if not MPS.search(text):
        return "It does not mention MPS."
    if runs_elsewhere(pages[0].document) and not _A_MAC.search(text) and not _shows_mps(pages):
        return "It was not seen on a Mac."
    if MPS.search(title):
        is_cleared = all(tone(clause) == "works" for clause in clauses(title) if MPS.search(clause))
        return _ELSEWHERE if is_cleared and _titles_another_device(title) else None
    if any(map(_is_on_every_device, pages[0].document.sentences)):
        return "The reporter sees the same without MPS."
    return None if _body_blames_mps(title, pages) else _ELSEWHERE


def _is_on_every_device(sentence: str) -> bool:
    """Not "it should be the same on all devices"."""
    return bool(_EVERY_DEVICE.search(sentence)) and tone(sentence) != "works" and not _TELLS_APART.search(sentence)


def _body_blames_mps(title: str, pages: list[Page]) -> bool:
    """For a report whose title does not."""
    said = [clause for page in pages for sentence in page.document.sentences for clause in clauses(sentence)]
    on_mps = [clause for clause in said if MPS.search(clause)]
    shown = pasted_failure(pages[0])
    error = _DEVICE_LISTING.sub("", shown.failure.message or "") if shown else ""
    if any(tone(clause) == "fails" for clause in on_mps) or _MPS_OUTPUT.search(error):
        return True
    if runs_elsewhere(pages[0].document) or re.match(r"CUDA (?:out of|error)|cuDNN|NCCL|HIP ", error):
        return False
    titles_other = _titles_another_device(title)
    if any(tone(clause) == "works" for clause in on_mps):
        blames_other = titles_other or any(names_another_device(each) and tone(each) == "fails" for each in said)
        return not blames_other and _runs_on_mps(pages)
    return _runs_on_mps(pages) or (not titles_other and _says_it_runs_on_mps(on_mps, pages))


def _titles_another_device(title: str) -> bool:
    """As "Wrong on CUDA" does, and "Differs from the CPU" does not."""
    names_one = any(names_another_device(clause) and tone(clause) != "works" for clause in clauses(title))
    return names_one and not _COMPARES.search(title)


def _shows_mps(pages: list[Page]) -> bool:
    """People also paste the versions of another machine than the one with the bug."""
    shown = pasted_failure(pages[0])
    return _runs_on_mps(pages) or bool(shown and _MPS_OUTPUT.search(shown.failure.message or ""))


def _runs_on_mps(pages: list[Page]) -> bool:
    return any(step.uses_mps for page in pages for step in page.steps)


def _says_it_runs_on_mps(on_mps: list[str], pages: list[Page]) -> bool:
    """Words do not outweigh a whole program that has no device in it."""
    snippets = [each for page in pages for each in page.snippets]
    programs = [step.snippet.block.text for page in pages for step in page.steps if "torch" in step.modules]
    has_a_device = not programs or any(re.search(r"(?i)device|cpu|cuda|mps|accelerator", each) for each in programs)
    printed = [each.printed if has_a_device else _WARNING.sub("", each.printed) for each in snippets]
    if any(map(_MPS_OUTPUT.search, printed)) or any(_APPLES_MPS.search(each.block.text) for each in snippets):
        return True
    return has_a_device and any(_IN_USE.search(each) and not re.search(r"\b(?:want|hop|plan)", each) for each in on_mps)


def why_not_a_bug(title: str, labels: list[str], body: Document, grounds: Grounds) -> str | None:
    text, shows_a_bug, complains = body.text, grounds.shows_a_bug, grounds.complains
    is_bug_form, is_bare = "Describe the bug" in text, not shows_a_bug and not grounds.has_code
    is_checklist = len(re.findall(r"^ {0,8}[-*] \[[ x]\] ", text, re.MULTILINE)) >= 3
    if (_TRACKER.search(title) and not (shows_a_bug and is_bug_form)) or (is_checklist and is_bare and not is_bug_form):
        return "It tracks other issues."
    if re.match(r"DISABLED |UNSTABLE ", title):
        return "It is about a CI job."
    if _BUILD_TITLE.search(title) and _BUILD_LOG.search(text) and "import torch" not in text:
        return "It is about building or installing torch."
    asks = _WISH_TITLE.search(title) or {"feature", "enhancement"}.intersection(labels)
    only_asks = is_bare and (not complains or not is_bug_form) and _WISH.search(body.prose)
    only_talks = is_bare and not complains and (title.endswith("?") or not is_bug_form)
    is_request = (_OTHER_FORM.search(text) and not is_bug_form) or _TAGGED.search(title)
    if is_request or (asks and not shows_a_bug) or only_asks or only_talks:
        return "It is a request or a question, not a bug report."
    return None
