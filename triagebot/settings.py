"""The App's settings: TRIAGEBOT_* variables, over the file that `triagebot setup` writes."""

import difflib
import io
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)

from repro_runner import variables
from repro_runner.records.repro import Limits
from repro_runner.variables import PREFIX as PREFIX
from triagebot.decoding import decoded
from triagebot.errors import BadInput

_CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019")
_NEARLY_EQUAL = 0.85  # by difflib's ratio, which is 0.9 for TRIAGE_SHADOW and TRIAGEBOT_SHADOW


def _data_dir() -> Path:
    return variables.default_folder().absolute()


def settings_file() -> Path:
    return _data_dir() / "app" / "settings.env"


def _matching(pattern: str, description: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"it must be {description}")
        return value

    return AfterValidator(check)


def _check_repository(value: str) -> str:
    """Accepts OWNER/NAME alone, and suggests it for an address. That is not repeated, since it may hold a token."""
    name = re.sub(r"^(https?://[^/]+/|git@[^:]+:|github\.com/)", "", value).removesuffix("/").removesuffix(".git")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name, re.ASCII):
        raise ValueError("a repository is written as OWNER/NAME")
    if name != value:
        raise ValueError(f"a repository is written as OWNER/NAME; did you mean {name}?")
    return value


Address = Annotated[str, _matching(r"https?://[^/\s?#]+[^\s?#]*", "an address that begins with https:// or http://")]
AppId = Annotated[str, _matching(r"[\w.]+", "the App ID or the Client ID from the App's page on GitHub")]
Repository = Annotated[str, AfterValidator(_check_repository)]
Workflow = Annotated[str, _matching(r"[\w.-]+", "a file's name without its folder, such as repro.yml")]


