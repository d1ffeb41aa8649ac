"""From a program that shows a bug to the one call that has it. The method is in docs/isolation.md."""

from repro_runner.isolation.in_verdicts import TimeShare, add_ops_and_neighbours
from repro_runner.isolation.samples import held_to_the_same_samples
from repro_runner.isolation.search import isolate

__all__ = ["TimeShare", "add_ops_and_neighbours", "held_to_the_same_samples", "isolate"]
