"""What a piece of prose says about the code next to it, and which of its functions it names."""

import ast
import itertools
import re
from typing import Literal

from triagebot.report.patterns import pattern, phrase
from triagebot.report.python.source import Source, string

Tone = Literal["fails", "works"]

STRAIGHT_QUOTES = str.maketrans("\u201c\u201d\u2018\u2019", "\"\"''")
_LONGEST_SENTENCE = 1000  # longer ones are pasted logs, and clipping them bounds every pattern's work

MPS = pattern(
    r"(?<![A-Za-z])(?i:mps)(?![a-z])|(?<=[a-z])MPS|\bMetal(?:Performance|\b)|\bmetal\b"
    r"|(?i:\b(?:apple(?: silicon)?|mac(?:book)?|m[1-9](?: pro| max| ultra)?)(?:'s)? gpu|\bgpu (?:of|on) \w+ mac)",
    "on my M2 GPU",
    "the timestamps jump",
)
# Some errors list every device or backend that torch knows, and torch warns about MPS on any Mac.
NOT_ABOUT_MPS = pattern(
    r"\b(?:\w{1,40}+, ){4,200}+\w++|\b\w{0,20}MPS: (?:registered|fallthrough).*|Warning: 'pin_memory'.*"
    r"|(?i:\bmps[ ._](?:is[ _])?(?:available|built)\W{1,5}(?:true|false))|\(mps\), used: False",
    "one of cpu, cuda, ipu, xpu, mps, meta",
    "on cpu, cuda and mps",
)
OTHER_DEVICE = phrase(r"(?<![.a-z])(?:cpu|cuda|nvidia|rocm|xpu)(?![a-z(])", "on the CPU", "after x.cpu()")
OTHER_FRAMEWORK = phrase(r"\b(?:mlx|tensorflow|jax|llama[._]cpp)(?![a-z])", "import mlx.core", "an ajax call")
CONTRAST = phrase(r";|\b(?:but|while|whereas|however|although|yet|unlike)\b", "fine, but slow", "an attribute")

