"""The words in which people describe each symptom."""

import re

from repro_runner.memory_errors import EXHAUSTED
from repro_runner.records.base import Symptom
from triagebot.report.patterns import phrase

_MEMORY = r"\b(?:memory(?! (?:format|layout|corrupt|access|read|write|overlap))|v?ram|rss|footprint|swaps|swapping)\b"
_MORE = (
    r"\b(?:grow|increas|climb|creep|ris(?:e|ing)|accumulat|balloon|explod|spike|go(?:es|ing)? up|unbounded|eats?\b"
    r"|more\b|high|huge|excessive|exhaust|hold|held|retain)"
)
_NOT = r"(?:never|not|n't)"

# The bug is that bad input gets through.
NO_ERROR = phrase(
    r"(?:not|n't|never|fails? to|no longer) (?:raise|throw|error|reject|validate|(?:bounds?[- ])?check)"
    r"|\b(?:no|missing|lacks?|skips?) (?:\w+[ -]){0,2}(?:check|validation)"
    r"|\bno \w{0,40}(?:error|exception) (?:for|on|when)"
    r"|(?<!longer )(?<!only )\baccepts\b|\bsilently \w+s\b|(?:instead of|rather than) (?:raising|throwing)",
    "gather accepts a bad index",
    "pad no longer accepts a tuple",
)

# Words that name one symptom. Where nothing else decides, an earlier symptom comes before a later one.
NAMES: dict[Symptom, re.Pattern[str]] = {
    "unsupported_op": phrase(
        rf"NotImplementedError|{_NOT} (?:current(?:ly)? |yet )?implemented|unimplemented",
        "qr isn't implemented for MPS",
        "I implemented qr",
    ),
    "crash": phrase(
        r"\bcrash|seg(?:mentation )?[ -]?fault|\bSIG(?:SEGV|ABRT|BUS|FPE|ILL|TRAP)|\babort|bus error|core dump"
        r"|(?:kernel|python|process|interpreter) (?:\w+ ){0,3}(?:die[sd]|dying|quits?|exits|down)\b|dead ?kernel"
        r"|failed assertion|EXC_BAD_|kills the|崩溃|クラッシュ",
        "the kernel keeps dying",
        "the process does not exit",
    ),
    "hang": phrase(
        r"\b(?:hang(?:s|ing)?|hung|froze|spins|unresponsive)\b|deadlock|\block(?:s|ed)? up"
        r"|\bfreez(?!\w+ (?:the )?(?:weights|param|layer|running|model))|\bstuck\b(?! (?:at|on) (?:\d|zero|one))"
        r"|(?:infinite|endless) (?:loop|wait)|\b(?:have|had) to kill|(?:no|making) progress\b(?! bar)"
        r"|\b(?:block|wait|run|sit|take)\w* .{0,30}(?:forever|indefinitely)"
        rf"|{_NOT} (?:finish|terminat|complet|exit|respond|gets? past)"
        rf"|{_NOT} returns?\b(?! (?!(?:on|in|for|when|with|if|after|from|and)\b)\S)|卡死|卡住|フリーズ",
        "sample() never returns when p is 0",
        "the pool never returns buffers",
    ),
    "leak": phrase(
        rf"\bleak(?:s|ed|ing|age)?\b(?! (?:semaphore|information|future|values|stale|across|between))"
        rf"|{EXHAUSTED.pattern}|{_MEMORY}.{{0,60}}{_MORE}|{_MORE}.{{0,30}}{_MEMORY}"
        rf"|{_NOT} (?:\w+ ){{0,2}}(?:free[ds]?\b|releas|reclaim|dealloc)|(?:kept|keeps|stays?) (?:\w+ ){{0,3}}alive"
        rf"|{_NOT} (?:return|give)s? (?:\w+ ){{0,2}}(?:memory|buffers)"
        r"|\b(?:reaches |(?:uses|consumes|holds) (?:\w+ ){0,2}\d)[\d.]+ ?Gi?B|内存|显存|メモリ",
        "the pool never returns buffers",
        "leaky_relu ignores the memory format",
    ),
    "slow": phrase(
        r"\bslow(?:er|est|ly|s|ing|ness|downs?)?\b|\bperf(?:ormance)? (?:regression|drop|degrad)|\blatency|throughput"
        r"|(?:takes?|took|taking) .{0,30}(?:longer|as long)|\d ?(?:x|times) longer"
        r"|\btime\b.{0,20}\b(?:doubl|increas)|慢|遅い",
        "mixed precision is 5x slower",
        "slow_conv2d is absent",
    ),
    "wrong_result": phrase(
        r"\bwrong|incorrect|inaccura|mismatch|inconsisten(?!\w* (?:timing|speed|perf))|discrepan|diverg|\bdisagree"
        r"|\bdiffers?\b|different (?:\w+ )?(?:results?|outputs?|values?|gradients?)|garbage(?! coll)|corrupt"
        rf"|\b(?:nans?|infs?|no-op)\b|correctness|non-?determinis|{_NOT} (?:\w+ )?(?:match|agree|equal|correct)"
        rf"|{_NOT} (?:\w+ ){{0,2}}(?:reproducible with|deterministic)|overwrit|uninitiali[sz]ed"
        r"|(?:large|numeric\w*|relative|absolute|rounding|precision|negligible|comput\w+) errors?\b"
        r"|不对|不正确|不一致|間違",
        "softmax gives NaN",
        "nan_to_num in mixed precision",
    ),
    "exception": phrase(
        r"\b\w{1,40}(?<!Implemented)(?<!Memory)Error\b|\bexception|\brais(?:es|ed)\b|\bthrows?\b|internal assert|报错",
        "roll throws on 3D input",
        "a large error in tanh",
    ),
}

