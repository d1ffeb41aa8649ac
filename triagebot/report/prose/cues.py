"""The words in which people describe each symptom."""

import re

from repro_runner.contract import Symptom
from triagebot.report.prose.wording import any_of

OUT_OF_MEMORY = any_of(
    r"out[ -]of[ -](?:(?!bound)\w{1,12} )?memory|OutOfMemory|\bOOMs?\b|Insufficient Memory|can't allocate mem"
)
_MEMORY = (
    r"(?:memory(?![ _](?:format|layout|corrupt|access|read|write|overlap))|\bmem\b|\bv?ram\b|\brss\b|"
    r"footprint|\bswap|allocat\w+|\d ?[GM]i?B\b)"
)
_RISING = (
    r"(?:grow|increas|climb|creep|\bris(?:e|ing)|accumulat|balloon|explod|blow|spike|go(?:es|ing)? up|builds? up|"
    r"pil(?:es|ing) up|\bfills?\b|exhaust|doubl(?:es|ing)|unbounded|\beats?\b|comes? (?:back )?down|\bgive[ns]? back|"
    r"\breach(?:es|ed|ing)\b|\bswell|\bgains?\b)"
)
_AMOUNT = r"(?:more|much|high\w*|huge|excessive\w*|large|massive|all(?: the| of)?|extra|lots? of|(?:x|times|twice) the)"

# The bug is that bad input gets through.
NO_ERROR = any_of(
    r"(?:not|n't|never|fails? to|no longer) (?:raise|throw|error|reject|validate|(?:bounds?[- ])?check)",
    r"\b(?:no|missing|lacks?|skips?) (?:\w+[ -]){0,2}(?:check|validation)",
    r"\bno \w{0,40}(?:error|exception) (?:for|on|when)",
    r"(?<!longer )(?<!only )\baccepts\b|\bsilently \w+s\b|(?:instead of|rather than) (?:raising|throwing)",
)

