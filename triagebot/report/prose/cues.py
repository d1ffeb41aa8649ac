"""The words in which people describe each symptom, and say that a call should be refused."""

import itertools
import re

from repro_runner.judge.memory_errors import EXHAUSTED
from repro_runner.records.base import Symptom
from triagebot.report.patterns import phrase
from triagebot.report.prose.wording import (
    CONTRAST,
    MPS,
    OTHER_DEVICE,
    clauses,
    names_another_device,
    says_it_fails_too,
    tone,
    with_headings,
)

_MEMORY = r"\b(?:memory(?! (?:format|layout|corrupt|access|read|write|overlap))|v?ram|rss|footprint|swaps|swapping)\b"
_ALLOCATED = rf"(?:{_MEMORY}|\bresident (?:set|size)|\ballocations\b|\bcache\b|\bin [MG]i?B\b)"
_MORE = (
    r"\b(?:grow|increas|climb|creep|ris(?:e|ing)|accumulat|balloon|explod|spike|go(?:es|ing)? up|unbounded|eats?\b"
    r"|more\b|high|huge|excessive|exhaust|hold|held|retain|fills?\b|swell|bloat|hogs?\b|blows? up|piles? up|\d+x\b"
    r"|doubles)"
)
_NOT = r"(?:never|not|n't)"
_PROCESS = r"(?:kernel|python|process|interpreter|script|program|notebook|jupyter)"
_QUALITY = r"(?:loss(?:es)?|accuracy|perplexity|rewards?|scores?|f1|mse|metrics|quality)"

# The words of other symptoms, where they are said of values.
_OF_VALUES = phrase(
    rf"\b(?:{_QUALITY}|weights) (?:\w+ ){{0,2}}?(?:stuck|frozen|freez\w*|explod\w*|blows? up|plateaus?)\b"
    rf"|(?:{_NOT}|fails? to|unable to) (?:\w+ )?(?:converge|learn)\w*"
    r"|converg\w+ (?:\w+ )?slow\w*|slow\w* (?:to )?converg\w+"
    r"|(?<!memory )\bleak\w* (?:into|future|stale|information|values)"
    r"|\b(?:values|data|state|information|nans?|padding|tokens) leak\w* (?:across|between)"
    r"|(?:stale|uninitiali[sz]ed|bounds) (?:memory|buffers?)"
    r"|\b(?:large|numeric\w*|relative|abs(?:olute)?|max|rounding|precision|negligible|comput\w+) errors?\b"
    r"|\b(?:stuck (?:at|on|around) (?:\d+\.\d|zero|one))",
    "the loss is stuck",
    "the script is stuck",
)
_PERFORMANCE = phrase(
    r"(?:\b(?:worse|poor|bad) )?(?<!metal )\bperformance(?! regress)"
    r"|\bperform\w* (?:\w+ )?(?:worse|poorly|badly)|underperform\w*",
    "it performs much worse",
    "Metal Performance Shaders",
)
_OF_QUALITY = phrase(rf"\b{_QUALITY}\b|\bconverg|\bpredictions\b", "the F1 is lower", "a lossless copy")

