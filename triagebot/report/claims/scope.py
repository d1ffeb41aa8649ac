"""Whether an issue is a report of a bug in the MPS backend. Each answer is the reason why not, or None."""

import re

from triagebot.report.blocks.document import Document
from triagebot.report.claims.symptom import pasted_failure
from triagebot.report.claims.versions import runs_elsewhere
from triagebot.report.patterns import phrase
from triagebot.report.prose.cues import named_in
from triagebot.report.prose.wording import (
    MPS,
    NOT_ABOUT_MPS,
    OTHER_DEVICE,
    OTHER_FRAMEWORK,
    clauses,
    names_another_device,
    names_mps,
    tone,
)
from triagebot.report.repairs.device import only_offers_mps, takes_a_device
from triagebot.report.repro.page import Page

_ELSEWHERE = "It mentions MPS, but the bug is elsewhere."
_ANOTHER_MPS = phrase(
    r"multi[- ]?process service|nvidia-cuda-mps|CUDA_MPS_|(?:nvidia|cuda)(?:'s)? mps\b|mps (?:daemon|server|client)"
    r"|mps\b.{0,40}\b[AHV]100\b|matrix.product.state|optimize_for_mobile|libtorch-lite|\biphone\b",
    "under NVIDIA's MPS",
    "on CUDA and MPS",
)
_A_MAC = phrase(
    r"\bi?mac(?!h|ro)|apple|metal|darwin|\bM[1-9]\b|mps (?:device|backend)|device\W{1,3}mps|/mps/",
    "my iMac",
    "my machine",
)
_EVERY_DEVICE = phrase(
    r"(?:no difference|regardless|n't matter|not matter|independent of).{0,60}(?:device|cpu|backend)"
    r"|(?:happen|occur|reproduc|affect|fail|crash|wrong|same).{0,40}(?:(?:any|every|all) (?:device|backend)s?\b"
    r"(?! (?:but|except|other))|(?:on|with|for|both|affects) (?:the )?\W?(?:cpu\W{1,4})?"
    r"(?:(?:cpu|cuda)\W{1,3}(?:and|as well as) (?:on )?\W?mps|mps\W{1,3}(?:and|as well as) (?:on )?\W?(?:cpu|cuda)))"
    r"|(?:not|n't) (?:(?:device|backend|mps)[- ](?:specific|dependent)|(?:specific|related|limited) to \W?mps)"
    r"|nothing to do with \W?mps|mps is not (?:involved|used)"
    r"|(?:not|n't|never) (?:use|using|tried|tested) \W?mps|\bno mps\b"
    r"|(?:also|same \w+) (?:happens |occurs |fails |reproduces )?on (?:the )?\W?cpu"
    r"|(?:happens|occurs|fails|reproduces) on (?:the )?cpu (?:too|as well)",
    "it happens on both cpu and mps",
    "it happens on every device but the CPU",
)
_COMPARES = phrase(
    r"\b(?:expect\w*|should|supposed|not the same|(?:ran|run|tested|tried) the same|differ(?:s|ent\w*)?|disagree\w*"
    r"|only|compar\w+|than|vs|versus|match\w*|inconsisten\w*|between)\b",
    "differs from the CPU",
    "wrong on the CPU",
)
_REQUEST_FORM = phrase(
    r"^#{1,4} (?:🚀|📚|The feature, motivation|The doc issue|(?:Feature(?: request)?|Pitch|Proposal)$"
    r"|User impact$|Current Status$)",
    "### 🚀 The feature, motivation and pitch",
    "### Feature maps are wrong",
)
_REQUEST_TAG = phrase(
    r"\bfeature(?: request|\]|:)|\brfc\b|\b(?:tracking|umbrella) issue|\btracker$"
    r"|(?:^|\[)(?:fr|docs?|proposal|question|discussion|request|track(?:er|ing))[\]:]",
    "[RFC] float64 on MPS",
    "wrong feature maps",
)
_WISH_TITLE = phrase(
    r"^(?:\[\w+\] ?|mps: )*(?:please |request(?:ing)? (?:to |for )?|can (?:we|you) )?"
    r"(?:add|implement|support|enable|expose|allow|provide|port|migrate|refactor|document|remove|rename|move|unify"
    r"|deprecate|clean ?up|extend|introduce|how (?:to|do|can)|is there|is it possible|when will|what is)\b"
    r"|\bsupport for\b|\bplans? (?:to|for)\b|\btypo\b|\bdocumentation\b|\bdocs\b|\btype (?:hint|stub)",
    "[MPS] Please add eigh",
    "addmm is wrong",
)
_WISH = phrase(
    r"would be (?:\w+ )?(?:great|nice|useful|helpful)|feature request|please (?:add|implement)|any plans"
    r"|\bwe (?:should|could|need to)\b|\bI propose|\btrack(?:er|ing issue)|^ {0,8}[-*] \[[ x]\] ",
    "it would be nice to have",
    "it would be 3",
)
_BUILD_LOG = phrase(
    r"ninja: build stopped|CMake Error|^FAILED: |make(?:\[\d\])?: \*\*\*|setup\.py (?:develop|install|build)"
    r"|Undefined symbols for|No matching distribution|\.(?:mm|h|cpp|metal):\d+:\d+: (?:fatal error|error|warning)",
    "Copy.mm:12:3: error: no member",
    "MPSNDArray.mm:88: failed assertion",
)
_NO_DEVICE = phrase(
    r"\bis_(?:available|built)\W{1,4}(?:\w+ ){0,2}\W?false|^The MPS backend is supported on|not linked with support for"
    r"|\bmps(?: device| backend)?(?: is)?(?: built,? but)? (?:not |un)(?:available|detected|found)\b(?! for)",
    "MPS built but not available after the upgrade",
    "MPS is not available for cummax",
)


