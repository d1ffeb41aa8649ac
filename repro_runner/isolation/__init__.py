"""From a program that shows a bug to the one call that has it. The method is in docs/methods.md."""

from repro_runner.isolation.bugs import Bug, bug_in
from repro_runner.isolation.in_verdicts import trace_ops_and_try_neighbours
from repro_runner.isolation.samples import lacking_samples
from repro_runner.isolation.search import isolate

__all__ = ["Bug", "bug_in", "isolate", "lacking_samples", "trace_ops_and_try_neighbours"]