_NOT = r"(?:\bnot|n't|\bno longer|\bnever|\bcannot|\bdoesnt|\bdont)"
_BAD = (
    r"(?:error|exception|crash|leak|problem|issue|bug|fail|nan\b|grow|hang|segfault|happen|occur|trigger"
    r"|trouble|complain|reproduc|rais|throw|increas|abort|affect|appear|slow)\w*"
)
_NOT_WELL = (
    rf"(?:{_NOT}|\bstop(?:s|ped)|\bfails? to) (?:\w+ ){{0,3}}?"
    r"(?:work|help|match|run|correct|right|fine|ok\b|agree|return|finish|fix|pass|as exp|behave|good)\w*"
)
ASIDE = r"\bwork(?:s|ed|ing)?[ -]?around|\bfor (?:comparison|reference)|\bas a control|\bget (?:by|a?round)\b|^for now"
_WORKS = (
    rf"(?:\bno|{_NOT}|\bwithout|\bnothing|\bavoids?|\bprevents?|\bstops?) (?:\w+ ){{0,2}}?{_BAD}"
    rf"|\b{_BAD} (?:\w+ )?(?:goes away|disappears?|is gone|stops)"
    r"|\b(?:works|worked|working(?! (?:with|on a))|fine(?![- ]tun|-)|ok|okay|correct|correctly|succeeds?|behaves)\b"
    r"|\b(?:(?<!ward )passes|unaffected|good|baseline|flat|plateaus|control(?! flow)|solves|resolves)\b"
    r"|\bas (?:expected|it should)|\bright (?:answer|result|value)|\b(?:hides|avoids) (?:it|th)|\blevels off"
    r"|(?<!to )\bfix(?:es|ed)?\b(?! (?:seed|size|shape|length|input|batch|number))"
    r"|\b(?:stays?|remains?|is) (?:level|constant|stable|steady|right|fast)\b|正常"
)
_FAILS = (
    r"\b(?:fail|crash|leak|wrong|incorrect|error|exception|rais|throw|segfault|abort|hangs?\b|freez|broken|breaks?\b"
    r"|bug|bad\b|repro|grow|climb|increas|slow|nan\b|garbage|dies\b|kill|trigger|mismatch|oom\b|minimal)"
    r"|报错|错误|不正常"
)
_TONE = phrase(f"{_NOT_WELL}|(?P<aside>{ASIDE})|(?P<works>{_WORKS})|{_FAILS}", "this is fine", "this is fine-tuning")
_ONE_MORE = phrase(
    r"\b(?:still|also|as well|likewise|similarly|another|persists?)\b|(?:\bnot|n't) (?:\w+ )?fixed"
    r"|\bsame (?:here|for|with|happens|goes|occurs|thing|problem|issue|bug|error)\b"
    r"|\b(?:too|either)\b(?! \w)|\b(?:bug|case|problem|issue) #?[2-9]\b|\bsecond (?:bug|case|problem|issue)"
    r"|\bthe (?:fix|workaround) (?:\w+ )?(?:not|\w+n't|only|miss|fails|is incomplete)",
    "cumprod is wrong too",
    "it is too large",
)
_A_PASS = phrase(
    r"\b(?:works|passes|succeeds|fine|ok|okay|correct(?:ly)?|fixed|fixes|solves|as expected)\b",
    "this works",
    "a workaround",
)
_A_RESERVATION = phrase(
    rf"{_NOT}|\?|\b(?:should|would|if|whether|only|until|unless|except|before|used to|original|above|yours?)\b"
    r"|\b(?:sometimes|mostly|partly|partially|almost|supposed\w*|thought)\b|\d\.\d",
    "this works on 2.7",
    "this works",
)
_EXPECTED_HEADING = phrase(
    r"^\W{0,6}expected(?: (?:behaviou?r|results?|output))?\W{0,4}$", "### Expected behavior", "Expected 3, got 4"
)
_SENTENCE_END = pattern(r"(?<=[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n", "It fails. Why?", "torch.sum fails")
INLINE_CODE = pattern(r"`{1,3}([^`\n]{1,1000})`{1,3}", "call `f()`", "failed assertion `x'")

_QUALIFIED = pattern(
    r"\b(?:torch|nn|F|Tensor)(?:\.[A-Za-z_]\w{0,60}){1,4}|\baten::\w{1,60}", "torch.linalg.qr", "pytorch.org"
)
_NOT_OPERATIONS = pattern(
    r"^(?:torch|nn|f|functional|mps|cpu|cuda|device|dtype|tensor|print|range|len|to|backends|time|item|format|main"
    r"|process|collect|append|module|autograd|utils|no_grad|shape|size|grad|bool|long|half|out|org|py|contiguous"
    r"|is_available|is_built|manual_seed|empty_cache|synchronize|__version__|\w*memory\w*"
    r"|(?:b?float|u?int|complex)\d*)$",
    "float16",
    "float_power",
)
_EVERYDAY = {"all", "any", "where", "full", "empty", "ones", "zeros", "equal", "step", "eval", "train", "apply"}
_EVERYDAY |= {"data", "mean", "values", "list", "view"}
_MOST = 20


def sentences(text: str) -> list[str]:
    parts = map(str.strip, _SENTENCE_END.split(text.translate(STRAIGHT_QUOTES)))
    return [part[:_LONGEST_SENTENCE] for part in parts if part]


def with_headings(sentences: list[str]) -> list[str]:
    """Put "expected" before the sentence under the heading "Expected behavior"."""
    pairs = itertools.pairwise(["", *sentences])
    return [f"expected {sentence}" if _EXPECTED_HEADING.match(before) else sentence for before, sentence in pairs]


