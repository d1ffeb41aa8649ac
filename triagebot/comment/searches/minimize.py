"""The bot's side of `minimize`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Minimized
from repro_runner.records.requests import BuildRequest, Minimize
from triagebot.comment.searches.definition import CodeListing, Found, Json, SearchDefinition, counted
from triagebot.comment.summary import build_summary
from triagebot.comment.words.rows import Quote
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of
from triagebot.verdict import in_order

MINIMAL, UNVERIFIED = "minimal.py", "unverified.py"


class MinimizeDefinition(SearchDefinition[Minimized]):
    summary = "Cuts the code down while it shows the same bug."
    own_files = (MINIMAL, UNVERIFIED)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Minimize:
        return Minimize()

    def sentences(self, found: Found[Minimized], quote: Quote) -> Iterator[str]:
        finding = found.finding
        where = found.version(finding.build, quote)
        if finding.build is None:
            yield "Nothing was cut: no build has shown the bug."
        elif finding.program:
            sizes = f"from {finding.original_statements} to {counted(finding.statements, 'statement')}"
            yield f"Minimized {sizes}, verified on {where}."
            if finding.control:
                yield f"Like the original, it does not show on {quote(finding.control)}."
            else:
                yield "There was no clear build or CPU run to hold it against, so it is matched by its symptom alone."
        elif finding.lacks_control:
            yield "Nothing was cut: only a build without the bug could tell it from one that a cut brings."
        else:
            yield f"The original stands: no smaller program was verified on {where}."
        if finding.program and finding.op:
            yield f"It was cut from the isolated call of {quote(finding.op)}, which shows the same bug alone."
        if finding.unverified:
            yield "A smaller program showed the bug once, but was not verified."
        if finding.checks:
            yield f"It tried {counted(finding.checks, 'smaller program')}."

    def json(self, found: Found[Minimized]) -> Json:
        finding, row = found.finding, found.finding.result
        if row is None:
            ran = [build for build in in_order(found.result.builds) if build.outcome != "not_run"]
            row = ran[-1] if ran else None
        return {
            **finding.model_dump(include={"build", "control", "op", "statements", "original_statements", "checks"}),
            "outcome": row.outcome if row else "not_run",
            "is_smaller": finding.program is not None,
            "program": found.standalone(finding.program or program_of(found.spec)),
            "unverified": finding.unverified and found.standalone(finding.unverified),
            "result": row and build_summary(row),
        }

    def listings(self, found: Found[Minimized]) -> list[CodeListing]:
        program, unverified = found.finding.program, found.finding.unverified
        listings = []
        if program:
            listings.append(CodeListing(MINIMAL, "The smaller program", found.standalone(program)))
        if unverified:
            listings.append(CodeListing(UNVERIFIED, "The program that was not verified", found.standalone(unverified)))
        return listings

    def files(self, found: Found[Minimized]) -> dict[str, bytes]:
        """Where nothing was cut, `minimal.py` is the original."""
        return {MINIMAL: found.standalone(program_of(found.spec)).encode(), **super().files(found)}

    def progress(self, found: Found[Minimized], quote: Quote) -> Iterator[str]:
        if found.finding.checks:
            yield f"Smaller programs tried so far: {found.finding.checks}."
        else:
            yield from super().progress(found, quote)


DEFINITION = MinimizeDefinition()
