"""Replaces stretches of a program's text, and leaves the rest as it was written."""

import ast
from collections.abc import Iterable
from itertools import accumulate

Span = tuple[int, int]
"""A start and an end, in bytes."""


class ProgramText:
    """Positions are in UTF-8 bytes, since that is how `ast` counts columns."""

    def __init__(self, text: str) -> None:
        self.data = text.encode()
        self._line_starts = [0, *accumulate(map(len, self.data.splitlines(keepends=True)))]

    def span(self, node: ast.stmt | ast.expr) -> Span:
        start = self._line_starts[node.lineno - 1] + node.col_offset
        end = self._line_starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        return start, end

    def lines_span(self, node: ast.stmt | ast.expr) -> Span:
        """The whole lines on which the node stands, with the last one's line break."""
        return self._line_starts[node.lineno - 1], self._line_starts[node.end_lineno or node.lineno]

    def segment(self, node: ast.stmt | ast.expr) -> str:
        start, end = self.span(node)
        return self.data[start:end].decode()

    def replaced(self, replacements: Iterable[tuple[Span, str]]) -> str:
        """The spans have to be in order, and must not overlap."""
        pieces, position = [], 0
        for (start, end), text in replacements:
            pieces += [self.data[position:start], text.encode()]
            position = end
        return b"".join([*pieces, self.data[position:]]).decode()
