"""From the runs on both wheels to `fixes`, `does_not_fix` or `cannot_tell`, by the rules in docs/pull-requests.md."""

from collections.abc import Sequence
from typing import Literal

from repro_runner.contract import BuildResult, Record, Result
from triagebot.pulls.check import BASE, HEAD, PullCheck
from triagebot.pulls.finding import short
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, Verdict, VerdictKind, decide, verdict_without_running

AnswerKind = Literal["fixes", "does_not_fix", "cannot_tell"]
Finding = tuple[AnswerKind, str]

_WORST_FIRST: tuple[AnswerKind, ...] = ("does_not_fix", "cannot_tell", "fixes")
_BY_VERDICT: dict[VerdictKind, Finding] = {
    "reproducible": ("does_not_fix", "it still shows on the head"),
    "regressed": ("does_not_fix", "it shows on the head, and not on the base"),
    "improved": ("does_not_fix", "the head still leaks, at under half the rate of the base"),
    "partly_fixed": ("does_not_fix", "it is gone in part, and still shows on the head in another case or variant"),
    "changed": ("does_not_fix", "it shows on the base, and the head gives a wrong result or fails in another way"),
    "explained": ("cannot_tell", "the symptom goes away with no change to torch, so it tests no fix"),
    "not_reproduced": ("cannot_tell", "the base does not show it here, so there was nothing to compare"),
    **dict.fromkeys(FIXED, ("fixes", "it shows on the base, and is gone on the head")),
}
_UNSETTLED: Finding = ("cannot_tell", "these runs do not settle it")


class IssueAnswer(Record):
    number: int
    result: AnswerKind
    reason: str
    """In our own words, and safe to post."""
    detail: str = ""
    """What somebody else said of it, such as the runner or GitHub. It has to be quoted."""
    spec: ReproSpec | None = None
    verdict: Verdict | None = None
    """On the two wheels. It is never the issue's own."""


def unanswered(number: int, why: str) -> IssueAnswer:
    """For an issue that could not be read, or whose job failed. `why` may be anybody's text."""
    return IssueAnswer(number=number, result="cannot_tell", reason="it was not run", detail=why)


def answer_for(number: int, spec: ReproSpec, results: Sequence[Result], check: PullCheck) -> IssueAnswer:
    """`results` has one Result for each machine, and the worst machine decides."""
    if not results:
        verdict = verdict_without_running(spec, forced=spec.in_scope)
        return unanswered(number, _why_not_run(spec)).model_copy(update={"spec": spec, "verdict": verdict})
    verdict = decide(spec, [as_asked(result, check) for result in results], forced=True)
    findings = [_finding(machine.kind, machine.result) for machine in verdict.machines]
    kind, reason = min(findings, key=lambda finding: _WORST_FIRST.index(finding[0]))
    if verdict.deciding is None:
        kind, reason = "cannot_tell", "the report has no program of its own that shows the bug"
    absent = [build for machine in verdict.machines for build in machine.result.builds if build.outcome == "not_run"]
    detail = absent[0].reason if absent and kind == "cannot_tell" else ""
    return IssueAnswer(number=number, result=kind, reason=reason, detail=detail, spec=spec, verdict=verdict)


def as_asked(result: Result, check: PullCheck) -> Result:
    """With exactly the base and the head, in that order. One whose torch is from another commit counts as not run."""
    cases = [case.model_copy(update={"builds": _base_and_head(case.builds, check)}) for case in result.cases]
    return result.model_copy(update={"builds": _base_and_head(result.builds, check), "cases": cases})


def of_commit(build: BuildResult, commit: str) -> BuildResult:
    """The build, or a `not_run` row if its torch does not report that commit."""
    if build.outcome == "not_run" or build.commit == commit:
        return build
    reported = f"commit {short(build.commit)}" if build.commit else "no commit"
    reason = f"its torch reports {reported}, not {short(commit)}"
    return BuildResult(name=build.name, position=build.position, outcome="not_run", reason=reason)


def _base_and_head(builds: Sequence[BuildResult], check: PullCheck) -> list[BuildResult]:
    by_name = {build.name: build for build in builds}
    rows = []
    for position, (name, wheel) in enumerate(check.builds.items()):
        build = by_name.get(name) or BuildResult(name=name, outcome="not_run", reason="the runner gave no result")
        rows.append(of_commit(build.model_copy(update={"position": position}), wheel.commit))
    return rows


def _finding(kind: VerdictKind, result: Result) -> Finding:
    """The verdict decides, once both wheels have run. A case that showed on the base has to run on the head too."""
    programs = [{build.name: build.outcome for build in program.builds} for program in result.programs()]
    if programs[0][HEAD] == "not_run":
        return "cannot_tell", "the head could not be run"
    shows_on_head = any(outcomes[HEAD] == "shows" for outcomes in programs)
    if {BASE: "shows", HEAD: "not_run"} in programs and not shows_on_head:
        return "cannot_tell", "a case that shows on the base could not be run on the head"
    finding = _BY_VERDICT.get(kind, _UNSETTLED)
    if programs[0][BASE] == "not_run":
        return "cannot_tell", "the base could not be run" + (", though it shows on the head" if shows_on_head else "")
    if kind == "reproducible" and all(outcomes[BASE] != "shows" for outcomes in programs):
        return _BY_VERDICT["regressed"]
    return finding


def _why_not_run(spec: ReproSpec) -> str:
    if not spec.in_scope:
        return spec.scope_reason or "it is not an MPS bug report"
    if spec.missing:
        return f"the report lacks {'; '.join(spec.missing)}"
    return spec.obstacle or "the report has no program and symptom to check"
