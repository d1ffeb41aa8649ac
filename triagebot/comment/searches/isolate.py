"""The bot's side of `isolate`."""

from collections.abc import Iterator, Sequence

from repro_runner.records.base import Need
from repro_runner.records.checking import as_json
from repro_runner.records.evidence import Conditions
from repro_runner.records.findings import Isolated
from repro_runner.records.requests import BuildRequest, Isolate
from triagebot.comment.searches.definition import CodeListing, Found, Json, SearchDefinition, saved_inputs
from triagebot.comment.summary import build_summary
from triagebot.comment.text.prose import prose
from triagebot.comment.text.units import size
from triagebot.comment.words.kernels import where_to_look
from triagebot.comment.words.rows import Quote
from triagebot.report.spec import ReproSpec

FILE = "isolated.py"
NEED_NAMES: dict[Need, str] = {
    "dtype": "dtype",
    "non_contiguous": "contiguity",
    "rank": "rank",
    "size": "size",
    "storage_offset": "storage offset",
}


class IsolateDefinition(SearchDefinition[Isolated]):
    summary = "Finds the one call that has the bug, and what it needs to show it."
    own_files = (FILE,)

    def request(self, spec: ReproSpec, arguments: Sequence[str], builds: list[BuildRequest] | None) -> Isolate:
        return Isolate()

    def sentences(self, found: Found[Isolated], quote: Quote) -> Iterator[str]:
        finding, call = found.finding, found.finding.call
        if call is None:
            yield from _on_having_no_call(found, quote)
            return
        yield f"{quote(call.op)} shows the bug alone on {found.version(finding.build, quote)}."
        if call.conditions:
            yield from _on_the_conditions(call.conditions, quote)
        if call.bytes_per_call:
            yield f"Each call leaks {size(call.bytes_per_call)}."
        if finding.control and found.result.symptom in ("exception", "crash", "hang"):
            # It may refuse the call there, which is no pass.
            yield f"The same program does not fail in that way on {prose(finding.control, quote)}."
        elif finding.control:
            yield f"The same program passes on {prose(finding.control, quote)}."
        else:
            yield "No build is clear, so the program has never been seen to pass."
        if call.files:
            yield "Random inputs do not show it, so it reads the real ones. `triagebot isolate --out` saves them."

    def pointers(self, found: Found[Isolated], quote: Quote) -> Iterator[str]:
        yield from where_to_look(found.result, quote)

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

    def listings(self, found: Found[Isolated]) -> list[CodeListing]:
        call = found.finding.call
        return [CodeListing(FILE, "The isolated call", call.program)] if call else []

    def files(self, found: Found[Isolated]) -> dict[str, bytes]:
        call = found.finding.call
        return {**super().files(found), **saved_inputs(call.files if call else {})}

    def progress(self, found: Found[Isolated], quote: Quote) -> Iterator[str]:
        if found.finding.call:
            yield f"{quote(found.finding.call.op)} shows the bug alone. Its dtype, layout and size are being varied."
        else:
            yield from super().progress(found, quote)


def _on_having_no_call(found: Found[Isolated], quote: Quote) -> Iterator[str]:
    finding = found.finding
    if finding.build is None:
        yield "Nothing was isolated: no build has shown the bug."
        return
    where = found.version(finding.build, quote)
    if finding.ending != "finished":
        yield f"No call has been isolated yet, though the bug shows on {where}."
        return
    yield f"No single call was found to show the bug on {where}."
    if finding.reason:
        yield f"That is because {prose(finding.reason, quote)}."
    if finding.suspects:
        yield f"The ops under suspicion are {_joined([quote(op) for op in finding.suspects])}."
    yield "`minimize` can cut the whole program down instead."


def _on_the_conditions(conditions: Conditions, quote: Quote) -> Iterator[str]:
    clauses = list(_needed(conditions, quote))
    idle = [name for need, name in NEED_NAMES.items() if need not in conditions.needs + conditions.untried]
    if clauses:
        yield f"It shows {'; '.join(clauses)}."
    if idle:
        yield f"It does not depend on {_joined(idle, 'or')}."
    if conditions.untried:
        yield f"Varying its {_joined([NEED_NAMES[need] for need in conditions.untried])} gave no answer."


def _needed(conditions: Conditions, quote: Quote) -> Iterator[str]:
    needs = conditions.needs
    if "non_contiguous" in needs:
        yield "only when non-contiguous"
    if "storage_offset" in needs:
        yield "only with a storage offset"
    dtypes = _joined([prose(dtype, quote) for dtype in conditions.dtypes])
    if "dtype" in needs:
        yield f"only in {dtypes or 'this dtype'}"
    elif needs and len(conditions.dtypes) > 1:
        yield f"in {dtypes}"
    if "rank" in needs:
        ranks = _joined([str(rank) for rank in conditions.ranks])
        yield f"only at rank {ranks}" if ranks else "only at this rank"
    if "size" in needs:
        yield f"from {conditions.least_elements:,} elements" if conditions.least_elements else "only at this size"


def _joined(words: Sequence[str], conjunction: str = "and") -> str:
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


DEFINITION = IsolateDefinition()
