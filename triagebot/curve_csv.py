"""Memory curves as CSV: a column `iteration`, and `allocated_bytes`, `driver_bytes` or `process_bytes`."""

import csv
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from repro_runner.judge.trend import Trend, judge
from repro_runner.records.base import COUNTERS, Counter, LeakPattern
from repro_runner.records.evidence import Curve
from triagebot.decoding import decoded
from triagebot.errors import BadInput

ITERATION = "iteration"
COLUMNS: dict[str, Counter] = {f"{counter}_bytes": counter for counter in COUNTERS}
DELIMITERS = ",;\t|"
# Three digits after a point could as well be a group of thousands, so 1.000 is refused and 1.0 is not.
NUMBER = re.compile(r"\+?\d{1,19}(\.0{1,2}|\.0{4,})?|\d(\.\d{1,19})?[eE]\+?[01]?\d", re.ASCII)
GROUPED = re.compile(r"\d{1,3}([,.' \u00a0\u202f])\d{3}(\1\d{3}){1,4}", re.ASCII)
SPREADSHEET_ERROR = re.compile(r"#[^\s#]+[!?]|#N/?[A-Z]{1,2}")  # in any language: #REF!, #BEZUG!, #N/A, #NV
TOO_NARROW = re.compile("#+")

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Samples:
    """A file's curve. Unlike a Curve in a Result, it may be of any length."""

    iterations: list[int]
    counters: dict[Counter, list[int]]


def as_judged(curve: Curve, pattern: LeakPattern | None) -> Curve:
    """Leave out the plateau that our own repetition of the loop brings to a cache, so that `judge` agrees."""
    if pattern != "keyed_by_shape" or not curve.repeated_from:
        return curve
    end = bisect_right(curve.iterations, curve.repeated_from)
    counters = {counter: values[:end] for counter, values in curve.counters.items()}
    return replace(curve, iterations=curve.iterations[:end], counters=counters, repeated_from=None)


def write_curve(path: Path, curve: Curve) -> None:
    columns = {name: curve.counters[counter] for name, counter in COLUMNS.items() if counter in curve.counters}
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([ITERATION, *columns])
        writer.writerows(zip(curve.iterations, *columns.values(), strict=True))


def read_curve(path: Path) -> Samples:
    """Read a curve, also as a spreadsheet saves it. Other columns are ignored. Raises BadInput."""
    try:
        return _samples(*_table(_text(path.read_bytes())))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (ValueError, csv.Error) as error:
        raise BadInput(f"{path}: {error}") from error


def _text(data: bytes) -> str:
    text = decoded(data)
    if text is None:
        raise ValueError("not a text file; save it as CSV")
    if not text.strip():
        raise ValueError("the file is empty")
    return text


def _table(text: str) -> tuple[list[str], list[Row]]:
    """The header and the rows under it, by the first delimiter that gives a header."""
    for delimiter in DELIMITERS:
        rows = _rows(text, delimiter)
        for _, cells in rows:
            header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if ITERATION in header and COLUMNS.keys() & header:
                return header, list(rows)
    raise ValueError(f"no header with `{ITERATION}` and one of {', '.join(COLUMNS)}")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not _is_comment(cells):
            yield reader.line_num, cells


def _is_comment(cells: list[str]) -> bool:
    """Tell a remark from a sample whose first cell begins with `#`, as `#REF!` or a column that is too narrow does."""
    first, *others = cells
    has_values = any(pattern.fullmatch(cell) for cell in others for pattern in (NUMBER, GROUPED, TOO_NARROW))
    return first.startswith("#") and not has_values and not SPREADSHEET_ERROR.fullmatch(first)


def _samples(header: list[str], rows: list[Row]) -> Samples:
    if not rows:
        raise ValueError("no samples under the header")
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, but the header has {len(header)}")
    iterations = _numbers(ITERATION, _column(ITERATION, header, rows))
    for (line, _), earlier, later in zip(rows[1:], iterations, iterations[1:], strict=False):
        if later <= earlier:
            raise ValueError(f"line {line}: iteration {later} follows {earlier}, but iterations must rise")
    columns = {name: _column(name, header, rows) for name in COLUMNS if name in header}
    counters = {COLUMNS[name]: _numbers(name, cells) for name, cells in columns.items() if any(cells.values())}
    if not counters:
        raise ValueError(f"no values under {', '.join(columns)}")
    return Samples(iterations, counters)


def _column(name: str, header: list[str], rows: list[Row]) -> dict[int, str]:
    if header.count(name) > 1:
        raise ValueError(f"the header has `{name}` twice")
    index = header.index(name)
    return {line: cells[index] if index < len(cells) else "" for line, cells in rows}


def _numbers(name: str, cells: dict[int, str]) -> list[int]:
    numbers = []
    for line, cell in cells.items():
        digits = re.sub(r"\D", "", cell) if GROUPED.fullmatch(cell) else cell
        if not NUMBER.fullmatch(digits):
            raise ValueError(f"line {line}: {name} is {cell[:40]!r}; write a whole number in plain digits")
        numbers.append(int(Decimal(digits)))
    return numbers


def judge_curve(path: Path | str) -> Trend:
    """Judge whether a curve leaks. The file is a CSV of iterations and byte counters, as `run --out` writes them."""
    samples = read_curve(Path(path))
    return judge(samples.iterations, samples.counters)
