"""The vocabulary, the limits and the base class of every record."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Device = Literal["mps", "cuda", "cpu"]  # each has a record in probe/backends.py
Symptom = Literal["leak", "wrong_result", "exception", "crash", "unsupported_op", "hang", "slow", "disabled_test"]
Outcome = Literal["shows", "clear", "other_failure", "unsure", "not_run"]
Counter = Literal["allocated", "driver", "process"]
LeakPattern = Literal["live_tensors", "retained", "reclaimable", "keyed_by_shape"]
ExplanationKind = Literal["rounding", "random_numbers", "kept_by_program", "usage"]
Mistake = Literal["numpy_of_device_tensor", "numpy_of_graph_tensor", "float64", "mixed_devices", "cpu_generator"]
Need = Literal["dtype", "non_contiguous", "rank", "size", "storage_offset"]

DEFAULT_DEVICE: Device = "mps"
COUNTERS: tuple[Counter, ...] = ("allocated", "driver", "process")  # most specific first
MAX_CURVE_POINTS = 1024
MAX_RESULT_BYTES = 16 * 2**20
MAX_POINTS = 256  # of a sweep; each is a trial or more
MAX_VARIABLES = 8
MAX_FURTHER_CASES = 3  # each costs as much of a Mac as the first program
MAX_ALTERNATIVES = 2  # each costs a run on one build
MAX_SOURCE_CHARACTERS = 200_000
MAX_MODEL_LOADS = 8  # of one program
_HUB_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,95}"
MODEL_ID = rf"^({_HUB_NAME}/)?{_HUB_NAME}$"
PATH_ON_THE_HUB = rf"^({_HUB_NAME}/){{0,3}}{_HUB_NAME}$"
MAX_SAVED_BYTES = 4 * 2**20  # of an isolated call's real inputs


def _clipped_to(length: int) -> BeforeValidator:
    def clip(text: object) -> object:
        if not isinstance(text, str):
            return text
        clipped = text if len(text) <= length else text[: length - 1] + "…"
        return clipped.encode(errors="replace").decode()

    return BeforeValidator(clip)


Name = Annotated[str, _clipped_to(200)]
Text = Annotated[str, _clipped_to(2000)]
Source = Annotated[str, _clipped_to(MAX_SOURCE_CHARACTERS)]
SavedInputs = Annotated[
    dict[Annotated[str, Field(pattern=r"^\w{1,40}\.bin$")], Annotated[str, Field(max_length=2 * MAX_SAVED_BYTES)]],
    Field(max_length=64),
]
CommitSha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Series = Annotated[list[int], Field(max_length=MAX_CURVE_POINTS)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
