"""A loop that is cut before its learning rate begins to vary says nothing of a cache keyed by that rate."""

import gc
import math

import pytest
import torch
from torch.optim import lr_scheduler as lr

from repro_runner.probe.memory.schedules import when_a_rate_begins_to_vary


def late_decay(optimizer):
    return lr.SequentialLR(optimizer, [lr.ConstantLR(optimizer, 1.0), lr.CosineAnnealingLR(optimizer, 900)], [2000])


@pytest.mark.parametrize(
    ("make", "iterations", "own_length", "beginning"),
    [
        (late_decay, 100, 3000, 2000),
        (late_decay, 100, math.inf, 2000),
        (late_decay, 1000, 30_000, 20_000),
        (late_decay, 100, 1500, 0),
        (lambda optimizer: lr.LambdaLR(optimizer, lambda step: min(1, 2000 / (step + 1))), 100, 3000, 1999),
        (lambda optimizer: lr.CosineAnnealingLR(optimizer, 3000), 100, 3000, 0),
        (lambda optimizer: lr.StepLR(optimizer, 20, 0.99), 100, 3000, 0),
        (lambda optimizer: lr.MultiStepLR(optimizer, [1000, 2000]), 100, 3000, 0),
    ],
    ids=["late", "endless", "by epoch", "after the end", "a function", "from the start", "in steps", "milestones"],
)
def test_a_scheduler_is_followed_past_the_cut_and_left_as_it_was(make, iterations, own_length, beginning):
    gc.collect()  # the last case's scheduler
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
    scheduler = make(optimizer)
    for _ in range(100):
        optimizer.step()
        scheduler.step()
    before = (scheduler.state_dict(), optimizer.param_groups[0]["lr"])
    assert when_a_rate_begins_to_vary(iterations, own_length, seconds=60) == beginning
    assert (scheduler.state_dict(), optimizer.param_groups[0]["lr"]) == before


class WithWarmUp(lr.LRScheduler):
    def __init__(self, optimizer, inner):
        self.optimizer, self.inner, self.last_epoch = optimizer, inner, 0

    def step(self):
        self.last_epoch += 1
        self.inner.step()


def test_a_scheduler_inside_the_programs_own_is_left_as_it_was():
    gc.collect()
    optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=0.1)
    scheduler = WithWarmUp(optimizer, late_decay(optimizer))
    optimizer.step()
    scheduler.step()
    assert when_a_rate_begins_to_vary(1, 3000, seconds=60) == 2000
    assert (scheduler.inner.last_epoch, optimizer.param_groups[0]["lr"]) == (1, 0.1)


SCHEDULED = """
import sys, types
class LRScheduler:
    def __init__(self):
        self.optimizer, self.last_epoch = types.SimpleNamespace(param_groups=[{{"lr": 1.0}}]), 0
    def step(self):
        self.last_epoch += 1
        self.optimizer.param_groups[0] |= {{"lr": min(1.0, {milestone} / self.last_epoch)}}
torch.nn = types.SimpleNamespace(Module=types.ModuleType)
sys.modules["torch.optim.lr_scheduler"] = types.SimpleNamespace(LRScheduler=LRScheduler)
scheduler = LRScheduler()
for _ in range(40_000):
    torch.op()
    scheduler.step()
"""


@pytest.mark.parametrize(("milestone", "verdict"), [(30_000, "inconclusive"), (50_000, "fixed_in_nightly")])
def test_a_build_is_not_cleared_before_its_rate_has_varied(investigate, milestone, verdict):
    builds = {"stable": "memory.driver += 400_000", "nightly": "pass"}
    run = investigate("leak", SCHEDULED.format(milestone=milestone), op_seconds=0.002, limits={"seconds": 4}, **builds)
    assert (run.verdict, "learning rate" in run.nightly.reason) == (verdict, verdict == "inconclusive")