# The bug is that bad input gets through.
NO_ERROR = phrase(
    r"(?:not|n't|never|fails? to|no longer) (?:raise|throw|error|reject|validate|(?:bounds?[- ])?check)"
    r"|\b(?:no|missing|lacks?|skips?) (?:\w+[ -]){0,2}(?:check|validation)"
    r"|\bno \w{0,40}(?:error|exception) (?:for|on|when)"
    r"|(?<!longer )(?<!only )\baccepts\b|\bsilently (?!blocks)\w+s\b|(?:instead of|rather than) (?:raising|throwing)",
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
        rf"|{_PROCESS} (?:\w+ ){{0,3}}(?:die[sd]|dying|quits?|exits|down|restarts|vanishes|disappears|terminate[sd])\b"
        rf"|\b(?:kills|terminates|(?:brings|takes) down) (?:the |my )?(?:\w+ )?{_PROCESS}|dead ?kernel|trace trap"
        r"|floating.point exception|\bFPE\b|(?:heap|stack).buffer.overflow|use.after.free"
        r"|\bsignal \d|illegal (?:hardware )?instruction|metal assert"
        r"|failed assertion|EXC_BAD_|\bexit(?: code| status)? (?:13[2-689]|-\d)|崩溃|クラッシュ",
        "the kernel keeps dying",
        "the process does not exit",
    ),
    "hang": phrase(
        r"\b(?:hang(?:s|ing)?|hung|froze|spins|unresponsive|stalls?|stalled|stuck(?! with))\b|deadlock"
        r"|\bfreez(?!\w+ (?:the )?(?:weights|param|layer|running|model))|(?:no|making) progress\b(?! bar)"
        r"|infinite (?:loop|wait)|\bendless|\bwedge|\b(?:have|had) to (?:kill|force)|\bsits (?:there|at)"
        r"|stops responding"
        r"|\b(?:block|wait|run|sit|take|go)\w* .{0,30}(?:for ?ever|indefinitely)|\block(?:s|ed)? up"
        rf"|{_NOT} (?:finish|terminat|complet|exit|respond|gets? past|ends?\b|comes? (?:back|to an end))"
        rf"|{_NOT} returns?\b(?! (?!(?:on|in|for|when|with|if|after|from|and)\b)\S)|卡死|卡住|フリーズ",
        "sample() never returns when p is 0",
        "the pool never returns buffers",
    ),
    "leak": phrase(
        rf"\bleak(?:s|ed|ing|age)?\b(?! semaphore)"
        rf"|{EXHAUSTED.pattern}|{_ALLOCATED}[^;]{{0,60}}{_MORE}|{_MORE}[^;]{{0,30}}{_MEMORY}"
        rf"|{_NOT} (?:\w+ ){{0,2}}(?:free[ds]?\b|releas|reclaim|dealloc)|(?:kept|keeps|stays?) (?:\w+ ){{0,3}}alive"
        rf"|{_NOT} (?:return|give)s? (?:\w+ ){{0,2}}(?:memory|buffers|heaps|to the (?:os|system))"
        r"|\b(?:reaches |(?:uses|consumes|holds|eats|eaten) (?:\w+ ){0,2}\d)[\d.]+ ?Gi?B"
        r"|keeps allocating|内存|显存|メモリ",
        "the pool never returns buffers",
        "leaky_relu ignores the memory format",
    ),
    "slow": phrase(
        r"\bslow(?:er|est|ly|s|ing|ness|downs?)?\b|\b(?:perf|speed) (?:regress|drop|degrad)|performance regress"
        r"|\blatency|throughput"
        r"|(?:takes?|took|taking) .{0,30}(?:longer|as long|ages|too long|more time)|\d ?(?:x|times) longer|\bcrawls"
        r"|\btime\b.{0,20}\b(?:doubl|increas)|sluggish|慢|遅い",
        "mixed precision is 5x slower",
        "slow_conv2d is absent",
    ),
    "wrong_result": phrase(
        r"(?<!thing )(?<!thing is )(?<!doing )\bwrong"
        r"|incorrect|inaccura|mismatch|inconsisten(?!\w* (?:timing|speed|perf))|discrepan|diverg|\bdisagree"
        r"|\bdiffers?\b|different (?:\w+ )?(?:results?|outputs?|values?|gradients?)|garbage(?! coll)|corrupt"
        r"|gibberish|nonsens|\bjunk\b|(?:black|blank|noisy) (?:image|output|frame)|\bbad (?:results?|outputs?|values)"
        rf"|\b(?:nans?|infs?|no-op)\b|correctness|non-?determinis|{_NOT} (?:\w+ )?(?:match|agree|equal|correct)"
        rf"|{_NOT} (?:\w+ ){{0,2}}(?:reproducible with|deterministic)|overwrit|uninitiali[sz]ed"
        r"|不对|不正确|不一致|間違",
        "softmax gives NaN",
        "nan_to_num in mixed precision",
    ),
    "exception": phrase(
        r"\b\w{1,40}(?<!Implemented)(?<!Memory)Error\b|(?<!point )\bexception"
        r"|\brais(?:es|ed)\b|\bthrows?\b|internal assert|报错",
        "roll throws on 3D input",
        "a large error in tanh",
    ),
}

