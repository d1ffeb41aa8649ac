"""What is taken off the counters for a tensor that the loop enlarges, on made-up readings."""

import random
from types import SimpleNamespace

import pytest
import torch

from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.memory import enlarging
from repro_runner.probe.memory.held import Storage


@pytest.fixture
def follow(monkeypatch):
    """Gives a variable each size in turn, with `allocated` and `process` at that size. Returns readings and names."""

    def one_storage(sizes, storages, follows_leaf=None):
        [size] = sizes
        storages[0] = Storage(size, True, size)

    def run(sizes, heap=2**30):
        frame, found, readings = SimpleNamespace(f_globals={"tokens": 0}, f_locals={}), [], []
        monkeypatch.setattr(enlarging, "held_by", one_storage)
        enlargements = enlarging.Enlargements(frame, {"tokens"}, found.append)
        for iteration, size in enumerate(sizes):
            frame.f_globals["tokens"] = size
            readings.append(enlargements.taken_off(iteration, lambda size=size: (size, heap, size)))
        return readings, found

    return run


@pytest.mark.parametrize(("device", "gain"), [("mps", 0), ("cuda", 900_000)])
def test_the_process_may_grow_with_the_tensor_only_where_they_share_memory(follow, monkeypatch, device, gain):
    monkeypatch.setattr(enlarging, "running_backend", lambda: BACKENDS[device])
    readings, found = follow(range(1000, 1_002_000, 1000))
    assert (found, [now - then for now, then in zip(readings[1000], readings[100], strict=True)]) == (
        ["tokens"],
        [0, 0, gain],
    )


def test_the_process_shares_no_more_than_the_driver_has(follow, monkeypatch):
    monkeypatch.setattr(enlarging, "running_backend", lambda: BACKENDS["mps"])
    readings, _ = follow(range(1000, 1_002_000, 1000), heap=1000)
    assert readings[1000][2] - readings[100][2] == 900_000


def test_a_batch_of_random_length_is_hardly_ever_taken_for_one(follow):
    draw = random.Random(0)
    blamed = [follow([draw.randrange(1, 500) for _ in range(200)])[1] for _ in range(500)]
    assert sum(map(bool, blamed)) <= 2


@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_parameter_is_followed_through_the_last_loss_only_if_the_loop_replaces_it(is_replaced):
    weight, found = torch.nn.Parameter(torch.ones(1000)), []
    frame = SimpleNamespace(f_globals={"first": weight}, f_locals={})
    enlargements = enlarging.Enlargements(frame, None, found.append)
    for iteration in range(40):
        if is_replaced:
            weight = torch.nn.Parameter(torch.ones(2000 + 1000 * iteration))
        frame.f_globals["loss"] = (weight + 1).sum()
        enlargements.taken_off(iteration, lambda: (0, 0, 0))
    assert found == (["loss"] if is_replaced else [])
    assert len(enlargements._storages(["loss"])) == 1 + is_replaced


MIB = 2**20


@pytest.mark.parametrize(
    ("rise", "held", "fits"),
    [
        (8 * MIB, 1000, True),
        (32 * MIB + 16_384, MIB, True),
        (1024 * MIB, 10 * MIB, True),
        (96 * MIB, 40 * MIB, True),
        (1024 * MIB, 1000, False),
        (256 * MIB, 3 * MIB, False),
        (12_000_000, MIB, False),
        (MIB, MIB, False),
    ],
)
def test_only_a_rise_that_the_tensors_call_for_is_a_heap(rise, held, fits):
    assert enlarging.fits_new_heaps(rise, held) is fits
