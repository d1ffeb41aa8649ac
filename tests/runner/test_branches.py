"""Which branches a loop has to reach before its level curve counts."""

import ast
import textwrap

import pytest

from repro_runner.probe.memory.marking import Marking

SET_UP = """
model, x, ema, buffer, waited, started = Net(), torch.ones(3), None, [], 0, time.time()
def evaluate():
    return model(x).item()
def megabytes(size):
    return size / 2**20
"""


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        ("if step >= 2000:\n    x = 0.9 * x + 0.1", {"once"}),
        ("if step == 2000:\n    ema = x.clone()\nif ema is not None:\n    ema.lerp_(x, 0.1)", {"once"}),
        ("if step % 500 == 0:\n    print(evaluate())", {"recurring"}),
        ("due = not step % 500\nif due:\n    evaluate()", {"recurring"}),
        ("waited += 1\nif waited > 500:\n    waited = 0\n    evaluate()", {"recurring"}),
        ("buffer.append(1)\nif len(buffer) > 500:\n    evaluate()", {"once"}),
        ("if time.time() - started > 600:\n    evaluate()", {"recurring"}),
        ("for batch in range(500):\n    model(x)\nevaluate()", {"recurring"}),
        ("if model(x).isnan():\n    model.reset()", {"other"}),
        ("if step % 500 == 0:\n    print(step, x.mean().item(), megabytes(step))", set()),
        ("if step % 500 == 0:\n    gc.collect()\n    buffer.append(psutil.Process().memory_info().rss / 1e6)", set()),
        ("used = torch.mps.driver_allocated_memory()\nif used > 1e9:\n    evaluate()", set()),
        ("if step > 500:\n    break", set()),
    ],
)
def test_only_branches_that_work_are_followed(body, kinds):
    tree = ast.parse(f"{SET_UP}for step in range(100_000):\n    model(x)\n{textwrap.indent(body, '    ')}\n")
    assert {arm.kind for arm in Marking(tree).branches.arms.values()} == kinds