# Words that are said of other things too, so they count only where no symptom is named.
HINTS: dict[Symptom, re.Pattern[str]] = {
    "wrong_result": phrase(
        rf"\b(?:{_QUALITY}|gradients?|results?|values?|silent(?:ly)?|zeros|expected|worse|is off)\b"
        r"|(?<!mixed.)(?<!half.)(?<!lower )(?<!reduced )\bprecision\b"
        r"|\bshould (?:be|give|get|return|print)|tensor\(|\b(?:True|False)$|seed\b|\brand|\bsampl(?!er)",
        "the seed has no effect",
        "it has no effect",
    ),
    "hang": phrase(
        r"\bctrl.?c\b|force.quit|kill -9|beach ?ball|\btime[sd]? ?out\b|nothing (?:\w+ )?happens|\bI waited|\binterrupt"
        r"|never (?:reached|printed)|(?:\)|`|call|backward|silently|just) blocks\b",
        "Ctrl-C does nothing",
        "two residual blocks",
    ),
    "leak": phrase(
        rf"{_MEMORY}|\d ?[KMG]i?B\b(?!/s\b| (?:of )?(?:RAM|unified|mac|M\d))|empty_cache|_memory\b|activity monitor",
        "it ends at 40 GB",
        "on a 16 GB MacBook",
    ),
    "slow": phrase(
        r"\bperf\b|\bspeed|\bfaster\b|\btimings?\b|\boverhead|\b(?:run|step|epoch|wall) time|\bquadratic|\bfps\b"
        r"|\d ?(?:[mnuµ]?s|secs?|seconds?|min|minutes)\b|\w/s\b|\bper second|bottleneck|efficien|wall.clock",
        "40 ms on mps",
        "40 rows on mps",
    ),
    "exception": phrase(
        rf"\b(?:errors?|fail(?:s|ed|ure)?|refuses|rejects|complains|traceback|stack ?trace|unsupported|unable)\b"
        rf"|{_NOT} (?:support|work|accept)|\bcan(?:no|')t\b(?! (?:explain|tell|say|share|see|find|figure))",
        "roll fails on 3D input",
        "roll on 3D input",
    ),
    "unsupported_op": phrase(
        r"fall(?:s? )?back\b|\baten::|\b(?:missing|(?:not|n't) available) (?:on|for|from) (?:the )?mps|mps lacks"
        r"|\bno (?:mps|metal) (?:kernel|impl)",
        "eig falls back to the CPU",
        "eig is back on the GPU",
    ),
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
    r"(?:\b(?:no|not|without|never|nor|instead of|rather than)|n't)"
    r"(?: (?:an?|any|even|memory|\w+ or|\w+ to|\w+ is|\w+ was))* $",
    "there is no memory ",
    "var of no rows ",
)
_UNAFFECTED = phrase(
    r"(?<!not the )(?<!n't the )(?<!not )\b(?:same|identical|unchanged|as before)\b"
    r"|\b(?:is|are|looks?) (?:correct|fine|right|ok|flat|stable)\b|(?<!not )(?<!n't )\b(?:match|agree)\b",
    "it takes the same 40 s",
    "they are not the same",
)
# What sets a bug off is no symptom, as in "it leaks when the lengths differ" or "it hangs if the input has a NaN".
_CONDITION = phrase(
    r"\b(?:when(?:ever)?|if|whose)\b(?:(?! and | gives | returns )[^,;:])*", "when sizes differ", "a shift"
)
_VALUES = phrase(
    rf"\b(?:{_QUALITY}|(?:result|output|value|gradient|number|weight|prediction|answer|nan|inf)s?|garbage)\b"
    r"|\b(?:is|are|gets?) (?:also )?(?:wrong|incorrect)\b",
    "the outputs differ",
    "the shapes differ",
)
_MOST_MACHINES = 10
# Two names of one kind are two machines, whereas "my laptop" may well be the one that runs Linux.
_PLACE = phrase(
    r"\b(?:(?P<system>linux|windows|mac)(?:book|os)?|(?P<site>laptop|desktop|server|cluster)s?)\b",
    "my MacBook",
    "a macro",
)
_OF_ANOTHER_DEVICE = phrase(
    r"^\W*(?:on|with|using) (?:the )?\W?(?:device\W+)?(?:cpu|cuda)\b", "On CPU it", "unlike CPU"
)

