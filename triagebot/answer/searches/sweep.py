"""The bot's side of `sweep`."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from repro_runner.records.findings import Swept
from repro_runner.records.requests import BuildRequest, Sweep
from repro_runner.searches.grid import GridLine, lines_of, name_of, planned_points, whole_number
from triagebot.answer.model import Block, Diagram, Folded, Json, Row, Table
from triagebot.answer.searches.definition import Found, SearchDefinition
from triagebot.answer.searches.links import build_named
from triagebot.answer.searches.plots import plots_of, plots_png
from triagebot.answer.summary import build_summary
from triagebot.answer.text import Text, counted, joined
from triagebot.answer.words.rows import row_of
from triagebot.errors import BadInput
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of

MAX_BOUNDARIES = 12  # more than this is no boundary, and the table says it better
MAX_STRETCHES = 8
MAX_DIAGRAMS = 3
MAX_UNFOLDED_POINTS = 12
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

    def sentences(self, found: Found[Swept]) -> Iterator[Text]:
        finding = found.finding
        if not finding.points:
            yield (
                Text("Nothing was swept: no build ran it.")
                if finding.ending == "finished"
                else Text("No point has run.")
            )
            return
        where = found.version(finding.build)
        showing = sum(point.result.outcome == "shows" for point in finding.points)
        yield Text("On {} it shows at {} of {}.", where, showing, counted(len(finding.points), "point"))
        if len(finding.points) < finding.planned:
            yield Text("Not run: {} of {} points.", finding.planned - len(finding.points), finding.planned)
        build = build_named(found.result, finding.build)
        if build and build.outcome != "shows":
            yield Text("With the report's own values it showed on no build, so this is the newest that ran.")
        lines = [line for line in lines_of(finding.points) if line.edges]
        for line in lines[:MAX_BOUNDARIES]:
            yield _boundary(line)
        if not lines:
            yield Text("There is no boundary among these values.")

    def json(self, found: Found[Swept]) -> Json:
        finding, boundaries, points = found.finding, [], {}
        for line in lines_of(finding.points):
            for edge in line.edges:
                sides: Json = {point.result.outcome: name_of(point.values) for point in edge}
                boundaries.append({"variable": line.variable, **sides})
        for point in finding.points:
            points[name_of(point.values)] = {**build_summary(point.result), "values": point.values}
        return {"build": finding.build, "planned": finding.planned, "boundaries": boundaries, "points": points}

    def evidence(self, found: Found[Swept]) -> Iterator[Block]:
        for plot in plots_of(found.result)[:MAX_DIAGRAMS]:
            yield Diagram(plot.mermaid())
        points = found.finding.points
        if len(points) > MAX_UNFOLDED_POINTS:
            yield Folded(Text("All {} points", len(points)), [self.table(found)])
        elif points:
            yield self.table(found)

    def files(self, found: Found[Swept]) -> dict[str, bytes]:
        plots = plots_of(found.result)
        return {PICTURE: plots_png(plots)} if plots else {}

    def table(self, found: Found[Swept]) -> Table:
        if not found.finding.points:
            return super().table(found)
        return Table(point_rows(found.finding), Text("Point"))

    def progress(self, found: Found[Swept]) -> Iterator[Text]:
        if found.finding.planned:
            yield Text("So far: {} of {} points.", len(found.finding.points), found.finding.planned)


def point_rows(finding: Swept) -> list[Row]:
    return [row_of(point.result, name_of(point.values)) for point in finding.points]


def _boundary(line: GridLine) -> Text:
    working = [point for point in line.points if point.result.outcome in ("shows", "clear")]
    stretches = []
    for outcome, points in groupby(working, lambda point: point.result.outcome):
        values = _listed([point.values[line.variable] for point in points])
        stretches.append(Text("{:prose} at {}", outcome, f"{line.variable}={values}"))
    others = Text(" with {}", name_of(line.fixed)) if line.fixed else Text()
    return Text("Boundary{}: {}.", others, joined(stretches[:MAX_STRETCHES], "; "))


def _listed(values: list[str]) -> str:
    """Join the values, or write three or more consecutive numbers as a range."""
    numbers = [number for number in map(whole_number, values) if number is not None]
    is_range = len(values) == len(numbers) > 2 and numbers[-1] - numbers[0] == len(values) - 1
    return f"{values[0]}..{values[-1]}" if is_range else ",".join(values)


DEFINITION = SweepDefinition()
