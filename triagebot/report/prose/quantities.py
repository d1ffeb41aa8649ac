"""The figures that a report states: how fast memory grows, on which counter, and how much slower something is."""

import itertools
import re
from statistics import median

from repro_runner.records.base import Counter
from triagebot.report.patterns import phrase
from triagebot.report.prose.wording import clauses, tone

_NUMBER = r"(?<![\w.,])\d{1,15}(?:,\d{3}){0,5}(?:\.\d{1,9})?"
_SIZE = rf"(?P<amount>{_NUMBER}) ?(?P<unit>[KMG]i?B|bytes?|B)\b"
_STEP = r"(?:call|iter(?:ation)?|it|step|run|pass|loop|batch|epoch|forward|backward|trace|time|round|inference)"
_RATES = [
    phrase(
        rf"{_SIZE}(?: [a-z]{{1,12}}){{0,4}}? ?(?:(?:/|per|each|every|an?) ?(?:[a-z]{{1,12}} )?{_STEP}|each)\b",
        "2 MB more per step",
        "2 MB in all",
    ),
    phrase(
        rf"\b(?:each|every|per) (?:[a-z`.]{{1,30}} )?{_STEP}\b[^\d.]{{1,50}}{_SIZE}",
        "each call adds 2 MB",
        "each call is slow. It ends at 2 GB",
    ),
]
_ROUGHLY = r"(?:(?:about|around|roughly|over|nearly|almost|some|up to|more than) |~ ?)?"
_GROWTH = phrase(
    r"\b(?:(?:gr[eo]w|increas|r[io]s|climb|go(?:es)? up|went up|balloon)[a-z]{0,3} (?:by|(?:from [^.]{1,20} )?to)"
    rf"|leak(?:s|ed|ing)?|los(?:es|t)|gain(?:s|ed)?|kept:?) {_ROUGHLY}{_SIZE}"
    rf"(?: (?:in|after|over|every|per|within|for) {_ROUGHLY}(?P<steps>{_NUMBER}) (?:[a-z]{{1,12}} )?{_STEP}(?:e?s)?\b)?"
    r"(?P<rest>[^.,;\n]{0,30})",
    "the process grows by about 450 MB",
    "the cache is under 1 MB",
)
_OF_TIME = phrase(
    r"(?:/|\b(?:per|an?|every|each) ) ?(?:s|sec(?:ond)?|min(?:ute)?|h(?:our)?|day)\b", "1 MB/s", "1 MB in all"
)
_LONG_STEP = phrase(
    r"(?:/|\b(?:per|each|every|an?) )(?:epoch|run|round)\b|^\W{0,3}epoch\b", "2 MB per epoch", "2 MB per step"
)
_TIMES = r" ?(?:x|\u00d7|times|-?fold)"
_SLOWDOWN = phrase(
    rf"(?P<ratio>{_NUMBER}){_TIMES}\)?(?: [a-z]{{1,12}}){{0,2}}? (?:slow|longer|as (?:long|slow)|regress|faster)"
    rf"|(?:slower|slowdown|regression)[^\d.\n]{{1,20}}(?P<after>{_NUMBER}){_TIMES}(?![a-z\d])",
    "about 5x slower",
    "slower for 3x3 kernels",
)
_COUNTER_WORDS: dict[Counter, tuple[str, ...]] = {
    "allocated": ("current_allocated_memory",),
    "driver": ("driver",),
    "process": ("rss", "activity monitor", "footprint", "process memory", " ram "),
}
LEAKED_SHARE = 0.1  # of the memory that was full
_ROWS = 1000  # of pasted output; a rate is as clear from these as from more


def stated_rate(sentences: list[str]) -> float | None:
    for sentence, rate in itertools.product(sentences, _RATES):
        found = rate.search(sentence)
        if found:
            return _bytes(found)
    return None


def rate_over_steps(sentences: list[str]) -> float | None:
    """Reads a rate from words such as "it grows by 5 GB in 1,000 steps"."""
    for found in filter(None, map(_GROWTH.search, sentences)):
        if found["steps"] and _number(found["steps"]) and "epoch" not in found[0].lower():
            return _bytes(found) / _number(found["steps"])
    return None


