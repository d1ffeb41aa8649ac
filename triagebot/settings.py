"""The App's settings: TRIAGEBOT_* variables, over the file that `triagebot setup` writes."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from repro_runner.records.requests import Limits
from repro_runner.variables import PREFIX as PREFIX
from repro_runner.variables import default_folder
from triagebot.errors import BadInput


def _data_dir() -> Path:
    return default_folder().absolute()


def settings_file() -> Path:
    return _data_dir() / "app" / "settings.env"


class Settings(BaseSettings):
    """docs/app.md describes each field."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, extra="ignore", frozen=True)

    app_id: str | None = None
    private_key_file: Path | None = None
    webhook_secret: SecretStr | None = None
    dashboard_token: SecretStr | None = None
    public_url: str | None = Field(default=None, pattern=r"^https?://[^/\s?#]+[^\s?#]*$")
    github_api_url: str = Field(default="https://api.github.com", pattern=r"^https?://[^/\s]+\S*$")
    data_dir: Path = Field(default_factory=_data_dir)
    database_url: SecretStr | None = None
    repositories: Annotated[list[str], NoDecode] = []
    shadow: bool = False
    log_days: float = Field(default=30, ge=0)

    runner_repository: str | None = Field(default=None, pattern=r"^[\w.-]+/[\w.-]+$")
    runner_app_id: str | None = None
    runner_private_key_file: Path | None = None
    runner_workflow: str = Field(default="repro.yml", pattern=r"^[\w.-]+$")
    runner_slots: PositiveInt = 8
    limits: Limits = Limits()

    # Where CI keeps the wheel of each commit. The defaults are PyTorch's.
    ci_workflows: Annotated[list[str], NoDecode] = ["mac-mps.yml", "trunk.yml"]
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

    @field_validator("repositories", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.lower().replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("ci_workflows", mode="before")
    @classmethod
    def _split_keeping_case(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @field_validator("data_dir", "private_key_file", "runner_private_key_file")
    @classmethod
    def _absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls(_env_file=settings_file())
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInput(f"{PREFIX}{str(first['loc'][0]).upper()}: {first['msg']}") from None
        except SettingsError:
            raise BadInput(f'{PREFIX}LIMITS must be JSON, such as {{"seconds": 30}}') from None

    @property
    def app_dir(self) -> Path:
        """The App's own part of the data folder, which it shares with the runner's builds."""
        return self.data_dir / "app"

    def watches(self, repository: str) -> bool:
        return not self.repositories or repository.lower() in self.repositories
