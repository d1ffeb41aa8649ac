"""Issues in JSON, as GitHub's REST API and `gh issue view --json` write them."""

from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from triagebot.errors import BadInput
from triagebot.report.thread import Comment, Thread

# gh drops "[bot]" from the login of a comment's author.
_KNOWN_BOTS = {"github-actions", "pytorch-bot", "pytorchbot", "pytorchmergebot", "triagebot"}


class _Post(BaseModel):
    body: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("html_url", "url"))
    login: str | None = Field(
        None, validation_alias=AliasChoices(AliasPath("user", "login"), AliasPath("author", "login"))
    )
    is_bot: bool = Field(False, validation_alias=AliasPath("author", "is_bot"))

    @property
    def author(self) -> str | None:
        is_bot = self.is_bot or self.login in _KNOWN_BOTS or (self.login or "").startswith("app/")
        return f"{self.login}[bot]" if is_bot else self.login


class _Label(BaseModel):
    name: str


class _Issue(_Post):
    title: str = ""
    labels: list[_Label | str] = []
    comments: list[_Post] | int = []


def thread_from(payload: dict[str, Any], name: str) -> Thread:
    try:
        issue = _Issue.model_validate(payload)
    except ValidationError as error:
        raise BadInput(f"{name} is not an issue: {first_complaint(error)}") from None
    posts = issue.comments if isinstance(issue.comments, list) else []
    return Thread(
        title=issue.title,
        body=issue.body or "",
        author=issue.author,
        url=issue.url,
        labels=[label if isinstance(label, str) else label.name for label in issue.labels],
        comments=[Comment(body=post.body or "", author=post.author, url=post.url) for post in posts],
    )


def first_complaint(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
