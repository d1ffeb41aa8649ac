"""What a trial shows. Each symptom has a module of its name here, and a template in `templates/scripts`.

The module defines `EXAMINER`, the class that judges its trials, and `PROBE`, the watcher that runs beside the program.
"""

from typing import Any

from repro_runner.judge.examiner import Examination, Examiner, examiner_class
from repro_runner.records.job import Job

__all__ = ["Examination", "Examiner", "examiner_for"]


def examiner_for(job: Job) -> Examiner[Any]:
    return examiner_class(job.symptom)(job)
