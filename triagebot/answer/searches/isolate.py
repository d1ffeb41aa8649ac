"""The bot's side of `isolate`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.base import Need
from repro_runner.records.checking import as_json
from repro_runner.records.evidence import Conditions
from repro_runner.records.findings import Isolated
from repro_runner.records.requests import BuildRequest, Isolate
from triagebot.answer.model import Block, Json, Listing, Table
from triagebot.answer.searches.definition import Found, SearchDefinition, saved_inputs
from triagebot.answer.summary import build_summary
from triagebot.answer.text import Text, joined, listed, prose
from triagebot.answer.words.kernels import where_to_look
from triagebot.answer.words.leaks import WHEN, allocation_note, relief_note
from triagebot.answer.words.rows import row_of
from triagebot.report.spec import ReproSpec

FILE = "isolated.py"
NEED_NAMES: dict[Need, Text] = {
    "dtype": Text("dtype"),
    "non_contiguous": Text("contiguity"),
    "rank": Text("rank"),
    "size": Text("size"),
    "storage_offset": Text("storage offset"),
}


class IsolateDefinition(SearchDefinition[Isolated]):
    summary = "Finds the one call that has the bug, and what it needs to show it."
    own_files = (FILE,)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Isolate:
        return Isolate()

    def sentences(self, found: Found[Isolated]) -> Iterator[Text]:
        finding, call = found.finding, found.finding.call
        if call is None:
            yield from _on_having_no_call(found)
            return
        yield Text("{} shows the bug alone on {}.", call.op, found.version(finding.build))
        if call.conditions:
            yield from _on_the_conditions(call.conditions)
        if call.bytes_per_call:
            yield Text("It keeps {:size} {}.", call.bytes_per_call, WHEN[call.leak_cause or "per_call"])
        if finding.control and found.result.symptom in ("exception", "crash", "hang"):
            # It may refuse the call there, which is no pass.
            yield Text("The same program does not fail in that way on {:prose}.", finding.control)
        elif finding.control:
            yield Text("The same program passes on {:prose}.", finding.control)
        else:
            yield Text("No build is clear, so the program has never been seen to pass.")
        if call.files:
            yield Text("Random inputs do not show it, so it reads the real ones. `triagebot isolate --out` saves them.")

    def pointers(self, found: Found[Isolated]) -> Iterator[Text]:
        for build in found.result.builds:
            if build.name == found.finding.build:
                yield from filter(None, [relief_note(build, found.result.device), allocation_note(build)])
        yield from where_to_look(found.result)

    def json(self, found: Found[Isolated]) -> Json:
        finding, call = found.finding, found.finding.call
        conditions = call.conditions if call else None
        return {
            **finding.model_dump(include={"build", "control", "reason", "suspects"}),
            "op": call and call.op,
            "outcome": finding.result.outcome if call and finding.result else "not_run",
            "needs": sorted(conditions.needs) if conditions else None,
            "conditions": conditions and as_json(conditions),
            "inputs": call and call.inputs,
            "program": call and call.program,
            "files": sorted(call.files) if call else [],
            "result": finding.result and build_summary(finding.result),
        }

    def listings(self, found: Found[Isolated]) -> list[Listing]:
        call = found.finding.call
        return [Listing(call.program, Text("The isolated call"), file=FILE)] if call else []

    def evidence(self, found: Found[Isolated]) -> Iterator[Block]:
        yield from super().evidence(found)
        finding = found.finding
        if finding.call and finding.result:
            yield Table([row_of(finding.result, finding.build or "")])

    def files(self, found: Found[Isolated]) -> dict[str, bytes]:
        call = found.finding.call
        return {**super().files(found), **saved_inputs(call.files if call else {})}

    def progress(self, found: Found[Isolated]) -> Iterator[Text]:
        if found.finding.call:
            yield Text("{} shows the bug alone. Its dtype, layout and size are being varied.", found.finding.call.op)
        else:
            yield from super().progress(found)


def _on_having_no_call(found: Found[Isolated]) -> Iterator[Text]:
    finding = found.finding
    if finding.build is None:
        yield Text("Nothing was isolated: no build has shown the bug.")
        return
    where = found.version(finding.build)
    if finding.ending != "finished":
        yield Text("No call has been isolated yet, though the bug shows on {}.", where)
        return
    yield Text("No single call was found to show the bug on {}.", where)
    if finding.reason:
        yield Text("That is because {:prose}.", finding.reason)
    if finding.suspects:
        yield Text("The ops under suspicion are {}.", listed(finding.suspects))
    yield Text("`minimize` can cut the whole program down instead.")


def _on_the_conditions(conditions: Conditions) -> Iterator[Text]:
    clauses = list(_needed(conditions))
    idle = [name for need, name in NEED_NAMES.items() if need not in conditions.needs + conditions.untried]
    if clauses:
        yield Text("It shows {}.", joined(clauses, "; "))
    if idle:
        yield Text("It does not depend on {}.", listed(idle, "or"))
    if conditions.untried:
        yield Text("Varying its {} gave no answer.", listed([NEED_NAMES[need] for need in conditions.untried]))


def _needed(conditions: Conditions) -> Iterator[Text]:
    needs = conditions.needs
    if "non_contiguous" in needs:
        yield Text("only when non-contiguous")
    if "storage_offset" in needs:
        yield Text("only with a storage offset")
    dtypes = listed([prose(dtype) for dtype in conditions.dtypes])
    if "dtype" in needs:
        yield Text("only in {}", dtypes or Text("this dtype"))
    elif needs and len(conditions.dtypes) > 1:
        yield Text("in {}", dtypes)
    if "rank" in needs:
        yield Text("only at rank {}", listed(conditions.ranks)) if conditions.ranks else Text("only at this rank")
    if "size" in needs:
        least = conditions.least_elements
        yield Text("from {:,} elements", least) if least else Text("only at this size")


DEFINITION = IsolateDefinition()
