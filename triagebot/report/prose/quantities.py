"""The figures that a report states: how fast memory grows, on which counter, and how much slower something is."""

import itertools
import re
from statistics import median

from repro_runner.contract import Counter
from triagebot.report.prose.wording import any_of, clauses

_NUMBER = r"(?<![\w.,])\d{1,15}(?:,\d{3}){0,5}(?:\.\d{1,9})?"
_SIZE = rf"(?P<amount>{_NUMBER}) ?(?P<unit>[KMG]i?B|bytes?|B)\b"
_STEP = r"(?:call|iter(?:ation)?|it|step|run|pass|loop|batch|epoch|forward|backward|trace|time|round|inference)"
_RATES = [
    any_of(rf"{_SIZE}(?: [a-z]{{1,12}}){{0,4}}? ?(?:(?:/|per|each|every|an?) ?(?:[a-z]{{1,12}} )?{_STEP}|each)\b"),
    any_of(rf"\b(?:each|every|per) (?:[a-z`.]{{1,30}} )?{_STEP}\b[^\d.]{{1,50}}{_SIZE}"),
]
_TIMES = r" ?(?:x|\u00d7|times|-?fold)"
_SLOWDOWN = any_of(
    rf"(?P<ratio>{_NUMBER}){_TIMES}\)?(?: [a-z]{{1,12}}){{0,2}}? "
    r"(?:slow|longer|as (?:long|slow)|regress|faster|more time)",
    rf"(?:slower|slowdown|regression)[^\d.\n]{{1,20}}(?P<after>{_NUMBER}){_TIMES}(?![a-z\d])",
)
_COUNTERS: dict[Counter, re.Pattern[str]] = {
    "allocated": any_of(r"current_allocated_memory"),
    "driver": any_of(r"driver"),
    "process": any_of(r"\brss\b|maxrss|activity monitor|footprint|process memory|\bRAM\b"),
}
_LEVEL = any_of(r"\b(?:flat|stays?|constant|stable|same|level|not)\b")
_ROWS = 1000  # of pasted output; a rate is as clear from these as from more


def stated_rate(sentences: list[str]) -> float | None:
    found = next((found for sentence in sentences for pattern in _RATES if (found := pattern.search(sentence))), None)
    return _bytes(found) if found else None


def printed_rate(output: str) -> float | None:
    """From lines such as `step 50: rss 269.8 MB`, where one column counts steps and another grows."""
    rows = [row for line in output.split("\n")[:_ROWS] if (row := _row(line[:300]))]
    pairs = list(itertools.pairwise(row for row in rows if len(row[1]) == len(rows[-1][1])))
    if len(pairs) < 2 or any(later[0] <= earlier[0] for earlier, later in pairs):
        return None
    rate = max(median((b[1][n] - a[1][n]) / (b[0] - a[0]) for a, b in pairs) for n in range(len(rows[-1][1])))
    return float(round(rate)) if rate >= 1 else None


def growth(output: str) -> float:
    """How much the last figure of each line rises over the second half of the output, whatever its unit."""
    figures = [found[-1] for line in output.split("\n")[:_ROWS] if (found := re.findall(_NUMBER, line[:300]))]
    return _number(figures[-1]) - _number(figures[len(figures) // 2]) if figures else 0.0


def slowdown(sentences: list[str]) -> float | None:
    found = next(filter(None, map(_SLOWDOWN.search, sentences)), None)
    ratio = _number(found["ratio"] or found["after"]) if found else 0
    return ratio if ratio > 1 else None


def exhausted_counter(error: str) -> Counter | None:
    """An out-of-memory error says how much was in tensors, and how much elsewhere."""
    tensors, other = re.search(f"MPS allocated: {_SIZE}", error), re.search(f"other allocations: {_SIZE}", error)
    if not tensors or not other:
        return None
    return "allocated" if _bytes(tensors) > _bytes(other) else "driver"


def growing_counter(sentences: list[str]) -> Counter | None:
    return only_counter(" ".join(each for text in sentences for each in clauses(text) if not _LEVEL.search(each)))


def only_counter(text: str) -> Counter | None:
    named = [name for name, pattern in _COUNTERS.items() if pattern.search(text)]
    return named[0] if len(named) == 1 else None


def _row(line: str) -> tuple[float, list[float]] | None:
    sizes = [_bytes(found) for found in re.finditer(_SIZE, line, re.IGNORECASE)]
    step = re.search(_NUMBER, re.sub(_SIZE, "", line, flags=re.IGNORECASE))
    return (_number(step[0]), sizes) if step and sizes else None


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _bytes(size: re.Match[str]) -> float:
    """In powers of 1024, which is what people who write MB have nearly always divided by."""
    return float(_number(size["amount"]) * 1024 ** ("KMG".find(size["unit"][0].upper()) + 1))
