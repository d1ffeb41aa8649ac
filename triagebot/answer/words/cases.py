"""The programs of a thread as a reader meets them: numbered, each with its own verdict."""

from dataclasses import dataclass

from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.answer.text import Text, quoted
from triagebot.report.spec import ReportedCase, ReproSpec
from triagebot.verdict import History, VerdictKind, kind_of

FIRST_LABEL = "the first program"
PRINTED_LINES, PRINTED_WIDTH = 8, 160


@dataclass(frozen=True)
class NumberedCase:
    number: int
    label: str
    result: Result
    kind: VerdictKind

    @property
    def name(self) -> Text:
        return Text("case {}", self.number)

    @property
    def title(self) -> Text:
        label = Text("the first program") if self.number == 1 else quoted(self.label)
        return Text("Case {}, {}: {:prose}", self.number, label, self.kind.replace("_", " "))

    @property
    def newest(self) -> BuildResult | None:
        history = History(self.result)
        return history.newest if history.ran else None

    @property
    def printed(self) -> str:
        """The last few lines that the newest build printed."""
        lines = self.newest.output.strip("\n").splitlines() if self.newest else []
        kept = [line if len(line) <= PRINTED_WIDTH else line[: PRINTED_WIDTH - 1] + "…" for line in lines]
        if len(kept) > PRINTED_LINES:
            kept = ["…", *kept[-PRINTED_LINES:]]
        return "\n".join(kept).rstrip()


def cases_of(result: Result) -> list[NumberedCase]:
    labels = [FIRST_LABEL, *(case.label for case in result.cases)]
    cases = []
    for number, (label, program) in enumerate(zip(labels, result.programs(), strict=True), 1):
        cases.append(NumberedCase(number, label, program, kind_of(program)))
    return cases


def claim_about(program: Result, result: Result, spec: ReproSpec) -> ReproSpec | ReportedCase:
    """Find what the thread says of one of the result's programs."""
    position = result.programs().index(program)
    if position == 0:
        return spec
    case = result.cases[position - 1]
    if case.is_alternative:
        return next((reading for reading in spec.alternatives if reading.label == case.label), spec)
    return spec.cases[position - 1] if position <= len(spec.cases) else spec


def further_programs(spec: ReproSpec, result: Result) -> list[ReportedCase]:
    """List the thread's further cases, and each other reading that ran with a program of its own."""
    followed = {case.label for case in result.cases if case.is_alternative}
    readings = [reading for reading in spec.alternatives if reading.label in followed and reading.code != spec.code]
    return [*spec.cases, *readings]
