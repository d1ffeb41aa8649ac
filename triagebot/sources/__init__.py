"""Where reports come from: files, standard input, GitHub's API, and the files that a thread links to."""

from triagebot.sources.attachments import with_attachments
from triagebot.sources.loading import load_spec

__all__ = ["load_spec", "with_attachments"]
