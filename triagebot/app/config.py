"""`.github/triagebot.yml`: what a watched repository sets for itself."""

import difflib
import re
from typing import Annotated, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from triagebot.github.errors import Refused
from triagebot.github.issues import Issues

CONFIG_PATH = ".github/triagebot.yml"
MAX_BUILDS = 6  # each costs minutes of a Mac
BUILD_NAME = r"^(reported|stable|nightly|[0-9]{1,2}\.[0-9]{1,2}(\.[0-9]{1,2})?(rc[0-9]{1,2}|\.dev[0-9]{8})?)$"

Labelled = Literal[
    "held",
    "needs_info",
    "regressed",
    "improved",
    "reproducible",
    "changed",
    "fixed_in_stable",
    "fixed_in_nightly",
    "not_reproduced",
]


def _not_a_number(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("put the version in quotes, since YAML reads 2.10 as 2.1")
    return value


Build = Annotated[str, Field(pattern=BUILD_NAME), BeforeValidator(_not_a_number)]
Label = Annotated[str, Field(min_length=1, max_length=50)]
Package = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
RunnerLabels = Annotated[list[Annotated[str, Field(pattern=r"^[\w.-]{1,64}$")]], Field(max_length=8)]


class RepositoryConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    trigger_labels: list[Label] = Field(default=["module: mps"], max_length=20)
    require_label: bool = False
    builds: list[Build] | None = Field(default=None, min_length=1, max_length=MAX_BUILDS)
    runners: list[RunnerLabels] = Field(default=[[]], min_length=1, max_length=8)
    verdict_labels: dict[Labelled, Label] = {}
    extra_packages: list[Package] = Field(default=[], max_length=50)
    shadow: bool = False

    def is_triggered_by(self, labels: list[str]) -> bool:
        return not {label.lower() for label in labels}.isdisjoint(label.lower() for label in self.trigger_labels)


class BrokenConfig(RepositoryConfig):
    """The defaults, standing in for a file that cannot be used. Nothing runs under it."""

    problem: str


def load_config(issues: Issues) -> RepositoryConfig:
    try:
        return parse_config(issues.file(CONFIG_PATH) or b"")
    except Refused as refusal:
        return BrokenConfig(problem=f"the App may not read it ({refusal})")


def parse_config(data: bytes) -> RepositoryConfig:
    try:
        settings = yaml.safe_load(data)
        return RepositoryConfig.model_validate({} if settings is None else settings)
    except ValidationError as error:
        problem = "; ".join(map(_describe, error.errors()[:5]))
    except yaml.MarkedYAMLError as error:
        problem = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except (yaml.YAMLError, ValueError, RecursionError):
        problem = "it is not YAML text"
    # A typo elsewhere in the file must not end shadow mode.
    return BrokenConfig(
        problem=problem, shadow=bool(re.search(rb"(?mi)^\s*shadow\w*\s*:(?!\s*(false|no|off)\b)", data))
    )


def _describe(error: ErrorDetails) -> str:
    where = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if not where:
        return "it must hold `key: value` lines"
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(where, RepositoryConfig.model_fields, n=1)
        return f"{where} is not a setting" + (f" (did you mean {close[0]}?)" if close else "")
    if error["type"] == "string_pattern_mismatch":
        wanted = "reported, stable, nightly or a version" if error["loc"][0] == "builds" else "a plain name"
        return f"{where}: {error['input']!r:.80} is not {wanted}"
    return f"{where}: {error['msg'].removeprefix('Value error, ')}"
