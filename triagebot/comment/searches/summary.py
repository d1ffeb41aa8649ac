"""A finding as the JSON that `--json` prints."""

from typing import Any

from repro_runner.contract import Bisected, Drafted, Minimized, Result, Swept
from repro_runner.program.standalone import standalone
from repro_runner.searches.grid import lines_of, name_of
from repro_runner.terminal import printable
from triagebot.comment.searches.links import MainCommit, compare_link, version_of
from triagebot.comment.searches.wording import sentences
from triagebot.comment.summary import build_summary
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of
from triagebot.verdict import in_order

Json = dict[str, Any]


def finding_summary(spec: ReproSpec, result: Result, main_commit: MainCommit) -> Json:
    match finding := result.finding:
        case Bisected():
            own = _bisected(finding, result, main_commit)
        case Swept():
            own = _swept(finding)
        case Minimized():
            own = _minimized(finding, spec, result)
        case Drafted():
            own = {**finding.model_dump(exclude={"kind", "ending"}), "discriminates": finding.discriminates}
        case _:
            own = {}
    headline, *notes = sentences(result, printable)
    return {
        "headline": headline,
        "notes": notes,
        "ending": finding and finding.ending,
        **own,
        "symptom": result.symptom,
        "builds": {build.name: build_summary(build) for build in in_order(result.builds)},
        "machine": result.machine.model_dump(),
    }


def _bisected(finding: Bisected, result: Result, main_commit: MainCommit) -> Json:
    link = compare_link(result, main_commit)
    return {
        "change": finding.change,
        "before": version_of(result, finding.before),
        "after": version_of(result, finding.after),
        "confirmed": finding.confirmed,
        "unresolved": finding.unresolved,
        "releases": finding.releases and [version_of(result, name) for name in finding.releases],
        "builds_tried": len(result.builds),
        "compare_url": link and link.url,
    }


def _swept(finding: Swept) -> Json:
    edges = [(line.variable, edge) for line in lines_of(finding.points) for edge in line.edges]
    return {
        "build": finding.build,
        "planned": finding.planned,
        "boundaries": [
            {"variable": variable, **{point.result.outcome: name_of(point.values) for point in edge}}
            for variable, edge in edges
        ],
        "points": {
            name_of(point.values): {**build_summary(point.result), "values": point.values} for point in finding.points
        },
    }


def _minimized(finding: Minimized, spec: ReproSpec, result: Result) -> Json:
    def alone(program: str) -> str:
        return standalone(program, spec.arguments, spec.environment)

    ran = [build for build in in_order(result.builds) if build.outcome != "not_run"]
    row = finding.result or next(reversed(ran), None)
    return {
        **finding.model_dump(include={"build", "control", "statements", "original_statements", "checks"}),
        "outcome": row.outcome if row else "not_run",
        "is_smaller": finding.program is not None,
        "program": alone(finding.program or program_of(spec)),
        "unverified": finding.unverified and alone(finding.unverified),
        "result": row and build_summary(row),
    }
