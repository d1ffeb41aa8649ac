"""From a program that shows a bug to the one call that has it. The method is in docs/methods.md."""

from repro_runner.isolation.bugs import Bug, bug_in
from repro_runner.isolation.in_verdicts import add_ops_and_neighbours
from repro_runner.isolation.samples import held_to_the_same_samples
from repro_runner.isolation.search import isolate

__all__ = ["Bug", "add_ops_and_neighbours", "bug_in", "held_to_the_same_samples", "isolate"]