def stated_total(sentences: list[str], output: str, rate: float | None) -> float | None:
    """Reads how much the whole program grows by, where no rate per step says it better.

    A rate per epoch is the least that the total can be. Of several totals the smallest is taken, since a larger one
    may be of the application that the program was cut from.
    """
    lines = [*sentences, *(line[:300] for line in output.split("\n")[:_ROWS])]
    if rate:
        with_sizes = [line for line in lines if re.search(_SIZE, line, re.IGNORECASE)]
        is_per_step = stated_rate([line for line in sentences if not _LONG_STEP.search(line)]) == rate
        return rate if any(map(_LONG_STEP.search, with_sizes)) and not is_per_step else None
    growths = filter(None, map(_GROWTH.search, lines))
    return min((_bytes(found) for found in growths if not _OF_TIME.search(found["rest"])), default=None)


def printed_rate(output: str) -> float | None:
    """Work out bytes per step from lines such as `step 50: rss 269.8 MB`."""
    rows = list(filter(None, map(_row, output.split("\n")[:_ROWS])))
    rows = [(step, sizes) for step, sizes in rows if len(sizes) == len(rows[-1][1])]
    rates = []
    for (step, sizes), (next_step, next_sizes) in itertools.pairwise(rows):
        if next_step <= step:
            return None
        rates.append([(later - size) / (next_step - step) for size, later in zip(sizes, next_sizes, strict=True)])
    if len(rates) < 2:
        return None
    rate = max(map(median, zip(*rates, strict=True)))
    return float(round(rate)) if rate >= 1 else None


def growth(output: str) -> float:
    """Measure how much the last figure of each line rises over the second half of the output, in any unit."""
    figures = []
    for line in output.split("\n")[:_ROWS]:
        figures += re.findall(_NUMBER, line[:300])[-1:]
    return _number(figures[-1]) - _number(figures[len(figures) // 2]) if figures else 0.0


def slowdown(sentences: list[str]) -> float | None:
    found = next(filter(None, map(_SLOWDOWN.search, sentences)), None)
    ratio = _number(found["ratio"] or found["after"]) if found else 0
    return ratio if ratio > 1 else None


def exhausted_counter(error: str) -> Counter | None:
    """Choose the counter by an out-of-memory error, which says how much was in tensors and how much elsewhere."""
    tensors, other = re.search(f"MPS allocated: {_SIZE}", error), re.search(f"other allocations: {_SIZE}", error)
    if not tensors or not other:
        return None
    return "allocated" if _bytes(tensors) > _bytes(other) else "driver"


def exhausted_bytes(error: str) -> float | None:
    """Read the least that a loop gained before this out-of-memory error. The program's own tensors may be the rest."""
    sizes = [_bytes(found) for found in re.finditer(f"(?:MPS allocated|other allocations): {_SIZE}", error)]
    return LEAKED_SHARE * sum(sizes) or None


def growing_counter(sentences: list[str]) -> Counter | None:
    said = [clause for sentence in sentences for clause in clauses(sentence)]
    return only_counter(" ".join(clause for clause in said if tone(clause) != "works"))


def only_counter(text: str) -> Counter | None:
    lowered = text.lower()
    named = [counter for counter, words in _COUNTER_WORDS.items() if any(word in lowered for word in words)]
    return named[0] if len(named) == 1 else None


def _row(line: str) -> tuple[float, list[float]] | None:
    line = line[:300]
    sizes = [_bytes(found) for found in re.finditer(_SIZE, line, re.IGNORECASE)]
    step = re.search(_NUMBER, re.sub(_SIZE, "", line, flags=re.IGNORECASE))
    return (_number(step[0]), sizes) if step and sizes else None


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _bytes(size: re.Match[str]) -> float:
    """Convert a size to bytes by powers of 1024, which people who write MB have nearly always divided by."""
    return float(_number(size["amount"]) * 1024 ** ("KMG".find(size["unit"][0].upper()) + 1))
