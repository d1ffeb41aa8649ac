"""The parts of GitHub's objects that the App reads, under GitHub's own names."""

import re
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AliasPath, BaseModel, BeforeValidator, ConfigDict, Field, model_validator


class Model(BaseModel):
    model_config = ConfigDict(frozen=True)


def _seconds(value: object) -> object:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value or 0


Timestamp = Annotated[float, BeforeValidator(_seconds)]
Body = Annotated[str, BeforeValidator(lambda text: text or "")]
LabelName = Annotated[str, BeforeValidator(lambda label: label.get("name") if isinstance(label, dict) else label)]


class User(Model):
    login: str = "ghost"
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot" or self.login.endswith("[bot]")


Author = Annotated[User, BeforeValidator(lambda user: user or {})]  # null once the account is deleted


class Repository(Model):
    full_name: str
    id: int | None = None
    private: bool = True
    default_branch: str = "main"


class Identity(Model):
    """The App itself."""

    id: int
    slug: str | None = None
    name: str = ""
    html_url: str = ""
    permissions: dict[str, str] = {}


class Installation(Model):
    id: int
    account: Author = User()
    permissions: dict[str, str] = {}
    """Those that the account's owner has approved."""
    suspended_at: Timestamp = 0


class InstallationToken(Model):
    token: str = Field(repr=False)
    expires_at: Timestamp


class GitHubIssue(Model):
    number: int
    title: Body = ""
    body: Body = ""
    user: Author = User()
    labels: list[LabelName] = []
    state: str = "open"
    locked: bool = False
    comments: int = 0
    """How many it has."""
    html_url: str | None = None
    pull_request: dict[str, Any] | None = None
    created_at: Timestamp = 0
    updated_at: Timestamp = 0


class GitHubComment(Model):
    id: int
    body: Body = ""
    user: Author = User()
    html_url: str | None = None
    issue_url: str = ""
    created_at: Timestamp = 0
    updated_at: Timestamp = 0


class Commit(Model):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")
    message: Body = ""


class ChangedFile(Model):
    filename: str
    previous_filename: str | None = None


class Comparison(Model):
    merge_base: str = Field(validation_alias=AliasPath("merge_base_commit", "sha"), pattern=r"^[0-9a-f]{40}$")
    merge_base_parent: str | None = Field(None, validation_alias=AliasPath("merge_base_commit", "parents", 0, "sha"))
    ahead_by: int = 0
    files: list[ChangedFile] = []


class Branch(Model):
    """One end of a pull request."""

    ref: str
    repo: Repository | None = None
    """None once a fork is deleted."""


class Head(Branch):
    sha: str = Field(pattern=r"^[0-9a-f]{40}$")


class PullRequest(GitHubIssue):
    head: Head
    base: Branch

    @property
    def is_stacked(self) -> bool:
        """ghstack gives each pull request a base branch of its own, which holds the requests below it."""
        return re.fullmatch(r"gh/[^/]+/\d+/base", self.base.ref) is not None

    @property
    def target_branch(self) -> str:
        """Where it will land."""
        if not self.is_stacked:
            return self.base.ref
        return self.base.repo.default_branch if self.base.repo else "main"


class WorkflowRun(Model):
    id: int
    display_title: str = ""
    event: str = ""
    head_sha: str = ""
    created_at: Timestamp = 0
    status: str | None = None
    conclusion: str | None = None


class Artifact(Model):
    id: int
    name: str
    size_in_bytes: int = 0
    expired: bool = False
    digest: str | None = None


class HookDelivery(Model):
    id: int
    guid: str
    event: str
    action: str | None = None
    status_code: int = 0
    delivered_at: Timestamp = 0


class Event(Model):
    """A webhook's payload."""

    action: str
    repository: Repository = Repository(full_name="")
    """An event about a whole installation has none."""
    installation: Installation | None = None
    sender: User | None = None
    issue: GitHubIssue | None = None
    comment: GitHubComment | None = None
    label: LabelName | None = None
    workflow_run: WorkflowRun | None = None

    @model_validator(mode="after")
    def _has_a_subject(self) -> Self:
        if not self.repository.full_name and (self.issue or not self.installation):
            raise ValueError("the event names no repository")
        return self