class Settings(BaseModel):
    """docs/app.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    app_id: AppId | None = None
    private_key_file: Path | None = None
    webhook_secret: SecretStr | None = None
    dashboard_token: SecretStr | None = None
    public_url: Address | None = None
    github_api_url: Address = "https://api.github.com"
    data_dir: Path = Field(default_factory=_data_dir)
    database_url: SecretStr | None = None
    repositories: list[Annotated[Repository, AfterValidator(str.lower)]] = []
    shadow: bool = False
    log_days: float = Field(default=30, ge=0)

    runner_repository: Repository | None = None
    runner_app_id: AppId | None = None
    runner_private_key_file: Path | None = None
    runner_workflow: Workflow = "repro.yml"
    runner_slots: PositiveInt = 8
    limits: Limits = Limits()

    # Where CI keeps the wheel of each commit. The defaults are PyTorch's.
    ci_workflows: list[str] = ["mac-mps.yml", "trunk.yml"]
    ci_artifact: str = "macos-py3-arm64"
    ci_label: str = "ciflow/mps"
    ci_token: SecretStr | None = None

    runs_per_author: int = Field(default=10, ge=0)
    runs_per_day: int = Field(default=200, ge=0)
    # At five minutes each, a sixth of one Mac's day.
    watch_runs_per_day: int = Field(default=50, ge=0)

    # Eight jobs of twenty minutes can be ahead of a job on a single Mac.
    runner_wait_seconds: PositiveFloat = 3 * 3600
    job_seconds: PositiveFloat = 3 * 3600
    # Eight slots checked this often use a fifth of an installation's 5,000 requests an hour.
    check_seconds: PositiveFloat = 30
    poll_seconds: PositiveFloat = 30
    catch_up_seconds: PositiveFloat = 300
    watch_seconds: PositiveFloat = 900
    repair_seconds: PositiveFloat = 120
    ask_after_seconds: float = Field(default=0, ge=0)
    # Edits may count towards GitHub's 500 comments an hour.
    progress_seconds: PositiveFloat = 120
    # Renewed while a step runs. It is longer than a request, so a dead instance's last one has ended.
    lease_seconds: PositiveFloat = 45
    retry_seconds: PositiveFloat = 2
    # GitHub ends a request after 10 s, so a comment that is not listed by then was not created.
    comment_grace_seconds: PositiveFloat = 12
    # GitHub does not say how soon a dispatched run is listed.
    dispatch_grace_seconds: PositiveFloat = 120
    # GitHub asks for a second between writes.
    write_interval_seconds: float = Field(default=1, ge=0)

    @field_validator("repositories", "ci_workflows", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        names = value.replace(",", " ").split()
        if not names:
            raise ValueError("it must be one name or more, separated by commas")
        return names

    @field_validator("limits", mode="before")
    @classmethod
    def _parse_limits(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        try:
            limits = json.loads(value)
        except ValueError:
            limits = None
        if not isinstance(limits, dict):
            raise ValueError('it must be JSON, such as {"seconds": 30}')
        for key in limits:
            if key not in Limits.__dataclass_fields__:
                if meant := _closest(key.lower(), Limits.__dataclass_fields__):
                    raise ValueError(f'{key!a} is not a limit; did you mean "{meant}"?')
                raise ValueError(f"{key!a} is not a limit; they are {', '.join(Limits.__dataclass_fields__)}")
        return limits

    @field_validator("data_dir", "private_key_file", "runner_private_key_file")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @classmethod
    def load(cls) -> "Settings":
        """Reads the settings for a command that needs few of them. It passes over unknown names and empty values."""
        return cls._of([entry for entry in [*_file_entries(), *_environment_entries()] if entry.value])

    @classmethod
    def load_for_serving(cls) -> "Settings":
        """Reads the settings, and refuses all that would have no effect.

        A default in place of what the operator meant can end shadow mode, serve every repository, or run a stranger's
        code beside the App's key.
        """
        in_file, in_environment = _file_entries(), _environment_entries()
        for entries in (in_file, in_environment):
            _refuse_contradictions(entries)
        for entry in in_file:
            if entry.name.upper() in variables.FORMS:
                raise entry.error("set this in the environment of the machine that runs the jobs, and not in this file")
            _check_setting(entry)
        for entry in in_environment:
            if form := variables.FORMS.get(entry.name):
                if not re.fullmatch(form.pattern, entry.value or ""):
                    raise entry.error(f"it must be {form.description}")
            else:
                _check_setting(entry)
        settings = cls._of([*in_file, *in_environment])
        if (settings.runner_app_id or settings.runner_private_key_file) and not settings.runner_repository:
            raise BadInput(
                f"the runners' App is set but {PREFIX}RUNNER_REPOSITORY is not, so jobs would run on this machine; "
                f"set it, or remove {PREFIX}RUNNER_APP_ID and {PREFIX}RUNNER_PRIVATE_KEY_FILE"
            )
        return settings

    @classmethod
    def _of(cls, entries: list["_Entry"]) -> "Settings":
        """Validates the last entry of each setting."""
        by_field = {entry.field: entry for entry in entries if entry.field}
        try:
            return cls.model_validate({field: entry.value for field, entry in by_field.items()})
        except ValidationError as error:
            first = error.errors()[0]
            field, *inside = first["loc"]
            problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it must")
            if first["type"] == "bool_parsing":
                problem = "it must be true or false"
            if field == "limits" and inside:
                problem = f'"{inside[0]}": {problem}'
            raise by_field[str(field)].error(problem) from None

    @property
    def app_dir(self) -> Path:
        """The App's own part of the data folder, which it shares with the runner's builds."""
        return self.data_dir / "app"

    def watches(self, repository: str) -> bool:
        return not self.repositories or repository.lower() in self.repositories


_FIELDS = {PREFIX + field.upper(): field for field in Settings.model_fields}
_KNOWN_NAMES = [*_FIELDS, *variables.FORMS]


@dataclass(frozen=True)
class _Entry:
    """A variable, or a line of the file."""

    name: str
    value: str | None
    """None for a line that is not NAME=VALUE."""
    place: str

    @property
    def field(self) -> str | None:
        return _FIELDS.get(self.name.upper())

    def error(self, problem: str) -> BadInput:
        """Names the entry but not its value, which may be a secret."""
        return BadInput(f"{ascii(self.name)[1:-1]} ({self.place}): {problem}")


def _check_setting(entry: _Entry) -> None:
    if entry.value is None:
        raise BadInput(f"{entry.place}: this is not NAME=VALUE, or its quotes do not match")
    if entry.field is None:
        # Without the prefix, which would make any two names look alike.
        words = [name.removeprefix(PREFIX) for name in _KNOWN_NAMES]
        if meant := _closest(re.sub(r"^TRIAG(E_BOT|[A-Z]*)_", "", entry.name.upper()), words):
            raise entry.error(f"there is no such setting; did you mean {PREFIX}{meant}?")
        raise entry.error("there is no such setting; docs/app.md lists them")
    if not entry.value:
        raise entry.error("it is empty; give it a value, or remove it to get the default")
    if entry.value.startswith(_CURLY_QUOTES):
        raise entry.error("its value is in curly quotes; use straight ones, or none")
    if swallowed := re.search(rf"({PREFIX}[A-Z_]+)\s*=", entry.value):
        raise entry.error(f"its value runs on into {swallowed[1]}; give each setting a line of its own")


def _refuse_contradictions(entries: list[_Entry]) -> None:
    first: dict[str, _Entry] = {}
    for entry in entries:
        earlier = first.setdefault(entry.name.upper(), entry)
        if entry.field and None not in (entry.value, earlier.value) and entry.value != earlier.value:
            raise entry.error(f"it is set twice, and has another value in {earlier.place}")


def _closest(word: str, known: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word, known, n=1)), None)


def _environment_entries() -> list[_Entry]:
    """Lists the variables that have our prefix, or a slip in it."""
    entries = []
    for name, value in os.environ.items():
        upper = name.upper()
        has_slip = upper.startswith("TRIAG") and difflib.get_close_matches(upper, _KNOWN_NAMES, cutoff=_NEARLY_EQUAL)
        if upper.startswith(PREFIX) or has_slip:
            entries.append(_Entry(name, value.strip(), "the environment"))
    return entries


def _file_entries() -> list[_Entry]:
    entries, earlier_text = [], ""
    for line in _lines():
        text = line.original.string
        # The parser counts the blank lines before a line as part of it.
        number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        place = f"{settings_file()}, line {number}"
        if line.error or (line.key and line.value is None):
            entries.append(_Entry("", None, place))
        elif line.key:
            earlier_text += text  # in which ${NAME} is looked up
            value = dotenv_values(stream=io.StringIO(earlier_text))[line.key] or ""
            entries.append(_Entry(line.key, value.strip(), place))
    return entries


def _lines() -> list[Binding]:
    path = settings_file()
    if not os.path.lexists(path):
        return []
    try:
        text = decoded(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    if text is None:
        raise BadInput(f"{path} is not text; save it as UTF-8")
    return list(parse_stream(io.StringIO(text, newline=None)))


def names_an_app() -> bool:
    return any(entry.field == "app_id" for entry in _file_entries())


def with_values(values: Mapping[str, object]) -> str:
    """Gives the file's text with these settings replaced, and its other lines as they are. None removes a setting."""
    replaced = {PREFIX + name for name in values}
    kept = "".join(line.original.string for line in _lines() if (line.key or "").upper() not in replaced)
    if kept and not kept.endswith("\n"):
        kept += "\n"
    new = [f"{PREFIX}{name}={json.dumps(str(value), ensure_ascii=False)}\n" for name, value in values.items() if value]
    return kept + "".join(new)
