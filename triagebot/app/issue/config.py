"""`.github/triagebot.yml`: what a watched repository sets for itself."""

import difflib
import json
import re
from collections.abc import Hashable
from typing import Annotated, Any, Literal

import structlog
import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from triagebot.github.errors import Refused
from triagebot.github.issues import Issues
from triagebot.settings import Settings
from triagebot.store.tables import MOST_MACHINES

log = structlog.get_logger()

CONFIG_PATH = ".github/triagebot.yml"
MAX_BUILDS = 6  # each costs minutes of a Mac
BUILD_NAME = r"^(reported|stable|nightly|[0-9]{1,2}\.[0-9]{1,2}(\.[0-9]{1,2})?(rc[0-9]{1,2}|\.dev[0-9]{8})?)$"
_BASE_LABELS = ("self-hosted", "macOS", "ARM64")
_SHADOW_OFF = re.compile(r"shadow *: +(false|no|off|False|No|Off|FALSE|NO|OFF)\s*(\s#.*)?")
_MISSPELT = 0.8  # difflib's ratio for "shadwo" or "shadaw" is 0.83

Labelled = Literal[
    "held",
    "needs_info",
    "regressed",
    "improved",
    "reproducible",
    "changed",
    "partly_fixed",
    "explained",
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
    runners: list[RunnerLabels] = Field(default=[[]], min_length=1, max_length=MOST_MACHINES)
    verdict_labels: dict[Labelled, Label] = {}
    extra_packages: list[Package] = Field(default=[], max_length=50)
    shadow: bool = False

    def is_triggered_by(self, labels: list[str]) -> bool:
        return not {label.lower() for label in labels}.isdisjoint(label.lower() for label in self.trigger_labels)

    def machines(self, settings: Settings) -> list[str]:
        """Returns the machines that a run is spread over, each as its runner's labels joined by commas."""
        if not settings.runner_repository:
            return ["local"]
        base = {label.lower() for label in _BASE_LABELS}
        own = [sorted({label for label in labels if label.lower() not in base}) for labels in self.runners]
        return list(dict.fromkeys(",".join([*_BASE_LABELS, *labels]) for labels in own))


class BrokenConfig(RepositoryConfig):
    """The defaults, standing in for a file that cannot be used. Nothing runs under it."""

    problem: str
    shadow: bool = True
    """Settings that cannot be read never end shadow mode, so it is on unless the file surely leaves it off."""

    @property
    def reason(self) -> str:
        return f"{CONFIG_PATH} cannot be used: {self.problem}"


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which could end shadow mode unseen."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value:.80} is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(issues: Issues, *, confirm_absence: bool = False) -> RepositoryConfig:
    """With `confirm_absence`, a missing file is asked for twice, so that one stray 404 cannot end shadow mode."""
    try:
        data = issues.file(CONFIG_PATH)
        if data is None and confirm_absence:
            data = issues.file(CONFIG_PATH)
        config = parse_config(data or b"")
    except Refused as refusal:
        config = BrokenConfig(problem=f"the App may not read it ({refusal})")
    if isinstance(config, BrokenConfig):
        log.warning("settings_file_broken", problem=config.problem, shadow=config.shadow)
    return config


def parse_config(data: bytes) -> RepositoryConfig:
    try:
        text = data.decode(json.detect_encoding(data))  # YAML allows the same encodings as JSON, and a BOM
    except UnicodeDecodeError:
        return BrokenConfig(problem="it is not YAML text in UTF-8")
    try:
        return RepositoryConfig.model_validate(_without_empty_keys(yaml.load(text, _UniqueKeyLoader)))
    except ValidationError as error:
        problem = "; ".join(map(_describe, error.errors()[:5]))
    except yaml.MarkedYAMLError as error:
        problem = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}"
    except (yaml.YAMLError, ValueError, RecursionError):
        problem = "it is not YAML text"
    return BrokenConfig(problem=problem, shadow=not _surely_leaves_shadow_off(text))


def _without_empty_keys(settings: object) -> object:
    """A setting with no value has its default. An empty `shadow` stays a mistake, since it could mean either."""
    if settings is None:
        return {}
    if not isinstance(settings, dict):
        return settings
    may_be_empty = RepositoryConfig.model_fields.keys() - {"shadow"}
    return {key: value for key, value in settings.items() if value is not None or key not in may_be_empty}


def _surely_leaves_shadow_off(text: str) -> bool:
    """Whether a broken file says `shadow: false` and nothing else like it, or is plainly about other settings alone.

    It is read line by line, since it may not be YAML.
    """
    lines = [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    others = [line for line in lines if not _SHADOW_OFF.fullmatch(line)]
    words = set(re.findall(r"[a-z]+", "\n".join(others).lower()))
    if any("shadow" in word for word in words) or difflib.get_close_matches("shadow", words, cutoff=_MISSPELT):
        return False
    if len(others) < len(lines):
        return True
    keys = [line.partition(":")[0] for line in others if not line.startswith((" ", "\t", "-"))]
    return bool(keys) and all(_nearest_setting(key) not in (None, "shadow") for key in keys)


def _nearest_setting(key: str) -> str | None:
    return next(iter(difflib.get_close_matches(key, RepositoryConfig.model_fields, n=1)), None)


def _describe(error: ErrorDetails) -> str:
    where = ".".join(str(part) for part in error["loc"] if part != "[key]")
    if not where:
        return "it must hold `key: value` lines"
    if error["type"] == "extra_forbidden":
        nearest = _nearest_setting(where)
        return f"{where} is not a setting" + (f" (did you mean {nearest}?)" if nearest else "")
    if error["type"] == "string_pattern_mismatch":
        wanted = "reported, stable, nightly or a version" if error["loc"][0] == "builds" else "a plain name"
        return f"{where}: {error['input']!r:.80} is not {wanted}"
    return f"{where}: {error['msg'].removeprefix('Value error, ')}"
