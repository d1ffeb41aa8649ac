"""The whole isolation: find the call, prove its program, and learn what it needs."""

import re
from collections.abc import Callable
from dataclasses import replace

from repro_runner.isolation.bug import Bug, Culprit, NoSingleCall, bug_in
from repro_runner.isolation.conditions import find_conditions
from repro_runner.isolation.locating import (
    failing_call,
    leaking_call,
    record_the_failure,
    slow_call,
    wrong_call_on_the_cpu,
)
from repro_runner.isolation.proof import run_isolated
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing import ProgramWriter, spellings
from repro_runner.judge.launching import Launcher
from repro_runner.judge.refusals import is_ordinary
from repro_runner.probe.backends import BACKENDS
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import Isolated

RECORDING_COST = 3  # a recorded run gets this many time budgets
STALL_SHARE = 4  # once a call is known to hang, a variation of it gets this fraction of the time
# The op has no kernel there, or another signature. Such an error says nothing about the call's inputs.
LACKS_THE_CALL = re.compile(r"Could not run|(keyword|positional|combination of) argument|\(\): argument")


def isolate(
    showing: Launcher,
    shown: BuildResult,
    clear: Launcher | None = None,
    publish: Callable[[Isolated], None] = lambda finding: None,
) -> Isolated:
    """`shown` is what the program did on the build that shows. With no `clear` build, the control is the CPU.

    `publish` gets the finding as soon as its program is proved, and again at the end.
    """
    limits = showing.context.job.limits
    try:
        replayer = Replayer(showing, bug_in(shown, showing), limits.seconds, clear=clear)
        culprit = _locate(replayer, limits.seconds * RECORDING_COST)
        finding = _proved(replayer.bug, culprit, showing, clear)
    except NoSingleCall as why:
        finding = Isolated(build=shown.name, reason=why.reason, suspects=why.suspects[:20])
    else:
        publish(finding)
        assert finding.call
        if replayer.bug.kind == "hang":
            replayer = replace(replayer, stall_seconds=limits.stall_seconds / STALL_SHARE)
        conditions = find_conditions(replace(replayer, culprit=culprit), culprit)
        finding = finding.model_copy(update={"call": replace(finding.call, conditions=conditions)})
    publish(finding)
    return finding


def _locate(replayer: Replayer, seconds: float) -> Culprit:
    if replayer.bug.kind == "leak":
        return leaking_call(replayer.launcher, replayer.bug, seconds)
    if replayer.bug.kind == "slow":
        return slow_call(replayer, seconds)
    if replayer.bug.kind == "wrong_on_the_cpu":
        return wrong_call_on_the_cpu(replayer, seconds)
    return failing_call(replayer, record_the_failure(replayer, seconds), seconds)


def _proved(bug: Bug, culprit: Culprit, showing: Launcher, clear: Launcher | None) -> Isolated:
    control, control_name = clear, clear.build.name if clear else None
    if clear is None and BACKENDS[showing.device].is_gpu:
        control, control_name = replace(showing, device="cpu", label=f"{showing.label} on the CPU"), "the CPU"
    writer = ProgramWriter(bug, culprit, showing)
    reason = "it shows the bug when it is replayed, but not as a plain program"
    for spelling in spellings(culprit):
        call = writer.isolated_call(spelling)
        result = run_isolated(call, bug, showing)
        if result.outcome != "shows":
            continue
        if control is None or _passes(run_isolated(call, bug, control), bug):
            return Isolated(build=result.name, call=call, result=result, control=control_name)
        reason = f"it fails on {control_name} too"
    raise NoSingleCall(f"{culprit.call.op} is the suspect: {reason}", [culprit.call.op])


def _passes(result: BuildResult, bug: Bug) -> bool:
    """A failure on bad input may be mended by a plain error, so another error in its place is a pass too."""
    failure = result.failure
    if result.outcome != "other_failure" or failure is None:
        return result.outcome == "clear"
    is_a_refusal = is_ordinary(failure) and not LACKS_THE_CALL.search(failure.message)
    return bug.kind in ("crash", "hang", "exception") and is_a_refusal
