"""A few of the values that the isolated call returns on the good build, for a test that cannot ask the CPU."""

from dataclasses import replace

from pydantic import Field, ValidationError

from repro_runner.isolation.writing import rendered
from repro_runner.isolation.writing.isolated import saved_inputs
from repro_runner.judge.launching import Launcher
from repro_runner.probe.plan import Plan
from repro_runner.probe.watcher import Watcher
from repro_runner.records.checking import Record
from repro_runner.records.evidence import IsolatedCall

MOST_VALUES = 8


class RecordedValues(Record):
    """Every `step`-th value of the result. It is printed by a stranger's build, so it holds only numbers."""

    place: int | None = Field(ge=0)
    """Which of the call's results, if it has several."""
    step: int = Field(gt=0)
    values: list[float] = Field(min_length=1, max_length=MOST_VALUES)

    @property
    def selection(self) -> str:
        """What follows the call in an expression for these values."""
        place = "" if self.place is None else f"[{self.place}]"
        every = "" if self.step == 1 else f"[::{self.step}]"
        return f"{place}.cpu().double().flatten(){every}"


def record_values(call: IsolatedCall, good: Launcher) -> RecordedValues | None:
    """None if the call fails there, or returns no finite values."""
    program = rendered("recording_values", {"call": call, "device": good.device, "most_values": MOST_VALUES})
    trial = replace(good, program=program, probe=Watcher).run(
        "recording the call's values", Plan(), seconds=good.context.job.limits.seconds, files=saved_inputs(call)
    )
    for line in reversed(trial.printed.splitlines()):
        try:
            return RecordedValues.model_validate_json(line)
        except ValidationError:
            continue
    return None
