"""Growth that the program's own variables hold: once they let go, memory is level and the values are right."""

from __future__ import annotations

from dataclasses import replace
from typing import Sequence

from repro_runner.judge.conclusion import Conclusion
from repro_runner.judge.events import ProgramChanged
from repro_runner.judge.examiner import Examination
from repro_runner.judge.op_report import OpReport
from repro_runner.judge.statements import fills_a_container
from repro_runner.judge.symptoms.leak import LeakExaminer
from repro_runner.judge.symptoms.leak.growth import LoopGrowth
from repro_runner.judge.symptoms.leak.observation import Observation
from repro_runner.judge.values import checked_trial
from repro_runner.probe.experiments.emptying import emptying
from repro_runner.probe.memory.held import TORCH_OBJECT_BYTES
from repro_runner.records.evidence import Explanation

ROUGHLY = 4  # the size of what is kept is an estimate, and allocators round up


def by_what_is_kept(
    examination: Examination[Observation], conclusion: Conclusion, examinations: Sequence[Examination[Observation]]
) -> Explanation | None:
    launcher = examination.launcher
    leaking = examination.evidence[-1].leaking if conclusion.outcome == "shows" else []
    # Our repetition of the program only counts its loops' growth again. The experiment has to level that curve too.
    leaking = [loop for loop in leaking if loop.curve.began.line] or leaking
    if not leaking or not all(map(_is_accounted_for, leaking)):
        return None
    keeps_enough = any(loop.kept_rate("process") >= min(TORCH_OBJECT_BYTES, loop.rate) / 2 for loop in leaking)
    if not keeps_enough and not fills_a_container(launcher.program):
        return None
    examiner = LeakExaminer(launcher.context.job)
    emptied: Examination[Observation] = Examination(
        replace(launcher, probe=emptying, label=f"{launcher.label}, emptied")
    )
    beside = [*examinations, emptied]
    examiner.advance(emptied, beside)
    change = emptied.evidence[0].trial.first(ProgramChanged)
    if change is None:
        return None
    while examiner.advance(emptied, beside):
        pass
    if examiner.conclude(emptied, beside).outcome != "clear":
        return None
    if not _loops_run(examination) <= _loops_run(emptied):
        return None  # an error that the emptying caused kept a later loop from being judged
    if launcher.device != "cpu" and OpReport(checked_trial(launcher)).wrong():
        return None
    names = dict.fromkeys(each.subject for each in emptied.evidence[-1].trial.all(ProgramChanged) if each.subject)
    return replace(change.explanation, subject=", ".join(names) or change.subject)


def _is_accounted_for(loop: LoopGrowth) -> bool:
    """Says whether the program keeps enough for the growth of each counter.

    `allocated` is an exact sum of live tensors, so the experiment itself shows whether they are the program's.
    """
    tensors = loop.rates.get("allocated", 0)
    return all(rate <= ROUGHLY * (tensors + loop.kept_rate(counter)) for counter, rate in loop.rates.items())


def _loops_run(examination: Examination[Observation]) -> set[tuple[int, int]]:
    """Each run of one of the program's own loops, by its turn and its line."""
    begun = [loop.curve.began for observation in examination.evidence for loop in observation.loops]
    return {(loop.number, loop.line) for loop in begun if loop.line}
