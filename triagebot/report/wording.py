"""What a piece of prose says about the code or command next to it."""

import re
from typing import Literal

Tone = Literal["fails", "works"]

MPS = re.compile(
    r"(?<![A-Za-z])(?i:mps)(?![a-z])|(?<=[a-z])MPS|\bMetal(?:Performance|\b)|\bmetal\b|"
    r"(?i:\b(?:apple(?: silicon)?|mac(?:book)?|m[1-9](?: pro| max| ultra)?)(?:'s)? gpu)"
)
_NOT = r"(?:not|n['’]t|no longer|never|cannot|doesnt|dont)"
_BAD = (
    r"(?:error|exception|crash|leak|problem|issue|bug|fail|nan\b|grow|hang|segfault|happen|occur|trigger|"
    r"reproduc|rais|throw|increas|climb|abort|affect|appear|slow)"
)
_CUES = re.compile(
    rf"(?P<negated>{_NOT} (?:\w+ )?(?:work|help|match|run|correct|right|fine|ok\b|agree|return|finish|fix|pass)\w*)"
    rf"|(?P<works>(?:\bno|{_NOT}|\bwithout|\bnothing|\bavoids?|\bprevents?|\bstops?) (?:\w+ ){{0,2}}?{_BAD}\w*"
    rf"|\b{_BAD}\w* (?:\w+ )?(?:goes away|go away|disappears?|vanish\w*|is gone|stops)"
    r"|\bwork(?:s|ed|ing)?[ -]?around|\b(?:works|worked|working|fine|ok|okay|correct|correctly|succeeds?|passes)\b"
    r"|\bas expected|\bfix(?:es|ed)?\b|\bcontrol\b|\bfor (?:comparison|reference)|\bbaseline|\bflat\b|\bhealthy"
    r"|\b(?:stays?|remains?|is) (?:level|constant|stable|steady|right|fast)|\bsettles|\bunaffected|\bsolves?\b"
    r"|正常|没有?问题)"
    r"|(?P<fails>\b(?:fail|crash|leak|wrong|incorrect|error|exception|rais|throw|segfault|abort|hangs?\b|freez|"
    r"broken|breaks?\b|bug|repro|grow|climb|increas|slow|nan\b|garbage|dies\b|kill|trigger|mismatch|oom\b)|报错|错误)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n")
_LONGEST_SENTENCE = 1000  # longer ones are pasted logs, and clipping them bounds every pattern's work


def sentences(text: str) -> list[str]:
    return [part.strip()[:_LONGEST_SENTENCE] for part in _SENTENCE_END.split(text) if part.strip()]


def tone(text: str) -> Tone | None:
    """The last cue decides: "fine on the CPU, but this fails:" introduces a failure."""
    cues = list(_CUES.finditer(text[-_LONGEST_SENTENCE:]))
    if not cues:
        return None
    if any(re.search("around|for comparison|for reference", cue[0], re.IGNORECASE) for cue in cues if cue["works"]):
        return "works"  # "a workaround for the crash:"
    return "works" if cues[-1]["works"] else "fails"


def clause_around(sentence: str, fragment: str) -> str:
    """The part of "A is fine, but B fails" that is about the fragment, without the fragment."""
    clauses = re.split(r";|\b(?:but|while|whereas|however)\b", sentence.replace(fragment, "\0"))
    return next((clause for clause in clauses if "\0" in clause), sentence)


def inline_code(text: str) -> list[str]:
    return [span.strip() for span in re.findall(r"`{1,3}([^`\n]{1,1000})`{1,3}", text)]


def names_another_device(text: str) -> bool:
    return bool(re.search(r"\b(?:cpu|cuda|nvidia|rocm|xpu)\b", text, re.IGNORECASE)) and not MPS.search(text)
