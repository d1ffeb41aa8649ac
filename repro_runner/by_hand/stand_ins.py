"""What takes the place of the runner's libraries, downloads and imports in a script that is run by hand."""

from __future__ import annotations

import copy
import re
from dataclasses import dataclass
from typing import Any, Iterator

NO_DEFAULT = object()


@dataclass
class FieldRule:
    default: object = NO_DEFAULT
    exclude: bool = False


def Field(default: object = NO_DEFAULT, exclude: bool = False, **limits: object) -> Any:
    return FieldRule(default, exclude)


class Record:
    """For pydantic's model. The values are this script's own, so they are not validated."""

    rules: dict[str, FieldRule] = {}
    by_event: dict[str, type[Record]] = {}

    def __init_subclass__(cls) -> None:
        annotations = vars(cls).get("__annotations__", {})
        cls.rules = dict(cls.rules)
        for name in annotations:
            given = vars(cls).get(name, NO_DEFAULT)
            cls.rules[name] = given if isinstance(given, FieldRule) else FieldRule(given)
        for event in re.findall(r"'(\w+)'", annotations.get("event", "")):  # as in Literal['loop', 'lap']
            Record.by_event[event] = cls

    def __init__(self, **values: object) -> None:
        for name, rule in self.rules.items():
            if name not in values and rule.default is NO_DEFAULT:
                raise ValueError(f"a {type(self).__name__} needs its {name}")
            setattr(self, name, values[name] if name in values else copy.copy(rule.default))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __iter__(self) -> Iterator[tuple[str, object]]:
        return iter(vars(self).items())

    @classmethod
    def model_validate(cls, values: dict[str, object]) -> Record:
        return cls(**values)

    def model_dump(self) -> dict[str, object]:
        return {name: value for name, value in self if not self.rules[name].exclude}

    def model_copy(self, update: dict[str, object]) -> Record:
        return type(self)(**{**vars(self), **update})


def build_order(*identity: object) -> int:
    """There is only one build."""
    return 0


def examiner_class(symptom: str) -> Any:
    """The script carries only the examiner of its own symptom."""
    return globals()["EXAMINER"]


def files_of_the_test(launcher: object) -> dict[str, bytes]:
    """A person starts the script in a checkout of PyTorch, which has them all."""
    return {}
