"""The programs of a thread as a reader meets them: numbered, each with its own verdict, or named as not run."""

from dataclasses import dataclass

from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.comment.words.rows import Quote
from triagebot.report.spec import OmittedCase, ReportedCase, ReproSpec
from triagebot.verdict import History, VerdictKind, kind_of

FIRST_LABEL = "the first program"
PRINTED_LINES, PRINTED_WIDTH = 8, 160


@dataclass(frozen=True)
class NumberedCase:
    number: int
    label: str
    title: str
    """Its number, label and verdict, safe to show."""
    result: Result
    kind: VerdictKind

    @property
    def name(self) -> str:
        return f"case {self.number}"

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


def cases_of(result: Result, quote: Quote) -> list[NumberedCase]:
    labels = [FIRST_LABEL, *(case.label for case in result.cases)]
    cases = []
    for number, (label, program) in enumerate(zip(labels, result.programs(), strict=True), 1):
        kind, shown_label = kind_of(program), label if number == 1 else quote(label)
        title = f"Case {number}, {shown_label}: {kind.replace('_', ' ')}"
        cases.append(NumberedCase(number, label, title, program, kind))
    return cases


def cases_not_run(spec: ReproSpec, result: Result) -> list[OmittedCase]:
    """Those that were left out of the job, and those that did not run on the first program's newest build."""
    first, *further = map(History, result.programs())
    omitted = []
    for case, history in zip(result.cases, further, strict=True):
        if not case.is_alternative and first.ran and all(build.name != first.newest.name for build in history.ran):
            reasons = [build.reason for build in case.builds if build.name == first.newest.name and build.reason]
            omitted.append(OmittedCase(label=case.label, reason=reasons[0] if reasons else "no build could run it"))
    answered = sum(not case.is_alternative for case in result.cases)
    for ignored in spec.cases[answered:]:
        omitted.append(OmittedCase(label=ignored.label, reason="this runner is too old to run further cases"))
    return omitted + spec.omitted_cases


def claim_about(program: Result, result: Result, spec: ReproSpec) -> Claim:
    """What the thread says of one of the result's programs."""
    position = result.programs().index(program)
    if position == 0:
        return spec
    case = result.cases[position - 1]
    if case.is_alternative:
        return next((reading for reading in spec.alternatives if reading.label == case.label), spec)
    return spec.cases[position - 1] if position <= len(spec.cases) else spec


def further_programs(spec: ReproSpec, result: Result) -> list[ReportedCase]:
    """The thread's further cases, and each other reading that ran with a program of its own."""
    followed = {case.label for case in result.cases if case.is_alternative}
    readings = [reading for reading in spec.alternatives if reading.label in followed and reading.code != spec.code]
    return [*spec.cases, *readings]
