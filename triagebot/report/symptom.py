"""Which kind of bug a report describes. What was pasted weighs more than the title, and the title more than the prose."""

import re
from collections import defaultdict

from repro_runner.contract import Symptom
from triagebot.report.failure import OUT_OF_MEMORY, Failure
from triagebot.report.source import Source

_MEMORY = r"(?:memory|\bmem\b|\bv?ram\b|\brss\b|footprint|swap|allocat\w+)"
_RISING = r"(?:grow|increas|climb|creep|\bris(?:e|ing)|accumulat|balloon|explod|blow|spike|go(?:es|ing)? up|builds? up|pil(?:es|ing) up|fill|exhaust|doubl)"
_KEPT = r"(?:not|n't|never) (?:\w+ ){0,2}(?:free|releas|reclaim|given? back|garbage|collected)"
_CUES: dict[Symptom, str] = {
    "leak": rf"\bleak(?!y)|{OUT_OF_MEMORY.pattern}|{_MEMORY}.{{0,60}}(?:{_RISING}|{_KEPT})|{_RISING}.{{0,40}}{_MEMORY}|{_KEPT}"
    rf"|\b(?:more|much|high\w*|huge|excessive\w*|large|massive|all(?: the| of)?|extra|[GM]i?B of) (?:\w+ ){{0,2}}{_MEMORY}(?! (?:format|layout))"
    rf"|memory (?:usage|use|consumption|bloat|hog|overhead|pressure)|(?:kept|keeps|stays?) (?:\w+ ){{0,3}}alive"
    r"|内存|显存|メモリ|메모리|памят|memoria|mémoire|speicher",
    "hang": r"\bhang(?:s|ing)?\b|\bhung\b|freez|\bfroze|deadlock|\bstuck\b|\bstall|unresponsive|(?:infinite|endless) loop"
    r"|(?:never|not|n't) (?:\w+ )?(?:finish|terminat|complet(?!ely)|comes? back|exits?\b)|never (?:returns?|ends)(?! (?:the|a|an|any|correct)\b)"
    r"|(?:spin|block|wait|run|sit)\w* .{0,30}(?:forever|indefinitely)|卡死|卡住|フリーズ|завис|se cuelga|hängt",
    "slow": r"\bslow|\bperf\b|performance|\blatency|throughput|\bspeed|\bcrawl|sluggish|\bfaster\b|(?:takes?|took|taking) .{0,30}(?:longer|as long)"
    r"|\d ?(?:x|times) longer|慢|遅い|느[리립]|медлен|\blent[oae]?\b|langsam",
    "crash": r"\bcrash|seg(?:mentation )?[ -]?fault|\bSIG(?:SEGV|ABRT|BUS|FPE|ILL|TRAP)|\babort|bus error|core dump|failed assertion"
    r"|(?:kernel|python|process|interpreter) (?:\w+ ){0,2}(?:die[sd]|quits?|exits?|restart|terminat)|kills? the|takes .{0,20}down\b|崩溃|闪退|クラッシュ|absturz|stürzt",
    "unsupported_op": r"NotImplementedError|not (?:current(?:ly)? |yet )?implemented|unimplemented",
    "wrong_result": r"\bwrong|incorrect|inaccura|mismatch|inconsisten|discrepan|diverg|\bdiffers?\b|\bdisagree|garbage(?! coll)|corrupt|\bnans?\b|\binfs?\b"
    r"|different (?:\w+ )?(?:results?|outputs?|values?|answers?|gradients?|numbers|behaviou?r|from|than)|(?:results?|outputs?|values?) (?:is|are) different"
    r"|(?:not|n't) (?:\w+ )?(?:match|agree|equal|correct|converge|right|the same|learn|update)|correctness|silent|precision (?:loss|issue|error)|numerical|non-?determinis"
    r"|(?:returns?|gives?|produces?|outputs?|yields?) (?:only |all |always )?(?:zeros?|0\b|-1\b|negative|black|noise|random|the same|duplicate)|all[ -]zeros?|\bignore[sd]\b|overflows?\b"
    r"|too (?:large|big|small)|unexpected (?:result|output|value)|has no effect|\bno-op\b|off by|should (?:be|print|return|give)"
    r"|不对|不正确|不一致|结果错|错误的|間違|おかしい|異な|잘못|невер|неправиль|falsch|erróne|\bfaux\b|errad",
    "exception": r"\b\w{1,40}(?<!Implemented)Error\b|\berrors?\b|exception|\brais(?:es?|ed|ing)\b|\bthrow|\bfail(?:s|ed|ure)?\b|internal assert|报错|エラー|ошибк",
}
_PATTERNS = {symptom: re.compile(cues, re.IGNORECASE) for symptom, cues in _CUES.items()}
_DENIAL = re.compile(r"\b(?:no|not|without|n't|never|nor|instead of|rather than)\b(?: \w+){0,2} $", re.IGNORECASE)
_SYSTEM_HANG = re.compile(
    r"\b(?:reboot|kernel panic|power[ -]cycl|hard (?:reset|restart)|force[d ]{1,2}(?:restart|shut))|WindowServer"
    r"|restart\w* (?:your|my|the) (?:mac|machine|computer|laptop|system)"
    r"|(?:whole|entire) (?:mac\w*|machine|computer|laptop|system|os|desktop|ui)\b.{0,30}(?:freez|froze|hang|lock|unresponsive)"
    r"|(?:freez|froze|hang|lock)\w* (?:up )?(?:the|my|your) (?:whole |entire )?(?:mac|machine|computer|laptop|system|desktop)"
    r"|(?:machine|computer|laptop|system|mac) (?:freezes|froze|locks up|becomes unresponsive)",
    re.IGNORECASE,
)

