"""What a trial shows: one module for each symptom, and one template in `templates/scripts`."""

from typing import Any

from repro_runner.contract import Job, Symptom
from repro_runner.symptoms.crash import CrashExaminer
from repro_runner.symptoms.disabled_test import DisabledTestExaminer
from repro_runner.symptoms.examiner import Examination, Examiner
from repro_runner.symptoms.exception import ExceptionExaminer
from repro_runner.symptoms.hang import HangExaminer
from repro_runner.symptoms.leak import LeakExaminer
from repro_runner.symptoms.slow import SlowExaminer
from repro_runner.symptoms.unsupported_op import UnsupportedOpExaminer
from repro_runner.symptoms.wrong_result import WrongResultExaminer

__all__ = ["Examination", "Examiner", "examiner_for"]

_EXAMINERS: dict[Symptom, type[Examiner[Any]]] = {
    "leak": LeakExaminer,
    "wrong_result": WrongResultExaminer,
    "exception": ExceptionExaminer,
    "crash": CrashExaminer,
    "unsupported_op": UnsupportedOpExaminer,
    "hang": HangExaminer,
    "slow": SlowExaminer,
    "disabled_test": DisabledTestExaminer,
}


def examiner_for(job: Job) -> Examiner[Any]:
    return _EXAMINERS[job.symptom](job)
