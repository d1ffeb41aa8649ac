"""Cut a program down while it still shows its symptom."""

import ast
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from repro_runner.program.cuts import Cut, cuts, size_of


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
) -> Iterator[Reduction]:
    """Yield each smaller program that `still_shows` accepted. The last is the best; none means keep the original.

    No program is checked twice. Those that lost a word of `must_mention`, such as the device's name, are not
    checked at all; nor, with `keep_loop`, those that lost their last loop, which a leak's repro needs to stand alone.
    Making those takes time too, so `before_each` is called for every candidate, and may raise to end the search.
    """
    words = [word for word in must_mention if word in ast.unparse(ast.parse(program))]
    needs_loop = keep_loop and _has_loop(program)
    checked: set[str] = set()
    this_round = _Round(program)
    while len(checked) < max_checks:
        for cut, candidate in this_round.candidates(program):
            before_each()
            has_all = all(word in candidate for word in words) and (not needs_loop or _has_loop(candidate))
            if not has_all or candidate in checked:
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

    def candidates(self, program: str) -> Iterator[tuple[Cut, str]]:
        size = size_of(program)
        for cut in cuts(program):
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
