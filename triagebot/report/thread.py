"""An issue as the parser takes it, and the limits on its size. Below them, parsing takes linear time."""

from pydantic import BaseModel

from triagebot.errors import BadInput

MAX_TITLE = 4_096  # GitHub allows 256 characters
MAX_TEXT = 1_000_000  # GitHub allows 65,536 characters, or 262,144 bytes, in a body or a comment
MAX_THREAD = 8_000_000
MAX_PARTS = 5_000  # GitHub closes a thread to comments at 2,500
MAX_NOTEBOOK = 5_000_000  # a notebook's size is mostly pictures, which are never read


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


def check_size(thread: Thread) -> None:
    _at_most(MAX_TITLE, len(thread.title), "the title has {} characters")
    _at_most(MAX_TEXT, len(thread.body), "the report has {} characters")
    _at_most(MAX_PARTS, len(thread.comments) + len(thread.attachments), "the thread has {} comments and files")
    for comment in thread.comments:
        _at_most(MAX_TEXT, len(comment.body), "a comment has {} characters")
    for file in thread.attachments:
        _at_most(MAX_NOTEBOOK if file.name.endswith(".ipynb") else MAX_TEXT, len(file.text), "a file has {} characters")
    texts = [thread.body, *(comment.body for comment in thread.comments), *(file.text for file in thread.attachments)]
    _at_most(MAX_THREAD, sum(map(len, texts)), "the thread has {} characters")


def _at_most(limit: int, size: int, complaint: str) -> None:
    if size > limit:
        raise BadInput(f"{complaint.format(f'{size:,}')}; the limit is {limit:,}")
