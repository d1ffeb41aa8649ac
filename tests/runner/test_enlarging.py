"""What is taken off the counters for a tensor that the loop enlarges, on made-up readings."""

import random
from types import SimpleNamespace

import pytest

from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.memory import enlarging
from repro_runner.probe.memory.held import Storage


@pytest.fixture
def follow(monkeypatch):
    """Gives a variable each size in turn, with `allocated` and `process` at that size. Returns readings and names."""

    def run(sizes):
        frame, found, readings = SimpleNamespace(f_globals={"tokens": 0}, f_locals={}), [], []
        monkeypatch.setattr(enlarging, "held_by", lambda held, into: into.update({0: Storage(held[0], True, held[0])}))
        enlargements = enlarging.Enlargements(frame, {"tokens"}, found.append)
        for iteration, size in enumerate(sizes):
            frame.f_globals["tokens"] = size
            readings.append(enlargements.taken_off(iteration, lambda size=size: (size, 0, size)))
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


def test_a_batch_of_random_length_is_hardly_ever_taken_for_one(follow):
    draw = random.Random(0)
    blamed = [follow([draw.randrange(1, 500) for _ in range(200)])[1] for _ in range(500)]
    assert sum(map(bool, blamed)) <= 2