_ERROR = r"(?:\berrors?\b|exception|\b\w{1,40}Error\b)"
_REFUSES = r"\b(?:rais(?:es?|ed)|throw[sn]?|reject\w*|refuse\w*|errors? out|complains?)\b"
_WISH = r"(?<!you )\b(?:expect\w*|should|ought to|supposed to|prefer|better|at least|deserves?|calls for|must)\b"
_UNDENIED = r"(?:(?!\b(?:not|no|without|but|never|got|instead|able|repro\w*)\b|n't).)"
# "The error" and "this error" are the one that the reporter has, not one that they want.
_A_REFUSAL = (
    rf"(?:{_REFUSES}(?! (?:the|this|that) (?:\w+ )?\W?{_ERROR}| the following)|\bbe caught\b|\bcan catch\b|"
    rf"\ban? (?:[\w-]+ ){{0,2}}\W?{_ERROR})"
)
_A_PLAIN_ERROR = rf"\b(?:clean|clear|proper|helpful|graceful|friendly|meaningful|informative)\w* (?:\w+ )?\W?{_ERROR}"
_DYING = r"(?:instead of|rather than) (?:\w+ )?(?:crash|abort|segfault|hang)"
_IN_PLACE_OF_AN_ERROR = phrase(
    r"(?:instead of|rather than) (?:raising|throwing|failing|an? (?:\w+ )?\W?(?:\w*error|exception))",
    "zeros instead of an error",
    "an error instead of zeros",
)
_WANTS_ERROR = phrase(
    rf"{_WISH}{_UNDENIED}{{0,60}}?{_A_REFUSAL}|^\W*expected(?: behaviou?r)?\W{{1,6}}{_ERROR}|{_WISH} fail\b"
    rf"|{_WISH} (?:be )?(?:check|validat|not (?:be )?(?:accept|allow))"
    rf"|(?:{_ERROR}|{_REFUSES}).{{0,60}}(?:would (?:\w+ )?be (?:fine|better|ok|acceptable|enough|nice)|is expected"
    rf"|{_DYING})|{_DYING}.{{0,60}}(?:{_ERROR}|{_REFUSES})"
    rf"|{_A_PLAIN_ERROR}.{{0,60}}\b(?:would|instead|needed)\b|\b(?:would|please|needs?|want).{{0,40}}{_A_PLAIN_ERROR}"
    rf"|{_IN_PLACE_OF_AN_ERROR.pattern.removeprefix('(?im)')}",
    "it should raise an error",
    "you should see the error",
)
_WANTS_RESULT = phrase(
    rf"{_WISH}{_UNDENIED}{{0,40}}?\b(?:work|run|succeed|complete|return|give|produce|compute|support|result|output)"
    r"|(?<!not )(?<!not a )\b(?:valid|legal|legitimate)\b(?! (?:range|values?|class|index))|\bused to (?:work|run)"
    r"|\bwork(?:s|ed) (?:\w+ )?(?:on|in|with) \W?(?:(?:py)?torch|v?\d\.\d|cuda|gpu|eager|numpy)|\bregression",
    "an empty tensor should be returned",
    "it should raise an error",
)
_BAD_INPUT = phrase(
    r"\b(?:invalid(?! (?:pointer|memory|read|write|next))|illegal(?! (?:hardware|instruction|memory))|not (?:a )?valid"
    r"|malformed|fuzz\w*|nonsens\w*|out.of.(?:range|bounds?)(?! (?:read|write|access|memory))|too (?:large|big|small)"
    r"|(?:edge|corner).case|(?:missing|lacks?(?: of)?|no) (?:an? )?(?:\w+ )?(?:check|validation)"
    r"|(?:bad|wrong|negative|huge|extreme\w*|(?:very|overly) large|mismatch\w*) (?:\w+ )?\W?"
    r"(?:input|arg|param|size|shape|value|int|padding|stride)|large \W?(?:integer|\w*factor)|division.by.zero)",
    "it crashes on a negative size",
    "free(): invalid pointer",
)
_ABSURD_NUMBER = phrase(
    r"(?<![\w.])(?:\d{13,40}|\d\.\d{2,20}e\+[1-9]\d)\b", "groups=9223372036854775807", "size=3000000000"
)
_ANOTHER_ERROR = phrase(
    rf"\b(?:another|different|unrelated|cryptic|confusing|misleading|obscure) (?:\w+ )?{_ERROR}",
    "a cryptic error",
    "a different result",
)
_RAISES = phrase(rf"{_ERROR}|{_REFUSES}|\bfails\b", "the CPU rejects it", "the CPU accepts it")
GOES_THROUGH = phrase(
    r"\b(?:returns?|gives?|get|prints?|produces?|yields?|hands?) (?!(?:\w+ ){0,3}\W?\w*(?:error|exception))"
    r"|\b(?:runs|succeeds|passes|goes through|carries on|silent\w*|happily|allows)\b"
    rf"|(?:\bno|\bwithout(?: an?y?)?|{_NOT} \w+ an?y?) (?:\w+ )?(?:{_ERROR}|complain)"
    r"|\bnothing is raised|(?:\bnot|n't)\W*$"
    rf"|{NO_ERROR.pattern.removeprefix('(?im)')}",
    "MPS gives zeros",
    "MPS gives an error",
)


def named_in(text: str) -> list[Symptom]:
    """List the symptoms that the text names, and neither denies ("there is no leak") nor says of another device."""
    parts = [part for part in CONTRAST.split(text) if not _OF_ANOTHER_DEVICE.match(part) or MPS.search(part)]
    text = ";".join(parts)
    return _affirmed(NAMES, _CONDITION.sub("", text)) or _affirmed(NAMES, text)


