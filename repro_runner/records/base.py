"""The vocabulary and the size limits of every record. A standalone script carries this, so it needs no pydantic."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any, Literal

Device = Literal["mps", "cuda", "cpu"]  # each has a record in probe/backends.py
Symptom = Literal["leak", "wrong_result", "exception", "crash", "unsupported_op", "hang", "slow", "disabled_test"]
Outcome = Literal["shows", "clear", "other_failure", "unsure", "not_run"]
Counter = Literal["allocated", "driver", "process"]
LeakPattern = Literal["live_tensors", "retained", "reclaimable", "keyed_by_shape"]
LeakCause = Literal["per_call", "per_shape", "per_scalar", "queued_work"]
Relief = Literal["synchronize", "empty_cache", "none"]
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
COMMIT_SHA = r"^[0-9a-f]{40}$"
MAX_SAVED_BYTES = 4 * 2**20  # of an isolated call's real inputs


class Facts:
    """The base of the records that the judge uses, which are standard dataclasses.

    Making one checks nothing. pydantic holds it to its types and limits when it is read, or put into a `Record`.
    """

    __pydantic_config__ = {"revalidate_instances": "always", "allow_inf_nan": False}


@dataclass(frozen=True)
class _ClippedTo:
    """Has pydantic shorten a text that is too long, where `max_length` would refuse it."""

    length: int

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self._clip, handler(source))

    def _clip(self, text: object) -> object:
        if not isinstance(text, str):
            return text
        clipped = text if len(text) <= self.length else text[: self.length - 1] + "…"
        return clipped.encode(errors="replace").decode()


class _Held:
    """Has pydantic hold a value to the rules of its `Field`, such as `max_length=8`."""

    def __init__(self, **rules: object) -> None:
        self._rules = rules

    def __get_pydantic_core_schema__(self, source: type, handler: Any) -> Any:
        return {**handler(source), **self._rules}


if sys.version_info >= (3, 9):
    from typing import Annotated

    Name = Annotated[str, _ClippedTo(200)]
    Text = Annotated[str, _ClippedTo(2000)]
    Source = Annotated[str, _ClippedTo(MAX_SOURCE_CHARACTERS)]
    Count = Annotated[int, _Held(ge=0, lt=2**62)]
    Series = Annotated[list[int], _Held(max_length=MAX_CURVE_POINTS)]
    _SavedName = Annotated[str, _Held(pattern=r"^\w{1,40}\.bin$")]
    _SavedText = Annotated[str, _Held(max_length=2 * MAX_SAVED_BYTES)]
    SavedInputs = Annotated[dict[_SavedName, _SavedText], _Held(max_length=64)]
else:  # only a script gets here, and it checks nothing
    Name = Text = Source = str
    Count, Series, SavedInputs = int, list, dict
