import ast

import pytest

from repro_runner.program.cuts import cuts


def candidates(program):
    return {cut.apply() for cut in cuts(program)} - {None}


@pytest.mark.parametrize(
    ("program", "smaller"),
    [
        ("a()\nb()\nc()\nd()", "a()\nb()"),
        ("def f():\n    a()\n    b()\nf()", "def f():\n    b()\nf()"),
        ("x = a()\ny = b(x)\nc(y)\nd()", "d()"),
        ("with a():\n    b()", "b()"),
        ("if a:\n    b()\nelse:\n    c()", "c()"),
        ("try:\n    a()\nexcept E:\n    b()", "a()"),
        ("try:\n    a()\nfinally:\n    b()", "try:\n    a()\nfinally:\n    pass"),
        ("def main():\n    a()\nmain()", "a()"),
        ("nn.Sequential(A(), B(), C())", "nn.Sequential(A(), C())"),
        ("nn.ModuleList([A(), B(), C(), D()])", "nn.ModuleList([A(), B()])"),
        ("y = self.layer(x)", "y = x"),
        ("import F\ny = F.relu(x)", "import F\ny = x"),
        ("y = x.transpose(a, b)", "y = x"),
        ("import os, sys\nimport torch\ndef f():\n    os.sync()\ntorch.rand()", "import torch\ntorch.rand()"),
        ("n = 2\na(n)\nb(n)", "a(2)\nb(2)"),
        ("x = a() + 1\nb(x * 2)", "b((a() + 1) * 2)"),
        ("W = 64\nLinear(W, 64)\nrange(64)", "W = 32\nLinear(W, 32)\nrange(64)"),
    ],
)
def test_each_kind_of_cut_is_offered(program, smaller):
    assert ast.unparse(ast.parse(smaller)) + "\n" in candidates(program)


def test_no_candidate_reads_what_was_removed_or_fails_to_compile():
    program = """
import math
class Circle:
    def __init__(self):
        self.radius = 2
    def area(self):
        return math.pi * self.radius
for turn in range(2):
    circle = Circle()
    if turn:
        break
    print(circle.area)
"""
    found = candidates(program)
    assert len(found) > 8
    for candidate in found:
        compile(candidate, "candidate", "exec")
        assert "Circle()" not in candidate or "class Circle" in candidate
        assert "circle.area" not in candidate or "circle =" in candidate
        assert "* self.radius" not in candidate or "self.radius =" in candidate


def test_an_allocation_is_not_moved_into_a_loop():
    assert not any("    use(make())" in found for found in candidates("x = make()\nfor _ in data:\n    use(x)"))
