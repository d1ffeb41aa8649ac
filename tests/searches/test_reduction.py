import pytest
import torch

from repro_runner.searches.reduction import reduce_program

CHUNKS = """\
import torch
import torch.nn as nn

SAMPLES = 2

class SplitBlock(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.stem = nn.Conv2d(3, width, kernel_size=3, padding=1)
        self.branch = nn.Conv2d(width // 2, width // 2, kernel_size=3, padding=1)

    def forward(self, img):
        keep, work = self.stem(img).chunk(2, dim=1)  # both are views
        return torch.cat((keep, self.branch(work)), dim=1)

torch.manual_seed(7)
block = SplitBlock().to("cpu").eval()
imgs = torch.randn(SAMPLES, 3, 32, 32).to("cpu")

with torch.no_grad():
    together = block(imgs)
    alone = torch.cat([block(img[None]) for img in imgs])

for n in range(SAMPLES):
    gap = (together[n] - alone[n]).abs().max().item()
    print(f"sample {n}: max diff {gap:.6f}")
"""
TRAINING = """\
import time
import torch
from torch import nn

def main():
    model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16), nn.Softplus(), nn.Dropout())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    started = time.time()
    for step in range(3):
        optimizer.zero_grad()
        loss = model(torch.rand(8, 16)).sum()
        loss.backward()
        optimizer.step()
    print(time.time() - started)

if __name__ == "__main__":
    main()
"""


class Calls(torch.overrides.TorchFunctionMode):
    """A symptom that shows when the program runs to its end and calls one function on enough elements."""

    def __init__(self, name, least=1):
        super().__init__()
        self.name, self.least, self.checked, self.called = name, least, [], False

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.called |= getattr(func, "__name__", "") == self.name and result.numel() >= self.least
        return result

    def shows(self, program):
        self.checked.append(program)
        self.called = False
        try:
            with self:
                exec(program, {"__name__": "__main__"})
        except Exception:
            return False
        return self.called


@pytest.mark.parametrize("name", ["cat", "conv2d"])
def test_twenty_statements_come_down_to_ten_in_under_sixty_checks(name):
    symptom = Calls(name)
    best = list(reduce_program(CHUNKS, symptom.shows, must_mention=["cpu"]))[-1]
    assert len(set(symptom.checked)) == len(symptom.checked) < 60
    assert all("cpu" in program for program in symptom.checked)
    assert best.statements <= 10
    assert symptom.shows(best.program)


@pytest.mark.long
def test_a_leaks_repro_keeps_its_loop_and_loses_its_other_layers():
    best = list(reduce_program(TRAINING, Calls("softplus").shows, keep_loop=True))[-1]
    assert "for step in range(3):" in best.program
    assert "nn.Sequential(nn.Softplus())" in best.program
    assert best.statements <= 5


def test_sizes_shrink_only_as_far_as_the_symptom_allows():
    found = list(reduce_program("import torch\ntorch.rand(4096).relu()\n", Calls("relu", least=100).shows))
    assert found[-1].program == "import torch\ntorch.rand(128).relu()\n"


@pytest.mark.parametrize("budget", [0, 1, 7])
def test_the_budget_bounds_the_checks_and_all_that_was_found_shows(budget):
    symptom = Calls("cat")
    found = list(reduce_program(CHUNKS, symptom.shows, max_checks=budget))
    assert len(symptom.checked) == budget
    assert all(symptom.shows(reduction.program) for reduction in found)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_nothing_is_offered_when_no_smaller_program_shows():
    assert list(reduce_program(CHUNKS, Calls("softmax").shows)) == []