# One pasted failure outweighs a title with all the prose behind it, except where the title is about memory or time.
_TITLE, _SENTENCE, _MOST_FROM_PROSE, _PASTED, _QUOTED, _CODE = 4.0, 1.0, 3.0, 7.5, 3.5, 1.5
_VAGUE = 0.4  # every report says "error" and "fails"
_SENTENCES_READ = 300  # the complaint comes early, and this bounds the work on a pasted log


def symptom_of(failure: Failure) -> Symptom:
    if failure.is_out_of_memory:
        return "leak"
    if failure.error_type is None:
        return "crash"
    if failure.is_failed_check:
        return "wrong_result"
    return {"NotImplementedError": _UNSUPPORTED, "KeyboardInterrupt": _HANG}.get(failure.error_type, "exception")


_UNSUPPORTED: Symptom = "unsupported_op"
_HANG: Symptom = "hang"


def read_symptom(
    title: str, sentences: list[str], failure: Failure | None, is_pasted: bool, source: Source | None
) -> tuple[Symptom, str] | None:
    """The symptom, and the strongest evidence for it."""
    evidence: dict[Symptom, dict[str, float]] = defaultdict(dict)
    for symptom in _PATTERNS:
        weight = _VAGUE if symptom == "exception" else 1.0
        mentions = sum(_says(sentence, symptom) for sentence in sentences[:_SENTENCES_READ])
        evidence[symptom]["the title"] = weight * _TITLE * _says(title[:1000], symptom)
        evidence[symptom]["the prose"] = weight * min(_SENTENCE * mentions, _MOST_FROM_PROSE)
    if failure:
        about_resources = any(evidence[each]["the title"] for each in ("leak", "slow", "hang"))
        is_named = (
            evidence["exception"]["the title"]
            or evidence["crash"]["the title"]
            or evidence[symptom_of(failure)]["the title"]
        )
        evidence[symptom_of(failure)]["the error"] = (
            _PASTED if is_pasted and (is_named or not about_resources) else _QUOTED
        )
        if symptom_of(failure) in ("exception", "unsupported_op") and failure.message:
            evidence["crash"].clear()  # people call any traceback a crash
    if source and (guess := _from_code(source)):
        evidence[guess]["the code"] = _CODE
    best = max(evidence, key=lambda symptom: sum(evidence[symptom].values()))
    if not any(evidence[best].values()):
        return None
    return best, max(evidence[best], key=evidence[best].__getitem__)


def warns_of_system_hang(sentences: list[str]) -> bool:
    return any(_SYSTEM_HANG.search(sentence) for sentence in sentences[:_SENTENCES_READ])


def _says(text: str, symptom: Symptom) -> bool:
    cues = _PATTERNS[symptom].finditer(text)
    return any(not _DENIAL.search(text[max(0, cue.start() - 40) : cue.start()]) for cue in cues)


def _from_code(source: Source) -> Symptom | None:
    """What the code measures."""
    names = source.identifiers
    if names & {
        "currentallocatedmemory",
        "driverallocatedmemory",
        "memoryinfo",
        "rumaxrss",
        "tracemalloc",
        "virtualmemory",
    }:
        return "leak"
    if names & {"allclose", "assertclose", "assertallclose", "equal", "isnan", "isclose", "assertequal", "gradcheck"}:
        return "wrong_result"
    if names & {"perfcounter", "timeit", "timer", "monotonic"} or any(name == "time.time" for name, _ in source.calls):
        return "slow"
    return "wrong_result" if "print" in names or "displayhook" in names else None
