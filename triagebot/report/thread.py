"""An issue as the parser takes it: text that has already been fetched."""

from pydantic import BaseModel


class Comment(BaseModel, frozen=True):
    body: str
    author: str | None = None
    url: str | None = None

    @property
    def is_by_a_bot(self) -> bool:
        return (self.author or "").endswith("[bot]")


class Attachment(BaseModel, frozen=True):
    """A file that the thread links to: a gist's file, a `.py` or an `.ipynb`."""

    name: str
    text: str
    url: str | None = None


class Thread(BaseModel, frozen=True):
    title: str
    body: str
    author: str | None = None
    url: str | None = None
    labels: list[str] = []
    comments: list[Comment] = []
    attachments: list[Attachment] = []
