"""The pydantic side of the records: the base of those that only the bot and the runner use, and checks of the rest."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from repro_runner.records.base import COMMIT_SHA, Facts

F = TypeVar("F", bound=Facts)

CommitSha = Annotated[str, Field(pattern=COMMIT_SHA)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def checked(kind: type[F], values: object) -> F:
    """Makes a record from untrusted values. Raises ValidationError if they do not fit its types and limits."""
    record: F = _adapter(kind).validate_python(values)
    return record


def as_json(record: Facts, **options: Any) -> dict[str, Any]:
    """Returns the record's fields as JSON values. The options are those of `model_dump`."""
    fields: dict[str, Any] = _adapter(type(record)).dump_python(record, mode="json", **options)
    return fields