def why_not_mps(title: str, labels: list[str], pages: list[Page]) -> str | None:
    """Say why the issue is not about MPS, or return None if it is. `pages` are the reporter's, the body first."""
    body = pages[0].document
    texts = [title]
    for page in pages:
        texts += [page.document.prose, *(snippet.block.text for snippet in page.snippets)]
    text = NOT_ABOUT_MPS.sub("", "\n".join(texts))
    if _ANOTHER_MPS.search(text) and not _runs_on_mps(pages):
        return "Its MPS is not Apple's Metal Performance Shaders."
    if _finds_no_device(title, pages[0]):
        return "It is about a machine on which torch does not find the GPU."
    if "module: mps" in labels:
        return None
    if _is_about_another_framework(title, pages):
        return "It is about another framework than PyTorch."
    if not MPS.search(text):
        return "It does not mention MPS."
    if runs_elsewhere(body) and not (_A_MAC.search(text) or _runs_on_mps(pages)):
        return "It was not seen on a Mac."
    if _is_the_side_that_works(title, body.sentences):
        return _ELSEWHERE
    if MPS.search(title):
        return None
    if any(map(_is_on_every_device, body.sentences)):
        return "The reporter sees the same without MPS."
    return None if _body_blames_mps(title, pages) else _ELSEWHERE


def _finds_no_device(title: str, body: Page) -> bool:
    """Say whether the pasted error says that MPS is absent, or the title does and no code gets as far as using it."""
    shown = pasted_failure(body)
    if shown and _NO_DEVICE.search(shown.failure.message or ""):
        return True
    return bool(_NO_DEVICE.search(title)) and not _runs_on_mps([body])


def _is_about_another_framework(title: str, pages: list[Page]) -> bool:
    """Say whether the code, or the words where there is no code, have another framework in them and no torch."""
    code = "\n".join(step.source.text for page in pages for step in page.steps)
    text = code or f"{title}\n{pages[0].document.text}"
    return bool(OTHER_FRAMEWORK.search(text)) and "torch" not in f"{title}\n{text}".lower()


def _is_the_side_that_works(title: str, sentences: list[str]) -> bool:
    """Say whether the report clears MPS and blames another device.

    The title decides. One that only compares the two devices leaves it to the sentences.
    """
    if not OTHER_DEVICE.search(title):
        return False
    said = clauses(title)
    if _COMPARES.search(title) or not MPS.search(title):
        said = [clause for sentence in sentences for clause in clauses(sentence)]
    sides = [clause for clause in said if not (MPS.search(clause) and OTHER_DEVICE.search(clause))]
    of_mps = {tone(clause) for clause in sides if MPS.search(clause)} - {None}
    of_others = {tone(clause) for clause in sides if names_another_device(clause)}
    return of_mps == {"works"} and bool(of_others) and "works" not in of_others


