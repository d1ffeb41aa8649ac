"""Finds the leaks of several small steps in one process of a simulated build, and prints them as JSON."""

import json
import random

import torch
from torch.nn import functional

from repro_runner.probe.leaks.causes import CauseFinder
from repro_runner.probe.leaks.one_pass import OpPass
from repro_runner.probe.leaks.tally import Tally

STEPS = 16
random.seed(0)
layers = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)).to("mps")
optimizer = torch.optim.Adam(layers.parameters())


def of_any_size(**options):
    return torch.randn(1, 2, random.randint(8, 60), random.randint(8, 60), device="mps", **options)


def each_call_among_new_shapes():
    of_any_size().relu().softmax(-1)


def new_shapes_of_a_function():
    functional.max_pool2d(of_any_size().relu(), 2)


def new_shapes_of_a_backward_op_beside_a_leak():
    smooth = functional.gelu(of_any_size(requires_grad=True))
    pooled = functional.avg_pool2d(smooth, 2)  # the line of the backward op
    pooled.mean().backward()


def an_optimizers_step_size():
    layers(torch.ones(3, 4, device="mps")).mean().backward()
    optimizer.step()


def work_never_awaited():
    torch.ones(8, device="mps").cos().sin()


def a_cache_that_is_full():
    functional.max_pool2d(torch.ones(1, 2, 8, 8, device="mps"), 2)


def leaks_of(step, rates):
    tally = Tally()
    one_pass = OpPass("mps", lambda: tally, lambda file: file == __file__)
    with one_pass.watching(), one_pass.watching_thread():
        for _ in range(STEPS):
            step()
            tally.is_warm = True
    return [leak.as_fields() for leak in CauseFinder("mps", rates, seconds=300).leaks_among(tally.suspects(STEPS))]


RATES = {
    each_call_among_new_shapes: {"process": 200_000},
    new_shapes_of_a_function: {"process": 200_000},
    new_shapes_of_a_backward_op_beside_a_leak: {"driver": 400_000},
    an_optimizers_step_size: {"process": 150_000},
    work_never_awaited: {"driver": 2_000_000},
    a_cache_that_is_full: {"process": 200_000},
}
print(json.dumps({step.__name__: leaks_of(step, rates) for step, rates in RATES.items()}))
