"""How much text the parser takes. Below these limits its time is linear in the text."""

from triagebot.errors import BadInput
from triagebot.report.thread import Thread

MAX_TITLE = 4_096  # GitHub allows 256 characters
MAX_TEXT = 1_000_000  # GitHub allows 65,536 characters, or 262,144 bytes, in a body or a comment
MAX_THREAD = 8_000_000
MAX_PARTS = 5_000  # GitHub closes a thread to comments at 2,500
MAX_NOTEBOOK = 5_000_000  # a notebook's size is mostly pictures, which are never read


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
