"""What a verdict takes beyond the trial loop: the experiments, the CPU control, and the op with its neighbours."""

from collections.abc import Sequence
from dataclasses import replace

from repro_runner.builds import Build
from repro_runner.isolation import add_ops_and_neighbours, held_to_the_same_samples
from repro_runner.judge.examiner import Examination, examiner_class, in_build_order
from repro_runner.judge.experiments import explain
from repro_runner.judge.investigation import AnyExamination, Investigation, read_by_running
from repro_runner.kernels import with_kernels
from repro_runner.launcher import JobContext
from repro_runner.probe.experiments.emptying import emptying
from repro_runner.records.evidence import BuildResult, Explanation

Results = dict[AnyExamination, BuildResult]
"""The oldest build comes first."""
Explanations = dict[AnyExamination, Explanation | None]


def judge_builds(
    context: JobContext, builds: Sequence[Build | BuildResult], label: str = ""
) -> tuple[list[BuildResult], BuildResult | None]:
    """Returns each build's row, and the CPU control's. A build that could not be had comes as its row already."""
    available = [build for build in builds if isinstance(build, Build)]
    try:
        results = judge_and_explain(context, available, label)
        control = _control(context, results)
        ran = _that_ran(results)
        with_ops = add_ops_and_neighbours([(each.launcher, results[each]) for each in ran])
    finally:
        context.stop_looking_ahead()
    results |= dict(zip(ran, with_ops, strict=True))
    by_build = {examination.launcher.build: result for examination, result in results.items()}
    rows = [by_build[build] if isinstance(build, Build) else build for build in builds]
    return with_kernels(rows, available, context.job.device), control


def judge_and_explain(context: JobContext, builds: Sequence[Build], label: str = "") -> Results:
    """Judges the builds, and tests whether a mistake of the program's own explains what they show."""
    examinations: list[AnyExamination] = [
        Examination(context.launcher(build, label=label + build.name)) for build in builds
    ]
    read_by_running(context, examinations)
    results = _judge(context, examinations)
    explanations = _explanations(context, results)
    if explanations and _has_a_real_bug_as_well(results, explanations):
        # That bug may be fixed in the builds that show only the mistake, so all are judged again without the mistake.
        for examination in examinations:
            examination.explanation = explanations.get(examination)
            if context.job.symptom == "leak":
                examination.launcher, examination.evidence = replace(examination.launcher, probe=emptying), []
        return {
            each: replace(result, explanation=each.explanation) if result.outcome == "clear" else result
            for each, result in _judge(context, examinations).items()
        }
    return {each: _explained(result, explanations.get(each)) for each, result in results.items()}


def _judge(context: JobContext, examinations: Sequence[AnyExamination]) -> Results:
    results = Investigation(context, further_proof=held_to_the_same_samples).judge(examinations)
    by_examination = dict(zip(examinations, results, strict=True))
    return {each: by_examination[each] for each in in_build_order(examinations)}


def _explanations(context: JobContext, results: Results) -> Explanations:
    """Runs the symptom's experiment on the newest build, and on the others only if it explains that one."""
    ran = _that_ran(results)
    if not ran or (results[ran[-1]].outcome == "clear" and _that_show(results)):
        return {}
    beside = [each for each in results if not each.unavailable]

    def explanation_of(examination: AnyExamination) -> Explanation | None:
        return context.answer(lambda: explain(examination, results[examination], beside))

    newest = explanation_of(ran[-1])
    if newest is None:
        return {}
    return {ran[-1]: newest} | {each: explanation_of(each) for each in ran[:-1]}


def _explained(result: BuildResult, explanation: Explanation | None) -> BuildResult:
    if explanation is None or result.outcome == "shows":
        return replace(result, explanation=explanation)
    # The experiment has proved what the program's output only suggested.
    reason = "its own comparison fails"
    return replace(result, explanation=explanation, outcome="shows", reason=reason, shown=max(result.shown, 1))


def _has_a_real_bug_as_well(results: Results, explanations: Explanations) -> bool:
    """Says whether an older build has a wrong op or a leak that the program's mistake does not account for."""
    unexplained = [results[each] for each in _that_show(results) if not explanations[each]]
    return any(result.divergence or result.memory for result in unexplained)


def _control(context: JobContext, results: Results) -> BuildResult | None:
    """Runs the newest build that shows on the GPU again on the CPU."""
    showing = _that_show(results)
    if context.job.device == "cpu" or not examiner_class(context.job.symptom).has_a_control or not showing:
        return None
    newest = showing[-1].launcher
    control: AnyExamination = Examination(replace(newest, device="cpu", label=f"{newest.label} on the CPU"))
    investigation = Investigation(context)
    investigation.run_trials([control], beside=showing)
    return investigation.sighting(control, beside=showing)


def _that_ran(results: Results) -> list[AnyExamination]:
    return [each for each, result in results.items() if result.outcome != "not_run"]


def _that_show(results: Results) -> list[AnyExamination]:
    return [each for each, result in results.items() if result.outcome == "shows"]
