"""What a piece of prose says about the code or command next to it."""

import itertools
import re
from typing import Literal

Tone = Literal["fails", "works"]


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE | re.MULTILINE)


MPS = re.compile(
    r"(?<![A-Za-z])(?i:mps)(?![a-z])|(?<=[a-z])MPS|\bMetal(?:Performance|\b)|\bmetal\b|"
    r"(?i:\b(?:apple(?: silicon)?|mac(?:book)?|m[1-9](?: pro| max| ultra)?)(?:'s)? gpu)"
)
OTHER_DEVICE = any_of(r"(?<![.a-z])(?:cpu|cuda|nvidia|rocm|xpu)(?![a-z(])")
_NOT = r"(?:\bnot|n't|\bno longer|\bnever|\bcannot|\bdoesnt|\bdont)"
_BAD = (
    r"(?:error|exception|crash|leak|problem|issue|bug|fail|nan\b|grow|hang|segfault|happen|occur|trigger|"
    r"trouble|complain|reproduc|rais|throw|increas|climb|abort|affect|appear|slow)\w*"
)
_NEGATED = (
    rf"(?:{_NOT}|\bstop(?:s|ped)|\bfails? to) (?:\w+ ){{0,3}}?"
    r"(?:work|help|match|run|correct|right|fine|ok\b|agree|return|finish|fix|pass|as exp|behave|good)\w*"
)
ASIDE = (
    r"\bwork(?:s|ed|ing)?[ -]?around|\bfor (?:comparison|reference)|\bas a control|"
    r"\bget (?:by|round|around)\b|^for now\b"
)
_WORKS = any_of(
    rf"(?:\bno|{_NOT}|\bwithout|\bnothing|\bavoids?|\bprevents?|\bstops?) (?:\w+ ){{0,2}}?{_BAD}",
    rf"\b{_BAD} (?:\w+ )?(?:goes away|go away|disappears?|vanish\w*|is gone|stops)",
    r"\b(?:works|worked|working(?! (?:with|on a))|fine(?![- ]tun|-)|ok|okay|correct|correctly|succeeds?|behaves)\b",
    r"\b(?:(?<!ward )passes|healthy|unaffected|good|baseline|flat|settles|plateaus|control(?! flow)|solves|resolves)\b",
    r"\bas (?:expected|it should)|\bright (?:answer|result|value)|\bbehave\W*$",
    r"(?<!to )\bfix(?:es|ed)?\b(?! (?:seed|size|shape|length|input|batch|number))",
    r"\b(?:stays?|remains?|is) (?:level|constant|stable|steady|right|fast)\b|\blevels off|\b(?:hides|avoids) (?:it|th)",
    r"正常|没有?问题|問題な|\bfunciona\b|\bfunktioniert\b(?! nicht)|\bfonctionne\b(?! pas)",
)
_FAILS = any_of(
    r"\b(?:fail|crash|leak|wrong|incorrect|error|exception|rais|throw|segfault|abort|hangs?\b|freez|broken|breaks?\b)",
    r"\b(?:bug|bad\b|repro|grow|climb|increas|slow|nan\b|garbage|dies\b|kill|trigger|mismatch|oom\b|minimal|mre\b)",
    r"报错|错误|不正常|\bno funciona",
)
_CUES = any_of(f"(?P<negated>{_NEGATED})", f"(?P<aside>{ASIDE})", f"(?P<works>{_WORKS.pattern})", _FAILS.pattern)
CONTRAST = any_of(r";|\b(?:but|while|whereas|however|although|yet|unlike)\b")
_ONE_MORE = any_of(
    r"\b(?:still|also|as well|likewise|similarly|another|persists?)\b|(?:\bnot|n't) (?:\w+ )?fixed",
    r"\bsame (?:here|for|with|happens|goes|occurs|thing|problem|issue|bug|error)\b",
    r"\b(?:too|either)\b(?! \w)|\b(?:bug|case|problem|issue) #?[2-9]\b|\bsecond (?:bug|case|problem|issue)",
    r"\bthe (?:fix|workaround) (?:\w+ )?(?:not|\w+n't|only|miss|fails|is incomplete)",
)
_A_REMEDY = any_of(r"\b(?:the|that|this|your) (?:fix|workaround)\b(?=.)(?! (?:is|works)\b(?! not| incomplete))")
_A_PASS = any_of(r"\b(?:works|passes|succeeds|fine|ok|okay|correct(?:ly)?|fixed|fixes|solves|as expected)\b")
_A_RESERVATION = any_of(
    rf"{_NOT}|\?|\b(?:should|would|if|whether|only|until|unless|except|before|used to|original|above|yours?)\b",
    r"\b(?:sometimes|mostly|partly|partially|almost|supposed\w*|thought)\b|\d\.\d",
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n")
_LONGEST_SENTENCE = 1000  # longer ones are pasted logs, and clipping them bounds every pattern's work


def sentences(text: str) -> list[str]:
    parts = (part.strip() for part in _SENTENCE_END.split(text.replace("\u2019", "'")))
    return [part[:_LONGEST_SENTENCE] for part in parts if part]


def with_headings(sentences: list[str]) -> list[str]:
    """The sentence under "Expected behavior" states an expectation without saying so."""
    heading = any_of(r"^\W{0,6}expected(?: (?:behaviou?r|results?|output))?\W{0,4}$")
    pairs = itertools.pairwise(["", *sentences])
    return [f"expected {sentence}" if heading.match(before) else sentence for before, sentence in pairs]


def tone(text: str) -> Tone | None:
    """The last cue decides: "fine on the CPU, but this fails:" introduces a failure."""
    text = text[-_LONGEST_SENTENCE:]
    cues = list(_CUES.finditer(text))
    if not cues:
        return None
    if any(cue["aside"] for cue in cues):  # "a workaround for the crash:"
        return "works"
    if cues[-1]["works"]:
        return "fails" if CONTRAST.search(text, cues[-1].end()) else "works"  # "that is fine, but with a view:"
    return "fails"


def says_it_fails_too(text: str) -> bool:
    """As "still there after the fix" does, whose last cue is a good word. "This also works" does not."""
    cues = list(_ONE_MORE.finditer(text[:_LONGEST_SENTENCE]))
    if not cues:
        return False
    clause = clause_around(text, cues[-1][0]).replace("\0", cues[-1][0])
    return tone(_A_REMEDY.sub("", clause)) != "works"


def states_a_pass(sentence: str) -> bool:
    """Plainly, as "this works" does. "It works on the CPU", "it should work" and "a workaround" state none."""
    ending = clauses(sentence)[-1]
    is_qualified = _A_RESERVATION.search(sentence) or names_another_device(ending)
    return bool(_A_PASS.search(ending)) and tone(ending) == "works" and not is_qualified


def clauses(sentence: str) -> list[str]:
    return [clause for part in CONTRAST.split(sentence) for clause in re.split(r", | \(| where ", part)]


def clause_around(sentence: str, fragment: str) -> str:
    """The part of "A is fine, but B fails" that is about the fragment, without the fragment."""
    parts = CONTRAST.split(sentence.replace(fragment, "\0"))
    return next((part for part in parts if "\0" in part), sentence)


def inline_code(text: str) -> list[str]:
    return [span.strip() for span in re.findall(r"`{1,3}([^`\n]{1,1000})`{1,3}", text)]


def names_another_device(text: str) -> bool:
    return bool(OTHER_DEVICE.search(text)) and not MPS.search(text)