CUES: dict[Symptom, re.Pattern[str]] = {
    "leak": any_of(
        r"\bleak(?!y|ed semaphore|\w* (?:of )?(?:information|future|values|tokens|nans?|stale|across|between))",
        OUT_OF_MEMORY.pattern,
        rf"{_MEMORY}.{{0,60}}{_RISING}|{_RISING}.{{0,40}}{_MEMORY}",
        r"(?:not|n't|never) (?:\w+ ){0,2}(?:free[ds]?\b|releas|reclaim|given? (?:\w+ ){0,2}back|garbage coll|dealloc)",
        rf"\b{_AMOUNT} (?:\w+ ){{0,2}}{_MEMORY}",
        r"memory (?:usage|use|consumption|bloat|hog|overhead|pressure)|(?:kept|keeps|stays?) (?:\w+ ){0,3}alive",
        r"(?:holds?|held|retain\w*|keeps?) (?:\w+ ){0,3}memory|memory (?:\w+ ){0,2}(?:held|retained|kept)",
        r"empty_cache|allocated_memory",
        r"\b(?:us(?:es|ing)|consum\w+|takes(?: up)?|needs) (?:\w+ ){0,2}\d\d[\d.]* ?Gi?B",  # one digit is ordinary use
        r"内存|显存|記憶體|メモリ|메모리|памят|\bmem[oó]ria|mémoire|speicher",
    ),
    "hang": any_of(
        r"\bhang(?:s|ing)?\b|\bhung\b|\bfreez(?!\w+ (?:the )?(?:weights|param|layer|running|model|backbone))",
        r"\block(?:s|ed)? up|\bfroze\b|deadlock|\bstall|unresponsive",
        r"(?<!loss )(?<!loss is )(?<!loss gets )\bstuck\b(?! at (?:\d+\.\d|0\b|zero|chance))|\bkill -9|force[ -]quit",
        r"\b(?:have|had|need) to kill|\bI (?:waited|(?:killed|stopped|interrupted) it)",
        r"nothing (?:\w+ )?is printed|\bgave up after",
        r"(?:infinite|endless) (?:loop|wait)|(?:spin|block|wait|run|sit|loop)\w* .{0,30}(?:forever|indefinitely)",
        r"(?:never|not|n't) (?:\w+ )?(?:finish|terminat|completes?\b|comes? back\b(?! down)|exits?\b)",
        r"(?:never|n't|not) (?:returns?|ends|continues)(?! (?!on|in|for|when|with|if|after|from|and|at|once|until)\w)",
        r"(?:no|making|any) progress\b(?! bar)|(?:not|stops?|stopped) responding|\bblocks (?:in|on|at) \W?torch",
        r"never (?:printed|appears|reach|gets? (?:past|beyond|to)|proceeds|prints)|\b0 ?% (?:cpu|gpu)",
        r"\bspins\b|\bctrl[-+ ]?c\b|(?:stays?|sits?|pinned|pegged) at 100 ?%|beach ?ball|\btimes out\b",
        r"(?:core|cpu|gpu) (?:\w+ )?busy|\bloops (?:for|on|when|with|if|endlessly)\b",
        r"卡死|卡住|フリーズ|멈[춤추]|завис|se cuelga|hängt|se bloque",
    ),
    "slow": any_of(
        r"\bslow|\bperf(?:ormance)? (?:regression|drop|cliff)|\blatency|throughput|\bcrawl|sluggish",
        r"\b(?:no|not) faster",
        r"(?:takes?|took|taking) .{0,30}(?:longer|as long|seconds|minutes)|\d ?(?:x|times) longer|quadratic",
        r"\btim(?:e|es|ings?)\b.{0,20}\b(?:doubl|tripl|increas|went up|regress)|(?:low|poor) (?:gpu )?utili[sz]ation",
        r"慢|遅い|느[리립]|медлен|\blent[oae]?\b|langsam",
    ),
    "crash": any_of(
        r"\bcrash|seg(?:mentation )?[ -]?fault|\bSIG(?:SEGV|ABRT|BUS|FPE|ILL|TRAP)|\babort|bus error|core dump",
        r"(?:kernel|python|process|interpreter) (?:\w+ ){0,3}(?:die[sd]|dying|quits?|exits?|restart|terminat)",
        r"failed assertion|assertion fail\w+ in MPS|EXC_BAD_|dead ?kernel|kills? (?:the|python)",
        r"floating point exception",
        r"(?:takes|brings) .{0,20}down\b",
        r"崩溃|闪退|クラッシュ|충돌|вылет|absturz|stürzt",
    ),
    "unsupported_op": any_of(r"NotImplementedError|(?:not|n't) (?:current(?:ly)? |yet )?implemented|unimplemented"),
    "wrong_result": any_of(
        r"\bwrong|incorrect|inaccura|mismatch|inconsisten(?!\w* (?:timing|speed|perf))|discrepan|diverg",
        r"\bdiffers?\b|\bdisagree|garbage(?! coll)",
        r"corrupt|\bnans?\b|\binfs?\b|correctness|\bsilent|precision|numerical|non-?determinis|overflows?\b|off by",
        r"different (?:\w+ )?(?:results?|outputs?|values?|answers?|gradients?|numbers|loss|behaviou?r|from|than)",
        r"(?:results?|outputs?|values?|gradients?) (?:is|are) (?:\w+ )?(?:different|zero|off)|\bignore[sd]\b",
        r"(?:not|n't) (?:\w+ )?(?:match|agree|equal|correct|converge|right|the same|learn|update|preserve|respect)",
        r"(?:returns?|gives?|produces?|outputs?|yields?) (?:only |all |always )?(?:zeros?|0\b|-1\b|negative|black)",
        r"(?:unexpected|strange|weird|odd|bad|poor|worse|invalid|random) (?:\w+ )?(?:result|output|value|number|ind)",
        r"all[ -]zeros?|too (?:large|big|small)\b(?! (?:for|to))|out[ -]of[ -]bounds? (?:\w+ )?(?:read|write)",
        r"overwrit|uninitiali[sz]ed|\bno-op\b|ought to be",
        r"(?:not|n't) (?:\w+ ){0,2}(?:reproducible (?:with|across|between)|deterministic)|prints? (?:False|nan)",
        r"should (?:be|print|return|give)\b(?! (?:flat|freed|released|at once|immediately))",
        r"(?:comput\w+|calculat\w+|max\w*|abs\w*|relative) (?:error|diff)",
        r"accuracy\b.{0,40}\b(?:lower|worse|drops?|collapses?)\b|(?:lower|worse|poor|bad) accuracy",
        NO_ERROR.pattern,
        r"不对|不正确|不一[致样]|不同|结果错|错误的|間違|おかしい|異な|잘못|невер|неправиль|falsch|erróne|equivoc|\bfaux\b|errad",
    ),
    "exception": any_of(
        r"\b\w{1,40}(?<!Implemented)Error\b|\berrors?\b|exception|\brais(?:es?|ed|ing)\b|\bthrow|\bfail(?:s|ed|ure)?\b",
        r"internal assert|\b(?:refuses|rejects)\b|(?:not|n't) support|can(?:no|')t (?:use|run|load)",
        r"unsupported|报错|エラー|ошибк|fehler|erreur",
    ),
}

