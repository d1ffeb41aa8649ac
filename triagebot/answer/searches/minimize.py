"""The bot's side of `minimize`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.findings import Minimized
from repro_runner.records.requests import BuildRequest, Minimize
from triagebot.answer.model import Block, Folded, Json, Listing, Table
from triagebot.answer.searches.definition import Found, SearchDefinition
from triagebot.answer.summary import build_summary
from triagebot.answer.text import Text, counted
from triagebot.answer.words.rows import row_of
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of
from triagebot.verdict import in_order

MINIMAL, UNVERIFIED = "minimal.py", "unverified.py"


class MinimizeDefinition(SearchDefinition[Minimized]):
    summary = "Cuts the code down while it shows the same bug."
    own_files = (MINIMAL, UNVERIFIED)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Minimize:
        return Minimize()

    def sentences(self, found: Found[Minimized]) -> Iterator[Text]:
        finding = found.finding
        where = found.version(finding.build)
        if finding.build is None:
            yield Text("Nothing was cut: no build has shown the bug.")
        elif finding.program:
            statements = counted(finding.statements, "statement")
            yield Text("Minimized from {} to {}, verified on {}.", finding.original_statements, statements, where)
            if finding.control:
                yield Text("Like the original, it does not show on {}.", finding.control)
            else:
                yield Text(
                    "There was no clear build or CPU run to hold it against, so it is matched by its symptom alone."
                )
        elif finding.lacks_control:
            yield Text("Nothing was cut: only a build without the bug could tell it from one that a cut brings.")
        else:
            yield Text("The original stands: no smaller program was verified on {}.", where)
        if finding.program and finding.op:
            yield Text("It was cut from the isolated call of {}, which shows the same bug alone.", finding.op)
        if finding.unverified:
            yield Text("A smaller program showed the bug once, but was not verified.")
        if finding.checks:
            yield Text("It tried {}.", counted(finding.checks, "smaller program"))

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

    def listings(self, found: Found[Minimized]) -> list[Listing]:
        program, unverified = found.finding.program, found.finding.unverified
        listings = []
        if program:
            listings.append(Listing(found.standalone(program), Text("The smaller program"), file=MINIMAL))
        if unverified:
            listings.append(
                Listing(found.standalone(unverified), Text("The program that was not verified"), file=UNVERIFIED)
            )
        return listings

    def evidence(self, found: Found[Minimized]) -> Iterator[Block]:
        finding = found.finding
        for listing in self.listings(found):
            if listing.file == UNVERIFIED:
                yield Folded(listing.heading, [Listing(listing.code)])
                continue
            yield Listing(listing.code)
            if finding.result:
                yield Table([row_of(finding.result, finding.build or "")])

    def files(self, found: Found[Minimized]) -> dict[str, bytes]:
        """Give the programs. Where nothing was cut, `minimal.py` is the original."""
        return {MINIMAL: found.standalone(program_of(found.spec)).encode(), **super().files(found)}

    def progress(self, found: Found[Minimized]) -> Iterator[Text]:
        if found.finding.checks:
            yield Text("Smaller programs tried so far: {}.", found.finding.checks)
        else:
            yield from super().progress(found)


DEFINITION = MinimizeDefinition()
