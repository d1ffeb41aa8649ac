"""Cut a program down while it still shows its symptom."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from repro_runner.program.cuts import Cut, cuts, size_of
from repro_runner.program.own_checks import parts_of_its_check
from repro_runner.program.suspects import named_in


@dataclass(frozen=True)
class Reduction:
    program: str
    statements: int
    checks: int
    """How many programs had been run when this one was found."""


def reduce_program(
    program: str,
    still_shows: Callable[[str], bool],
    *,
    max_checks: int = 100,
    must_mention: Collection[str] = (),
    keep_loop: bool = False,
    before_each: Callable[[], None] = lambda: None,
    suspects: Collection[str] = (),
    keep_check: bool = False,
) -> Iterator[Reduction]:
    """Yield each smaller program that `still_shows` accepted. The last is the best; none means keep the original.

    No program is checked twice, and none is checked that lost something which it has to keep:

    - a word of `must_mention`, such as the device's name
    - a call of one of the `suspects`, which are ops
    - with `keep_loop`, its last loop, which a leak's repro needs to stand alone
    - with `keep_check`, the assertion or the printed comparison that shows a wrong result

    Making candidates takes time too, so `before_each` is called for every one, and may raise to end the search.
    """

    def essentials(text: str) -> set[tuple[str, str]]:
        tree = ast.parse(text)
        found = {("word", word) for word in must_mention if word in ast.unparse(tree)}
        found |= {("op", name) for name in named_in(tree, suspects)}
        if keep_loop and _has_loop(text):
            found.add(("loop", ""))
        if keep_check:
            found |= {("check", part) for part in parts_of_its_check(text)}
        return found

    needed = essentials(program)
    checked: set[str] = set()
    this_round = _Round(program)
    while len(checked) < max_checks:
        for cut, candidate in this_round.candidates(program, suspects):
            before_each()
            if candidate in checked or not needed <= essentials(candidate):
                continue
            checked.add(candidate)
            if still_shows(candidate):
                this_round.tried.remove(cut.what)
                program = candidate
                yield Reduction(program, size_of(program)[0], len(checked))
                break
            this_round.note_failure(program, candidate)
            if len(checked) >= max_checks:
                return
        else:
            if program == this_round.began_with:
                return
            this_round = _Round(program)


@dataclass
class _Round:
    """A cut that failed will mostly fail again, so it waits until all the others have had their turn."""

    began_with: str
    tried: set[str] = field(default_factory=set)
    needed: list[Counter[str]] = field(default_factory=list)
    """Lines that could not go. A cut that removes them and more is not worth a trial either."""

    def candidates(self, program: str, suspects: Collection[str]) -> Iterator[tuple[Cut, str]]:
        size = size_of(program)
        for cut in cuts(program, suspects):
            if cut.what not in self.tried:
                self.tried.add(cut.what)
                candidate = cut.apply()
                if candidate and candidate.strip() and size_of(candidate) < size:
                    removed = _removed_lines(program, candidate)
                    if not any(lines <= removed for lines in self.needed):
                        yield cut, candidate

    def note_failure(self, program: str, candidate: str) -> None:
        if removed := _removed_lines(program, candidate):
            self.needed.append(removed)


def _removed_lines(program: str, candidate: str) -> Counter[str]:
    """Empty unless removing lines is all that the cut did."""
    before, after = (
        Counter(line for line in text.splitlines() if line.strip() not in ("", "pass"))
        for text in (ast.unparse(ast.parse(program)), candidate)
    )
    return before - after if after <= before else Counter()


def _has_loop(program: str) -> bool:
    return any(isinstance(node, ast.For | ast.While) for node in ast.walk(ast.parse(program)))
