"""The points of a sweep, and where along each variable the outcome changes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod

from repro_runner.program.values import parse_variations, suggest_variations, with_values
from repro_runner.records.base import MAX_POINTS, MAX_VARIABLES
from repro_runner.records.findings import Point

Values = dict[str, str]


def planned_points(program: str, texts: list[str]) -> list[Values]:
    """The grid of the given variations, or else the program's sizes and dtype one at a time. Raises ValueError."""
    if not texts:
        points = [{each.name: value} for each in suggest_variations(program) for value in each.values]
        if not points:
            raise ValueError("the program has no size or dtype to vary; name a variable and its values, as in C=1..8")
        return points
    variations = parse_variations(program, texts)
    count = prod(len(each.values) for each in variations)
    if count > MAX_POINTS or len(variations) > MAX_VARIABLES:
        raise ValueError(f"that is {count} points; a sweep takes {MAX_POINTS}, of up to {MAX_VARIABLES} variables")
    points = [dict(pairs) for pairs in product(*([(each.name, value) for value in each.values] for each in variations))]
    with_values(program, points[0])  # two names may stand for one value
    return points


def name_of(values: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def whole_number(value: str) -> int | None:
    return int(value) if re.fullmatch(r"-?[0-9]{1,18}", value) else None


@dataclass(frozen=True)
class GridLine:
    """The points that differ in one variable alone, in its order if it is a number."""

    variable: str
    fixed: Values
    points: list[Point]

    @property
    def values(self) -> list[str]:
        return [point.values[self.variable] for point in self.points]

    @property
    def edges(self) -> list[tuple[Point, Point]]:
        """Neighbours of which one shows and one is clear. Points that failed in another way are stepped over."""
        working = [point for point in self.points if point.result.outcome in ("shows", "clear")]
        return [(one, other) for one, other in pairwise(working) if one.result.outcome != other.result.outcome]


def lines_of(points: Sequence[Point]) -> list[GridLine]:
    lines: dict[tuple[str, str], GridLine] = {}
    for variable in dict.fromkeys(name for point in points for name in point.values):
        for point in (point for point in points if variable in point.values):
            fixed = {name: value for name, value in point.values.items() if name != variable}
            lines.setdefault((variable, name_of(fixed)), GridLine(variable, fixed, [])).points.append(point)
    for line in lines.values():
        if None not in map(whole_number, line.values):
            line.points.sort(key=lambda point: int(point.values[line.variable]))
    return list(lines.values())
