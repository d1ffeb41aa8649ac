"""Thread to ReproSpec, with no I/O."""

from triagebot.report.reader import parse

__all__ = ["parse"]