def calls_values_wrong(text: str) -> bool:
    """Say whether it is values that the text calls wrong. Shapes, timings and versions can differ or mismatch too."""
    claims = [clause for clause in clauses(text) if "wrong_result" in named_in(clause) and _VALUES.search(clause)]
    return bool(claims) and "wrong_result" in named_in(text)


def is_of_a_healthy_machine(text: str, sentences: list[str]) -> bool:
    """Say whether the text tells what one machine gives, where the sentences blame only another."""
    place = _PLACE.search(text)
    if not place or named_in(text) or tone(text) == "fails":
        return False
    with_places = itertools.islice(filter(_PLACE.search, sentences), _MOST_MACHINES)
    blaming = [part for each in with_places for part in CONTRAST.split(each) if calls_values_wrong(part)]
    kind = "system" if place["system"] else "site"
    blamed = {found[kind].lower() for part in blaming for found in _PLACE.finditer(part) if found[kind]}
    return bool(blamed) and place[kind].lower() not in blamed and not any(map(says_it_fails_too, blaming))


def hinted_in(text: str) -> list[Symptom]:
    """List the symptoms that the text may mean, without what it calls fine or unchanged."""
    hinted = _affirmed(HINTS, _uncleared(text))
    return [*hinted, "wrong_result"] if hinted == ["exception"] else hinted  # people say "fails" of values too


def with_performance_explained(said: list[str]) -> list[str]:
    """Replace "performance" with "accuracy" or "speed", whichever the report speaks of first."""
    if not any(map(_PERFORMANCE.search, said)):
        return said
    meaning = "speed"
    for sentence in said:
        if _OF_QUALITY.search(_uncleared(sentence)):
            meaning = "accuracy"
            break
        if "slow" in named_in(sentence) + hinted_in(sentence):
            break
    return [_PERFORMANCE.sub(meaning, sentence) for sentence in said]


def _uncleared(text: str) -> str:
    """Drop the parts that call something fine. "Fine on the CPU" stays, since it says what the report is about."""
    return ";".join(part for part in CONTRAST.split(text) if OTHER_DEVICE.search(part) or not _UNAFFECTED.search(part))


def _affirmed(cues: dict[Symptom, re.Pattern[str]], text: str) -> list[Symptom]:
    text = _OF_VALUES.sub("wrong values", text)
    return [symptom for symptom, words in cues.items() if _affirms(words, text)]


def _affirms(words: re.Pattern[str], text: str) -> bool:
    for found in words.finditer(text):
        before = text[max(0, found.start() - 40) : found.start()]
        if not _DENIAL.search(before):
            return True
    return False


def wants_error(said: list[str]) -> bool:
    return any(map(_WANTS_ERROR.search, with_headings(said)))


def wants_result(said: list[str]) -> bool:
    """Say whether the reporter takes the call for a valid one, in a sentence that does not also accept an error."""
    sentences = [_IN_PLACE_OF_AN_ERROR.split(each)[0] for each in with_headings(said)]
    return any(_WANTS_RESULT.search(each) and not _WANTS_ERROR.search(each) for each in sentences)


def blames_input(said: list[str], code: str) -> bool:
    """Say whether the reporter calls the input one that torch need not answer, or passes a fuzzer's number."""
    return any(_affirms(_BAD_INPUT, each) for each in said) or bool(_ABSURD_NUMBER.search(code))


def misses_an_error(said: list[str]) -> bool:
    """Say whether the bug is that bad input gets through. `said` is the title, and then the sentences."""
    title = said[0]
    if {"crash", "hang", "leak", "slow"}.intersection(named_in(title)):
        return False
    if any(map(_ANOTHER_ERROR.search, said)):
        return False
    if NO_ERROR.search(title):
        what_follows = NO_ERROR.sub("", title).partition(" and ")[2]  # "does not check the dim and fails later"
        return "exception" not in named_in(what_follows) + hinted_in(what_follows)
    if not any(map(_RAISES.search, said)) and not wants_error(said):
        return False
    parts = [clause for sentence in said for clause in clauses(sentence)]
    elsewhere = [clause for clause in parts if names_another_device(clause)]
    here = [clause for clause in parts if not names_another_device(clause) and not _WANTS_ERROR.search(clause)]
    if any(_raises(clause) for clause in here if MPS.search(clause)):
        return False
    is_due = wants_error(said) or any(map(_raises, elsewhere))
    return is_due and any(map(GOES_THROUGH.search, here))


def _raises(clause: str) -> bool:
    return bool(_RAISES.search(clause)) and not GOES_THROUGH.search(clause)
