"""Which of a program's tensors keep the graphs of earlier steps."""

import sys

import pytest

from repro_runner.probe.experiments.detaching import Detacher

torch = pytest.importorskip("torch")

SET_UP = """
weight, total, state = torch.ones(3, requires_grad=True), 0, torch.zeros(3)
log, pair = {"sum": 0}, (state, state)
class Model(torch.nn.Module):
    pass
model = Model()
model.hidden = state
"""


@pytest.mark.parametrize(
    ("step", "detached"),
    [
        ("loss = (weight * 2).sum(); total += loss", {"total": "total"}),
        ("state = (state * weight).tanh(); loss = state.sum()", {"state": "state"}),
        ("pair = (pair[0] * weight, pair[1] + weight)", {"pair": "state"}),
        ("log['sum'] += weight.sum()", {"log['sum']": "total"}),
        ("model.hidden = model.hidden * weight", {"model.hidden": "state"}),
        ("loss = (weight * 2).sum(); total += loss.detach()", {}),
        ("state = state.detach() * weight", {}),
        ("state = (state.detach() if step % 5 == 0 else state) * weight", {}),
    ],
)
@pytest.mark.parametrize("is_in_a_function", [False, True])
def test_a_tensor_that_follows_from_itself_is_detached(step, detached, is_in_a_function):
    detacher, found = Detacher(), {}
    program = f"{SET_UP}for step in range(30):\n    look()\n    {step}\nlook()\nleft.extend([total, state])"
    if is_in_a_function:
        program = "def main():" + program.replace("\n", "\n    ") + "\nmain()"
    left = []
    names = {"__name__": "__main__", "torch": torch, "left": left}
    exec(program, {**names, "look": lambda: found.update(detacher.detach_in(sys._getframe(1)))})
    assert found == detached
    for name, value in zip(("total", "state"), left, strict=True):
        assert name not in detached or value.grad_fn is None
