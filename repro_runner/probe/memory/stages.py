"""Follows a loop through a table of stages, such as `stages[step // 2000]`. Each entry is a branch."""

from __future__ import annotations

from typing import Any, Callable

MOST_STAGES = 24  # a longer table holds data, unless its entries can be called


class Stages:
    """The entries that one lookup has taken in one run of a loop.

    `answer` is told whether the loop has seen all that the table will give it. It is not called until the index has
    moved, since whatever moves the index is a branch of its own.
    """

    def __init__(self, answer: Callable[[bool], object]) -> None:
        self._answer = answer
        self._lookups: list[Any] = []
        self._is_through = False

    def note(self, table: Any, index: Any, entry: Any) -> None:
        if not self._is_through:
            self._is_through = is_data(table, index, entry) or self._ends_with(table, index)
        if self._is_through or len(self._lookups) > 1:
            self._answer(self._is_through)

    def _ends_with(self, table: Any, index: Any) -> bool:
        """Says whether every entry has now been taken, or the index has come round again."""
        keys = keys_taken(table, index)
        if self._lookups[-1:] == [keys]:
            return False
        has_come_round = keys in self._lookups
        self._lookups.append(keys)
        return has_come_round or len(set().union(*self._lookups)) >= len(table)


class WatchedTable:
    """Stands for a table during one lookup."""

    def __init__(self, table: Any, stages: Stages) -> None:
        self._table, self._stages = table, stages

    def __getitem__(self, index: Any) -> Any:
        entry = self._table[index]
        self._stages.note(self._table, index, entry)
        return entry


def is_a_table(value: Any) -> bool:
    """Says whether it is a list, a tuple, a dict, or a module such as `ModuleList`."""
    is_a_module = hasattr(type(value), "add_module") and hasattr(type(value), "__len__")
    return is_a_module or isinstance(value, (list, tuple, dict))


def is_data(table: Any, index: Any, entry: Any) -> bool:
    if not isinstance(index, (int, str, slice)):
        return True
    return len(table) > MOST_STAGES and not callable(table[0] if isinstance(index, slice) else entry)


def keys_taken(table: Any, index: int | str | slice) -> set[Any]:
    return set(range(len(table))[index]) if isinstance(index, slice) else {index}
