"""The bot's side of `sweep`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from repro_runner.records.findings import Swept
from repro_runner.records.requests import BuildRequest, Sweep
from repro_runner.searches.grid import GridLine, lines_of, name_of, planned_points, whole_number
from triagebot.comment.searches.definition import Found, Json, SearchDefinition, counted
from triagebot.comment.searches.links import build_named
from triagebot.comment.searches.plots import Plot, plots_of, plots_png
from triagebot.comment.summary import build_summary
from triagebot.comment.words.rows import Quote, Row, row_of
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of

MAX_BOUNDARIES = 12  # more than this is no boundary, and the table says it better
MAX_STRETCHES = 8
PICTURE = "sweep.png"


class SweepDefinition(SearchDefinition[Swept]):
    summary = "Runs it with other values of its variables, and finds the boundary."
    arguments = "[C=1..8 ...]"
    default_builds = "failing"
    own_files = (PICTURE,)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Sweep:
        try:
            planned_points(program_of(spec), list(arguments))
        except ValueError as error:
            raise BadInput(str(error)) from None
        return Sweep(vary=list(arguments))

    def sentences(self, found: Found[Swept], quote: Quote) -> Iterator[str]:
        finding = found.finding
        if not finding.points:
            yield "Nothing was swept: no build ran it." if finding.ending == "finished" else "No point has run."
            return
        where = found.version(finding.build, quote)
        showing = sum(point.result.outcome == "shows" for point in finding.points)
        yield f"On {where} it shows at {showing} of {counted(len(finding.points), 'point')}."
        if len(finding.points) < finding.planned:
            yield f"Not run: {finding.planned - len(finding.points)} of {finding.planned} points."
        build = build_named(found.result, finding.build)
        if build and build.outcome != "shows":
            yield "With the report's own values it showed on no build, so this is the newest that ran."
        lines = [line for line in lines_of(finding.points) if line.edges]
        for line in lines[:MAX_BOUNDARIES]:
            yield _boundary(line, quote)
        if not lines:
            yield "There is no boundary among these values."

    def json(self, found: Found[Swept]) -> Json:
        finding, boundaries, points = found.finding, [], {}
        for line in lines_of(finding.points):
            for edge in line.edges:
                sides: Json = {point.result.outcome: name_of(point.values) for point in edge}
                boundaries.append({"variable": line.variable, **sides})
        for point in finding.points:
            points[name_of(point.values)] = {**build_summary(point.result), "values": point.values}
        return {"build": finding.build, "planned": finding.planned, "boundaries": boundaries, "points": points}

    def plots(self, found: Found[Swept]) -> list[Plot]:
        return plots_of(found.result)

    def files(self, found: Found[Swept]) -> dict[str, bytes]:
        plots = self.plots(found)
        return {PICTURE: plots_png(plots)} if plots else {}

    def table(self, found: Found[Swept], quote: Quote) -> tuple[str, list[Row]]:
        if not found.finding.points:
            return super().table(found, quote)
        return "Point", point_rows(found.finding, quote)

    def progress(self, found: Found[Swept], quote: Quote) -> Iterator[str]:
        if found.finding.planned:
            yield f"So far: {len(found.finding.points)} of {found.finding.planned} points."


def point_rows(finding: Swept, quote: Quote) -> list[Row]:
    return [row_of(point.result, quote(name_of(point.values)), quote) for point in finding.points]


def _boundary(line: GridLine, quote: Quote) -> str:
    working = [point for point in line.points if point.result.outcome in ("shows", "clear")]
    stretches = []
    for outcome, points in groupby(working, lambda point: point.result.outcome):
        values = _listed([point.values[line.variable] for point in points])
        stretches.append(f"{outcome} at {quote(f'{line.variable}={values}')}")
    others = f" with {quote(name_of(line.fixed))}" if line.fixed else ""
    return f"Boundary{others}: {'; '.join(stretches[:MAX_STRETCHES])}."


def _listed(values: list[str]) -> str:
    """Three or more consecutive numbers are written as a range."""
    numbers = [number for number in map(whole_number, values) if number is not None]
    is_range = len(values) == len(numbers) > 2 and numbers[-1] - numbers[0] == len(values) - 1
    return f"{values[0]}..{values[-1]}" if is_range else ",".join(values)


DEFINITION = SweepDefinition()
