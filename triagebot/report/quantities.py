"""The figures that a report states: how fast memory grows, on which counter, and how much slower something is."""

import itertools
import re
from statistics import median

from repro_runner.contract import Counter

_NUMBER = r"(?<![\w.,])\d{1,15}(?:,\d{3}){0,5}(?:\.\d{1,9})?"
_SIZE = rf"(?P<amount>{_NUMBER}) ?(?P<unit>[KMG]i?B|bytes?|B)\b"
_STEP = r"(?:call|iter(?:ation)?|step|run|pass|loop|batch|epoch|forward|backward|trace|time|round|inference|invocation)"
_RATES = [
    re.compile(
        rf"{_SIZE}(?: [a-z]{{1,12}}){{0,4}}? ?(?:(?:/|per|each|every|an?) ?(?:[a-z]{{1,12}} )?{_STEP}|/it|each)\b", re.I
    ),
    re.compile(rf"\b(?:each|every|per) (?:[a-z`.]{{1,30}} )?{_STEP}\b[^\d.]{{1,50}}{_SIZE}", re.I),
]
_SLOWDOWN = re.compile(
    rf"(?P<ratio>{_NUMBER})(?: ?(?:x|×|times|-?fold)\)?)(?: [a-z]{{1,12}}){{0,2}}? (?:slow|longer|as (?:long|slow)|regress|faster|more time)"
    rf"|(?:slower|slowdown|regression)[^\d.\n]{{1,20}}(?P<after>{_NUMBER}) ?(?:x|×|times)(?![a-z\d])",
    re.I,
)
_COUNTERS: dict[Counter, str] = {
    "allocated": r"current_allocated_memory",
    "driver": r"driver",
    "process": r"\brss\b|maxrss|activity monitor|footprint|process memory|\bRAM\b",
}


def stated_rate(sentences: list[str]) -> float | None:
    found = next((found for sentence in sentences for pattern in _RATES if (found := pattern.search(sentence))), None)
    return _bytes(found["amount"], found["unit"]) or None if found else None


def printed_rate(output: str) -> float | None:
    """From lines such as `step 50: rss 269.8 MB`, where one column counts steps and another grows."""
    rows = [row for line in output.split("\n")[:1000] if (row := _row(line[:300]))]
    rows = [row for row in rows if len(row[1]) == len(rows[-1][1])]
    if len(rows) < 3 or any(later[0] <= earlier[0] for earlier, later in itertools.pairwise(rows)):
        return None
    columns = range(len(rows[0][1]))
    rates = [median((b[1][n] - a[1][n]) / (b[0] - a[0]) for a, b in itertools.pairwise(rows)) for n in columns]
    return float(round(max(rates))) if max(rates) >= 1 else None


def growth(output: str) -> float:
    """How much the last figure of each line rises over the second half of the output, whatever its unit."""
    figures = [found[-1] for line in output.split("\n")[:1000] if (found := re.findall(_NUMBER, line[:300]))]
    return _number(figures[-1]) - _number(figures[len(figures) // 2]) if figures else 0.0


def slowdown(sentences: list[str]) -> float | None:
    found = next(filter(None, map(_SLOWDOWN.search, sentences)), None)
    ratio = _number(found["ratio"] or found["after"]) if found else 0
    return ratio if ratio > 1 else None


def counter(sentences: list[str], code: str, error: str) -> Counter | None:
    """The one that is said to grow, or else the only one that the code reads."""
    if sizes := re.search(
        rf"MPS allocated: {_SIZE}, other allocations: (?P<other>{_NUMBER}) ?(?P<its>[KMG]i?B|bytes)", error
    ):
        return (
            "allocated" if _bytes(sizes["amount"], sizes["unit"]) > _bytes(sizes["other"], sizes["its"]) else "driver"
        )
    clauses = [clause for sentence in sentences for clause in re.split(r"[,;]|\b(?:but|while)\b", sentence)]
    moving = " ".join(c for c in clauses if not re.search(r"(?i)\b(?:flat|stays?|constant|stable|same|level|not)\b", c))
    for text in (moving, code):
        named = [name for name, pattern in _COUNTERS.items() if re.search(pattern, text, re.IGNORECASE)]
        if len(named) == 1:
            return named[0]
    return None


def _row(line: str) -> tuple[float, list[float]] | None:
    sizes = [_bytes(found["amount"], found["unit"]) for found in re.finditer(_SIZE, line, re.I)]
    step = re.search(_NUMBER, re.sub(_SIZE, "", line, flags=re.I))
    return (_number(step[0]), sizes) if step and sizes else None


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _bytes(amount: str, unit: str) -> float:
    """In powers of 1024, which is what people who write MB have nearly always divided by."""
    return float(_number(amount) * 1024 ** ("KMG".find(unit[0].upper()) + 1))
