"""The bot's side of `test`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Drafted, DraftRuns
from repro_runner.records.requests import BuildRequest, DraftTest
from triagebot.comment.searches.definition import CodeListing, Found, Json, SearchDefinition, counted, saved_inputs
from triagebot.comment.words.rows import Quote
from triagebot.report.spec import ReproSpec

FILE = "test_regression.py"


class DraftDefinition(SearchDefinition[Drafted]):
    summary = "Drafts a regression test, and runs it on a failing and a clear build."
    own_files = (FILE,)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> DraftTest:
        return DraftTest(title=spec.title, url=spec.url, arguments=spec.arguments, environment=spec.environment)

    def sentences(self, found: Found[Drafted], quote: Quote) -> Iterator[str]:
        finding = found.finding
        if not finding.test or not finding.bad:
            yield _why_there_is_none(found, quote)
            return
        yield _headline(found, finding.bad, quote)
        if finding.op:
            yield f"It calls {quote(finding.op)} alone, which shows the same bug as the report."
        if finding.files:
            yield "It reads the call's real inputs from its working folder. `triagebot test --out` saves them."
        if finding.lacks_value_check:
            yield "It has no assertion on the values, since none could be made to hold. Add one before it is merged."
        for runs in (finding.bad, finding.good):
            if runs and runs.runs:
                counts = f"failed in {runs.failed} and passed in {runs.passed} of {counted(runs.runs, 'run')}"
                ending = f": {quote(runs.message)}" if runs.message else "."
                yield f"On {found.version(runs.build, quote)} it {counts}{ending}"

    def json(self, found: Found[Drafted]) -> Json:
        finding = found.finding
        fields = finding.model_dump(exclude={"kind", "ending", "files"})
        return {**fields, "files": sorted(finding.files), "discriminates": finding.discriminates}

    def listings(self, found: Found[Drafted]) -> list[CodeListing]:
        test = found.finding.test
        return [CodeListing(FILE, "The drafted test", test)] if test else []

    def files(self, found: Found[Drafted]) -> dict[str, bytes]:
        return {**super().files(found), **saved_inputs(found.finding.files)}


def _why_there_is_none(found: Found[Drafted], quote: Quote) -> str:
    showing = [build for build in found.result.builds if build.outcome == "shows"]
    if not showing:
        return "No test was drafted: no build has shown the bug."
    where = found.version(showing[-1].name, quote)
    if found.finding.ending != "finished":
        return f"No test has been drafted yet, though the bug shows on {where}."
    symptom = found.result.symptom.replace("_", " ")
    return f"No test was drafted: the bug shows on {where}, but the runner has no test for this symptom ({symptom})."


def _headline(found: Found[Drafted], bad: DraftRuns, quote: Quote) -> str:
    finding = found.finding
    fails = f"The drafted test fails on {found.version(bad.build, quote)}"
    if finding.good and finding.discriminates:
        return f"{fails} and passes on {found.version(finding.good.build, quote)}."
    if finding.fails_on_bad and not finding.good:
        return f"{fails}. No build is clear, so it has never been seen to pass."
    if finding.ending != "finished":
        return "The drafted test has not been checked to the end."
    return "The drafted test does not tell a bad build from a good one. It needs work before it is used."


DEFINITION = DraftDefinition()
