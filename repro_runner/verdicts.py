"""What a verdict takes beyond the trial loop: the experiments, the CPU control, and the op with its neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from repro_runner.builds import Build
from repro_runner.isolation import lacking_samples, trace_ops_and_try_neighbours
from repro_runner.judge.conclusion import Conclusion
from repro_runner.judge.examiner import Examination, examiner_class, in_build_order
from repro_runner.judge.experiments import explain, set_aside
from repro_runner.judge.investigation import AnyExamination, Investigation, read_by_running
from repro_runner.kernels import blamed_op, kernel_of
from repro_runner.launcher import JobContext
from repro_runner.records.evidence import BuildResult

Conclusions = dict[AnyExamination, Conclusion]
"""The oldest build comes first."""


def judge_builds(
    context: JobContext, builds: Sequence[Build | BuildResult], label: str = ""
) -> tuple[list[BuildResult], BuildResult | None]:
    """Returns each build's row, and the CPU control's. A build that could not be had comes as its row already."""
    try:
        conclusions = judge_and_explain(context, [build for build in builds if isinstance(build, Build)], label)
        control = _control(context, conclusions)
        trace_ops_and_try_neighbours([(each.launcher, conclusions[each]) for each in _that_ran(conclusions)])
    finally:
        context.stop_looking_ahead()
    by_build = {examination.launcher.build: conclusion for examination, conclusion in conclusions.items()}
    if op := blamed_op(list(conclusions.values())):
        for build, conclusion in by_build.items():
            conclusion.kernel = kernel_of(build, op, context.job.device)
    return [by_build[build].result() if isinstance(build, Build) else build for build in builds], control


def judge_and_explain(context: JobContext, builds: Sequence[Build], label: str = "") -> Conclusions:
    """Judges the builds, and tests whether a mistake of the program's own explains what they show."""
    examinations: list[AnyExamination] = [
        Examination(context.launcher(build, label=label + build.name)) for build in builds
    ]
    read_by_running(context, examinations)
    conclusions = _judge(context, examinations)
    _explain(context, conclusions)
    if not _has_a_mistake_and_a_real_bug(conclusions):
        return conclusions
    # That bug may be fixed in the builds that show only the mistake, so all are judged again in spite of the mistake.
    for examination, conclusion in conclusions.items():
        set_aside(examination, conclusion.explanation)
    conclusions = _judge(context, examinations)
    for examination, conclusion in conclusions.items():
        if conclusion.outcome == "clear":
            conclusion.mistake_set_aside = examination.explanation
    return conclusions


def _judge(context: JobContext, examinations: Sequence[AnyExamination]) -> Conclusions:
    investigation = Investigation(context, further_proof=lambda _, *launchers: lacking_samples(*launchers))
    by_examination = dict(zip(examinations, investigation.judge(examinations), strict=True))
    return {each: by_examination[each] for each in in_build_order(examinations)}


def _explain(context: JobContext, conclusions: Conclusions) -> None:
    """Runs the symptom's experiment on the newest build, and on the others only if it explains that one."""
    ran = _that_ran(conclusions)
    if not ran or (conclusions[ran[-1]].outcome == "clear" and _that_show(conclusions)):
        return
    beside = [each for each in conclusions if not each.unavailable]
    for examination in [ran[-1], *ran[:-1]]:
        conclusion = conclusions[examination]
        conclusion.explanation = context.answer(partial(explain, examination, conclusion, beside))
        if conclusions[ran[-1]].explanation is None:
            return


def _has_a_mistake_and_a_real_bug(conclusions: Conclusions) -> bool:
    """Says whether one build is explained, and another has a wrong op or a leak that is not."""
    showing = [conclusions[each] for each in _that_show(conclusions)]
    has_a_real_bug = any(each.seen.divergence or each.seen.memory for each in showing if not each.explanation)
    return has_a_real_bug and any(each.explanation for each in showing)


def _control(context: JobContext, conclusions: Conclusions) -> BuildResult | None:
    """Runs the newest build that shows on the GPU again on the CPU."""
    showing = _that_show(conclusions)
    if context.job.device == "cpu" or not examiner_class(context.job.symptom).has_a_control or not showing:
        return None
    newest = showing[-1].launcher
    control: AnyExamination = Examination(replace(newest, device="cpu", label=f"{newest.label} on the CPU"))
    investigation = Investigation(context)
    investigation.run_trials([control], beside=showing)
    return investigation.sighting(control, beside=showing)


def _that_ran(conclusions: Conclusions) -> list[AnyExamination]:
    return [each for each, conclusion in conclusions.items() if conclusion.outcome != "not_run"]


def _that_show(conclusions: Conclusions) -> list[AnyExamination]:
    return [each for each, conclusion in conclusions.items() if conclusion.outcome == "shows"]