def _is_on_every_device(sentence: str) -> bool:
    """Say whether the sentence puts the bug on other devices too. "It should be the same everywhere" does not."""
    return bool(_EVERY_DEVICE.search(sentence)) and tone(sentence) != "works" and not _COMPARES.search(sentence)


def _titles_another_device(title: str) -> bool:
    names_one = any(names_another_device(clause) and tone(clause) != "works" for clause in clauses(title))
    return names_one and not _COMPARES.search(title)


def _body_blames_mps(title: str, pages: list[Page]) -> bool:
    """Say whether the body blames MPS. What was pasted decides first, then the code, then the words."""
    said = [clause for page in pages for sentence in page.document.sentences for clause in clauses(sentence)]
    tones_of_mps = {tone(clause) for clause in said if MPS.search(clause)}
    shown = pasted_failure(pages[0])
    if (shown and names_mps(shown.failure.message or "")) or "fails" in tones_of_mps:
        return True
    if runs_elsewhere(pages[0].document):
        return False
    titles_another = _titles_another_device(title)
    blames_another = titles_another or any(names_another_device(each) and tone(each) == "fails" for each in said)
    steps = [step for page in pages for step in page.steps]
    is_a_bare_file = not pages[0].steps and any(page.document.is_file for page in pages)
    if is_a_bare_file and any(step.uses_mps for step in steps) and not titles_another:
        return True
    if "works" in tones_of_mps:
        return _runs_on_mps(pages) and not blames_another
    if _runs_on_mps(pages):
        return True
    if titles_another:
        return False
    if any(names_mps(snippet.printed) for page in pages for snippet in page.snippets):
        return True

    if any(step.uses_mps for step in steps):  # as one choice among several, so the words have to place it on a Mac
        is_on_a_mac = _A_MAC.search(" ".join([title, *said])) and any(takes_a_device(step.source) for step in steps)
        return bool(tones_of_mps or is_on_a_mac) and not blames_another
    # Words do not outweigh a whole program that has no device in it.
    programs = [step.snippet.block.text for step in steps if "torch" in step.modules]
    has_a_device = not programs or re.search(r"(?i)device|cpu|cuda|mps|accelerator", "\n".join(programs))
    return bool(tones_of_mps and has_a_device)


def _runs_on_mps(pages: list[Page]) -> bool:
    for step in (step for page in pages for step in page.steps):
        if step.uses_mps and not only_offers_mps(step.source):
            return True
        if "mps_device" in step.needs:  # its name in PyTorch's own example
            return True
        if step.uses_mps and not step.source.identifiers.isdisjoint(
            {"driverallocatedmemory", "currentallocatedmemory"}
        ):
            return True
    return False


def why_not_a_bug(
    title: str, labels: list[str], body: Document, *, shows_a_bug: bool, has_code: bool, complains: bool
) -> str | None:
    """Say why the issue is no bug report, or return None. It `shows_a_bug` by a failure, or by code and a complaint."""
    if title.startswith(("DISABLED ", "UNSTABLE ")):
        return "It is about a CI job."
    if _BUILD_LOG.search(body.text) and not has_code and "Traceback (most" not in body.text:
        return "It is about building or installing torch."
    is_bug_form = "Describe the bug" in body.text
    is_request = bool(_REQUEST_TAG.search(title) or (_REQUEST_FORM.search(body.text) and not is_bug_form))
    if not shows_a_bug:
        is_request |= bool(_WISH_TITLE.search(title)) or "feature" in labels or "enhancement" in labels
    if not shows_a_bug and not has_code:
        is_a_complaint = complains and (is_bug_form or bool(named_in(title[:1000])))
        is_request |= not is_a_complaint and bool(_WISH.search(f"{title}\n{body.prose}"))
        is_request |= not complains and (title.endswith("?") or not is_bug_form)
    return "It is a request, a question or a tracker, not a bug report." if is_request else None
