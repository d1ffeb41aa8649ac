"""The bot's side of `test`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Drafted, DraftRuns
from repro_runner.records.requests import BuildRequest, DraftTest
from triagebot.answer.model import Json, Listing
from triagebot.answer.searches.definition import Found, SearchDefinition, saved_inputs
from triagebot.answer.text import Text, counted
from triagebot.report.spec import ReproSpec

FILE = "test_regression.py"


class RegressionTestDefinition(SearchDefinition[Drafted]):
    summary = "Drafts a regression test, and runs it on a failing and a clear build."
    own_files = (FILE,)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> DraftTest:
        return DraftTest(title=spec.title, url=spec.url, arguments=spec.arguments, environment=spec.environment)

    def sentences(self, found: Found[Drafted]) -> Iterator[Text]:
        finding = found.finding
        if not finding.test or not finding.bad:
            yield _why_there_is_none(found)
            return
        yield _headline(found, finding.bad)
        if finding.op:
            yield Text("It calls {} alone, which shows the same bug as the report.", finding.op)
        if finding.files:
            yield Text("It reads the call's real inputs from its working folder. `triagebot test --out` saves them.")
        if finding.lacks_value_check:
            yield Text(
                "It has no assertion on the values, since none could be made to hold. Add one before it is merged."
            )
        for runs in (finding.bad, finding.good):
            if runs and runs.runs:
                yield Text(
                    "On {build} it failed in {failed} and passed in {passed} of {runs}{ending}",
                    build=found.version(runs.build),
                    failed=runs.failed,
                    passed=runs.passed,
                    runs=counted(runs.runs, "run"),
                    ending=Text(": {}", runs.message) if runs.message else Text("."),
                )

    def json(self, found: Found[Drafted]) -> Json:
        finding = found.finding
        fields = finding.model_dump(exclude={"kind", "ending", "files"})
        return {**fields, "files": sorted(finding.files), "discriminates": finding.discriminates}

    def listings(self, found: Found[Drafted]) -> list[Listing]:
        test = found.finding.test
        return [Listing(test, Text("The drafted test"), file=FILE)] if test else []

    def files(self, found: Found[Drafted]) -> dict[str, bytes]:
        return {**super().files(found), **saved_inputs(found.finding.files)}


def _why_there_is_none(found: Found[Drafted]) -> Text:
    showing = [build for build in found.result.builds if build.outcome == "shows"]
    if not showing:
        return Text("No test was drafted: no build has shown the bug.")
    where = found.version(showing[-1].name)
    if found.finding.ending != "finished":
        return Text("No test has been drafted yet, though the bug shows on {}.", where)
    return Text(
        "No test was drafted: the bug shows on {where}, but the runner has no test for this symptom ({symptom:prose}).",
        where=where,
        symptom=found.result.symptom.replace("_", " "),
    )


def _headline(found: Found[Drafted], bad: DraftRuns) -> Text:
    finding = found.finding
    fails = Text("The drafted test fails on {}", found.version(bad.build))
    if finding.good and finding.discriminates:
        return Text("{} and passes on {}.", fails, found.version(finding.good.build))
    if finding.fails_on_bad and not finding.good:
        return Text("{}. No build is clear, so it has never been seen to pass.", fails)
    if finding.ending != "finished":
        return Text("The drafted test has not been checked to the end.")
    return Text("The drafted test does not tell a bad build from a good one. It needs work before it is used.")


DEFINITION = RegressionTestDefinition()
