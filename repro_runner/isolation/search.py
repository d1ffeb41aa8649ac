"""The whole isolation: find the call, prove its program, and learn what it needs."""

from collections.abc import Callable
from dataclasses import replace

from repro_runner.isolation.bugs import Bug, bug_in
from repro_runner.isolation.conditions import find_conditions
from repro_runner.isolation.culprit import Culprit, NoSingleCall
from repro_runner.isolation.replays import Replayer
from repro_runner.isolation.writing.isolated import isolated_call, saved_inputs, spellings
from repro_runner.judge.conclusion import Cause
from repro_runner.judge.launching import Launcher
from repro_runner.judge.trial import Trial
from repro_runner.records.evidence import BuildResult, IsolatedCall
from repro_runner.records.findings import Isolated

RECORDING_COST = 3  # a recorded run gets this many time budgets
STALL_SHARE = 4  # once a call is known to hang, a variation of it gets this fraction of the time


def isolate(
    showing: Launcher,
    shown: BuildResult,
    clear: Launcher | None = None,
    publish: Callable[[Isolated], None] = lambda finding: None,
    describe: Callable[[Cause], None] | None = None,
) -> Isolated:
    """`shown` is what the program did on the build that shows. With no `clear` build, the control is the CPU.

    `publish` gets the finding as soon as its program is proved, and again at the end. `describe` gets the cause, as
    a verdict would give it.
    """
    bug = bug_in(showing.context.job, shown)
    limits = bug.job.limits
    replayer = Replayer(showing, bug, limits.seconds, clear=clear)
    culprits: list[Culprit] = []
    try:
        if shown.explanation:
            raise NoSingleCall("the program's own doing explains it, not an op")
        culprits = bug.locate(replayer, limits.seconds * RECORDING_COST)
        culprit, *others = culprits
        finding = _proved(bug, culprit, showing, clear)
    except NoSingleCall as why:
        finding = Isolated(build=shown.name, reason=why.reason, suspects=why.suspects[:20])
    else:
        finding = finding.model_copy(update={"suspects": [other.call.op for other in others]})
        publish(finding)
        assert finding.call
        if bug.is_waited_for:
            replayer = replace(replayer, stall_seconds=limits.stall_seconds / STALL_SHARE)
        conditions = find_conditions(replace(replayer, culprit=culprit), culprit)
        finding = finding.model_copy(update={"call": replace(finding.call, conditions=conditions)})
    publish(finding)
    if describe and not shown.explanation:
        describe(bug.cause_on(showing, shown, showing, culprits))
    return finding


def _proved(bug: Bug, culprit: Culprit, showing: Launcher, clear: Launcher | None) -> Isolated:
    """Runs each way to write the call as it stands, until one shows the bug and passes on the control."""
    control, control_name = clear, clear.build.name if clear else None
    if clear is None and bug.backend.is_gpu:
        control, control_name = replace(showing, device="cpu", label=f"{showing.label} on the CPU"), "the CPU"
    reason = "it shows the bug when it is replayed, but not as a plain program"
    for spelling in spellings(culprit):
        call = isolated_call(bug, culprit, spelling)
        trial, shown = _run(bug, call, showing)
        if shown is None:
            continue
        if control is None or _passes(bug, *_run(bug, call, control)):
            result = replace(shown, version=bug.shown.version, commit=bug.shown.commit, position=bug.shown.position)
            result = replace(result, output=trial.printed, shown=1, trials=1)
            return Isolated(build=result.name, call=call, result=result, control=control_name)
        reason = f"it fails on {control_name} too"
    raise NoSingleCall(f"{culprit.call.op} is the suspect: {reason}", [culprit.call.op])


def _run(bug: Bug, call: IsolatedCall, launcher: Launcher) -> tuple[Trial, BuildResult | None]:
    return bug.run_isolated(replace(launcher, program=call.program), call, saved_inputs(call))


def _passes(bug: Bug, trial: Trial, shown: BuildResult | None) -> bool:
    if shown:
        return False
    return bug.is_mended_by(trial.failure) if trial.failure else trial.finished