def tone(text: str) -> Tone | None:
    """Say whether the text is of failing or of working.

    Its last cue decides, as in "fine on the CPU, but this fails:".
    """
    text = text[-_LONGEST_SENTENCE:]
    cues = list(_TONE.finditer(text))
    if not cues:
        return None
    if any(cue["aside"] for cue in cues):  # "a workaround for the crash:"
        return "works"
    if cues[-1]["works"] and not CONTRAST.search(text, cues[-1].end()):  # not "that is fine, but with a view:"
        return "works"
    return "fails"


def says_it_fails_too(text: str) -> bool:
    """Say whether the text adds a failure, as "still there after the fix" does. "This also works" does not."""
    cues = list(_ONE_MORE.finditer(text[:_LONGEST_SENTENCE]))
    if not cues:
        return False
    clause = clause_around(text, cues[-1][0]).replace("\0", cues[-1][0]).lower()
    return tone(clause.replace("the fix", "it").replace("the workaround", "it")) != "works"


def states_a_pass(sentence: str) -> bool:
    """Say whether the sentence plainly says that code passes. "It works on the CPU" and "it should work" do not."""
    ending = clauses(sentence)[-1]
    is_qualified = _A_RESERVATION.search(sentence) or names_another_device(ending)
    return bool(_A_PASS.search(ending)) and tone(ending) == "works" and not is_qualified


def clauses(sentence: str) -> list[str]:
    return [clause for part in CONTRAST.split(sentence) for clause in re.split(r", | \(| where ", part)]


def clause_around(sentence: str, fragment: str) -> str:
    """Return the part of "A is fine, but B fails" that holds the fragment, with a null character in its place."""
    for part in CONTRAST.split(sentence.replace(fragment, "\0")):
        if "\0" in part:
            return part
    return sentence


def inline_code(text: str) -> list[str]:
    return [span.strip() for span in INLINE_CODE.findall(text)]


def names_mps(output: str) -> bool:
    return bool(MPS.search(NOT_ABOUT_MPS.sub("", output)))


def names_another_device(text: str) -> bool:
    return bool(OTHER_DEVICE.search(text)) and not MPS.search(text)


def words(text: str) -> frozenset[str]:
    """Return the words that could name an op, in the form of `Source.identifiers`."""
    found = {word.lower() for word in re.findall(r"[A-Za-z_]\w{2,60}", text)}
    kept = (word for word in found if not _NOT_OPERATIONS.fullmatch(word) and word not in _EVERYDAY)
    return frozenset(word.replace("_", "") for word in kept)


def read_subjects(said: list[str], source: Source) -> list[str]:
    """List the torch functions that the words name.

    A plain word counts only if the code calls it and does not define it.
    """
    called = _called(source)
    subjects = []
    for text in said:
        marked = " ".join(re.findall(r"`[^`]*+`|\w{1,60}\(", text))
        subjects += [re.split(r"[.:]", found[0])[-1].lower() for found in _QUALIFIED.finditer(text)]
        for word in re.findall(r"[A-Za-z_]\w{1,60}", text):
            name = called.get(word.lower().replace("_", ""))
            if name and (name not in _EVERYDAY or word in marked or text is said[0]):
                subjects.append(name)
    return [name for name in dict.fromkeys(subjects) if not _NOT_OPERATIONS.fullmatch(name)][:_MOST]


def is_called(subject: str, source: Source) -> bool:
    return subject.replace("_", "") in _called(source)


def _called(source: Source) -> dict[str, str]:
    own = {node.name for node in source.nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    names = [name.rpartition(".")[2] for name, _ in source.calls if "." in name or name in source.imports]
    names += [name for node in source.all(ast.Constant) for name in re.findall(r"\.(\w++)\(", string(node) or "")]
    called = {name.lower().replace("_", ""): name.lower() for name in names if name not in own}
    if any(isinstance(node, ast.MatMult) for node in source.nodes):
        called["matmul"] = "matmul"
    if "scaleddotproductattention" in called:
        called["sdpa"] = called["scaleddotproductattention"]
    return called
