"""From the runs on both wheels to `fixes`, `does_not_fix` or `cannot_tell`, by the rules in docs/pull-requests.md."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from repro_runner.records.checking import Record
from repro_runner.records.evidence import BuildResult
from repro_runner.records.result import Result
from triagebot.pulls.check import BASE, HEAD, PullCheck
from triagebot.pulls.finding import short
from triagebot.report.spec import ReproSpec
from triagebot.verdict import FIXED, MachineVerdict, Verdict, VerdictKind, decide, verdict_without_running

AnswerKind = Literal["fixes", "does_not_fix", "cannot_tell"]
Finding = tuple[AnswerKind, str]

_WORST_FIRST: tuple[AnswerKind, ...] = ("does_not_fix", "cannot_tell", "fixes")
_BY_VERDICT: dict[VerdictKind, Finding] = {
    "reproducible": ("does_not_fix", "it still shows on the head"),
    "regressed": ("does_not_fix", "it shows on the head, and not on the base"),
    "improved": ("does_not_fix", "the head still leaks, at under half the rate of the base"),
    "partly_fixed": ("does_not_fix", "it is gone in part, but the head still fails in another case, variant or op"),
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
    """`results` has one Result for each machine. The worst machine decides, and leads the answer's verdict."""
    if not results:
        verdict = verdict_without_running(spec, forced=spec.in_scope)
        return unanswered(number, _why_not_run(spec)).model_copy(update={"spec": spec, "verdict": verdict})
    verdict = decide(spec, [as_asked(result, check) for result in results], forced=True)
    if verdict.deciding is None:
        reason = "the report has no program of its own that shows the bug"
        return IssueAnswer(number=number, result="cannot_tell", reason=reason, spec=spec, verdict=verdict)
    worst, *others = sorted(verdict.machines, key=_rank)
    kind, reason = _finding(worst)
    detail = ""
    if kind == "fixes":
        kind, reason = _credit(worst, check)
    elif (kind, reason) == _BY_VERDICT["regressed"] and check.other_changes:
        reason += f", though the two also differ by {check.other_changes}"
    elif kind == "cannot_tell":
        detail = next((build.reason for build in worst.result.builds if build.outcome == "not_run"), "")
    verdict = Verdict(kind=worst.kind, machines=[worst, *others])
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
        rows.append(of_commit(replace(build, position=position), wheel.commit))
    return rows


def _rank(machine: MachineVerdict) -> tuple[bool, int]:
    """The worst comes first. A machine that is clear on both wheels comes last, since a bug may need a certain chip."""
    finding = _finding(machine)
    return finding == _BY_VERDICT["not_reproduced"], _WORST_FIRST.index(finding[0])


def _finding(machine: MachineVerdict) -> Finding:
    """The verdict decides, once both wheels have run. A case that showed on the base has to run on the head too."""
    programs = [{build.name: build.outcome for build in program.builds} for program in machine.result.programs()]
    if programs[0][HEAD] == "not_run":
        return "cannot_tell", "the head could not be run"
    still_showing = [outcomes for outcomes in programs if outcomes[HEAD] == "shows"]
    if {BASE: "shows", HEAD: "not_run"} in programs and not still_showing:
        return "cannot_tell", "a case that shows on the base could not be run on the head"
    if programs[0][BASE] == "not_run":
        return "cannot_tell", "the base could not be run" + (", though it shows on the head" if still_showing else "")
    if machine.kind == "reproducible" and all(outcomes[BASE] == "clear" for outcomes in still_showing):
        return _BY_VERDICT["regressed"]
    if machine.is_fixed_as_far_as_it_ran:
        return _BY_VERDICT["fixed_in_nightly"]
    return _BY_VERDICT.get(machine.kind, _UNSETTLED)


def _credit(machine: MachineVerdict, check: PullCheck) -> Finding:
    """Give a fix to the pull request only if nothing else can have made it, and every program was put to it."""
    if left_out := machine.cases_not_run:
        return "cannot_tell", f"it is gone on the head, but {len(left_out)} of its thread's programs could not be run"
    if check.other_changes:
        span = f"{short(check.wheels.base.commit)}...{short(check.wheels.head.commit)}"
        return "cannot_tell", f"something in {span} fixes it, but that range also holds {check.other_changes}"
    return _BY_VERDICT["fixed_in_nightly"]


def _why_not_run(spec: ReproSpec) -> str:
    if not spec.in_scope:
        return spec.scope_reason or "it is not an MPS bug report"
    if spec.missing:
        return f"the report lacks {'; '.join(spec.missing)}"
    return spec.obstacle or "the report has no program and symptom to check"