GROWTH = any_of(r"\bleak|\bgrow|\bclimb|\bcreep|accumulat|increas|over time")
RANDOM_NUMBERS = any_of(r"\brand|seed|\brng\b|generator|\bsampl|multinomial|bernoulli|\b(?:normal|uniform)_?\b|dropout")

# Words that are said of other things too: a model's "performance" is as often its accuracy.
LOOSE: dict[Symptom, re.Pattern[str]] = {
    "slow": any_of(r"\bperf\b|(?<!metal )performance|\bspeed|\bfaster\b|\btimings?\b|overhead|inefficien"),
    "wrong_result": any_of(r"has no effect|does nothing"),
}

# What figures suggest, whatever the language around them.
HINTS: dict[Symptom, re.Pattern[str]] = {
    "leak": any_of(r"\d ?[KMG]i?B\b(?! (?:of )?(?:RAM|unified|mac|M\d))|\brss\b|activity monitor"),
    "slow": any_of(r"\d ?(?:[mnuµ]?s|secs?|seconds|it/s)\b"),
    "wrong_result": any_of(
        r"tensor\(|\b(?:True|False)$|\b(?:loss|accuracy|metrics|gradients?|weights|results?|values)\b"
    ),
}

_MACHINE = r"(?:mac\w*|machine|computer|laptop|system|os|desktop|ui)\b"
SYSTEM_HANG = any_of(
    r"\b(?:reboot|kernel panic|power[ -]cycl|hard (?:reset|restart)|force[d ]{1,2}(?:restart|shut))|WindowServer",
    rf"restart\w* (?:your|my|the) {_MACHINE}",
    rf"(?:whole|entire) {_MACHINE}.{{0,30}}(?:freez|froze|hang|lock|unresponsive)",
    rf"(?:freez|froze|hang|lock)\w* (?:up )?(?:the|my|your) (?:whole |entire )?{_MACHINE}",
    rf"\b{_MACHINE} (?:freez|froze|hang|locks up|becomes unresponsive)",
)
_DENIAL = any_of(r"(?:\b(?:no|not|without|never|nor|instead of|rather than)|n't)(?: \w+){0,2} $")


def says(text: str, symptom: Symptom) -> bool:
    """Not "there is no leak"."""
    cues = CUES[symptom].finditer(text)
    return any(not _DENIAL.search(text[max(0, cue.start() - 40) : cue.start()]) for cue in cues)