# Words that are said of other things too, so they count only where no symptom is named.
HINTS: dict[Symptom, re.Pattern[str]] = {
    "wrong_result": phrase(
        r"\b(?:loss|accuracy|precision|gradients?|results?|values?|silent(?:ly)?|zeros|expected|worse|is off)\b"
        r"|\bshould (?:be|give|return|print)|tensor\(|\b(?:True|False)$|seed\b|\brand|\bsampl",
        "the seed has no effect",
        "it has no effect",
    ),
    "leak": phrase(
        rf"{_MEMORY}|\d ?[KMG]i?B\b(?! (?:of )?(?:RAM|unified|mac|M\d))|empty_cache|activity monitor",
        "it ends at 40 GB",
        "on a 16 GB MacBook",
    ),
    "slow": phrase(
        r"\bperf\b|(?<!metal )performance(?! metric)|\bspeed|\bfaster\b|\btimings?\b"
        r"|\d ?(?:[mnuµ]?s|secs?|seconds|minutes)\b",
        "40 ms on mps",
        "Metal Performance Shaders",
    ),
    "exception": phrase(
        rf"\b(?:errors?|fail(?:s|ed|ure)?|refuses|rejects|unsupported)\b|{_NOT} (?:support|work)|\bcan(?:no|')t\b",
        "roll fails on 3D input",
        "roll on 3D input",
    ),
    "unsupported_op": phrase(r"\bfalls? back\b|\baten::", "eig falls back to the CPU", "eig is back on the GPU"),
}

_MACHINE = r"(?:mac\w*|machine|computer|laptop|system|os|desktop|ui)\b"
SYSTEM_HANG = phrase(
    r"\b(?:reboot|kernel panic|power[ -]cycl|hard (?:reset|restart)|force[d ]{1,2}(?:restart|shut))|WindowServer"
    rf"|(?:restart|freez|froze|hang|lock)\w* (?:up )?(?:the|my|your) (?:whole |entire )?{_MACHINE}"
    rf"|(?:whole|entire) {_MACHINE}.{{0,30}}(?:freez|froze|hang|lock|unresponsive)"
    rf"|\b{_MACHINE} (?:freez|froze|hang|locks up|becomes unresponsive)",
    "it freezes my whole Mac",
    "it freezes my script",
)
_DENIAL = phrase(
    r"(?:\b(?:no|not|without|never|nor|instead of|rather than)|n't)(?: (?:an?|any|even|memory|\w+ or|\w+ to))* $",
    "there is no memory ",
    "var of no rows ",
)


def named_in(text: str) -> list[Symptom]:
    """The symptoms that the text names and does not deny, as "there is no leak" does."""
    return [symptom for symptom, words in NAMES.items() if _affirms(words, text)]


def hinted_in(text: str) -> list[Symptom]:
    return [symptom for symptom, words in HINTS.items() if _affirms(words, text)]


def _affirms(words: re.Pattern[str], text: str) -> bool:
    for found in words.finditer(text):
        before = text[max(0, found.start() - 40) : found.start()]
        if not _DENIAL.search(before):
            return True
    return False
