"""The parts of the proof that need no build: printed comparisons, and which loops the check of values cuts."""

import ast

import pytest

from repro_runner.judge.experiments.printed_comparison import is_mended
from repro_runner.probe.first_iterations import FirstIterations


@pytest.mark.parametrize(
    ("pasted", "before", "after", "by_rounding", "mended"),
    [
        ("False\ntensor(9.5e-07)", "False\ntensor(1.9e-06)", "True\ntensor(0.)", True, True),
        ("max diff 1.4", "max diff 1.9e-06", "max diff 0.0", True, False),
        ("max diff nan", "max diff 1.9e-06", "max diff 0.0", True, False),
        ("a False\nb False", "a False\nb False", "a True\nb False", True, False),
        ("[1.5, 0.2]\n[0.7, 0.9]", "[1.5, 0.2]\n[0.1, 0.3]", "[0.1, 0.3]\n[0.1, 0.3]", False, True),
        ("[1.5, 0.2]\n[0.7, 0.9]", "[1.5, 0.2]\n[1.5, 0.2001]", "[1.5, 0.2]\n[1.5, 0.2]", True, False),
        ("[1.5, 0.2]\n[0.7, 0.9]", "[1.5, 0.2]\n[0.1, 0.3]", "[0.4, 0.8]\n[0.1, 0.3]", False, False),
        ("Results differ!", "Results differ!", "Results match", True, True),
    ],
)
def test_an_experiment_has_to_mend_the_flaw_that_the_report_pasted(pasted, before, after, by_rounding, mended):
    assert is_mended(pasted, before, after, by_rounding) is mended


@pytest.mark.parametrize(
    ("body", "iterations"),
    [
        ("work()", 20),
        ("work()\n    if step % 50 == 0:\n        print(step, current_allocated_memory())", 20),
        ("work()\n    if step % 50 == 0:\n        evaluate()", 500),
        ("work(step)", 500),
    ],
)
def test_values_are_checked_for_as_long_as_a_loops_work_changes(body, iterations):
    loops = FirstIterations(ast.parse(f"for step in range(500):\n    {body}\n"), 20, 600, follows_changes=True)
    assert len(list(loops(0, lambda: range(500)))) == iterations
