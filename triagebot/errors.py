"""Errors whose message is one line that a user can act on."""


class TriageError(Exception):
    """The root of the bot's errors."""


class BadInput(TriageError):
    """A report, file, flag or setting cannot be used as given."""
