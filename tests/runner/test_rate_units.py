import pytest


@pytest.mark.parametrize(("epochs", "batches", "unit", "rate"), [(600, 4, "epoch", 400_000), (3, 400, "step", 100_000)])
def test_a_rate_says_whether_it_is_for_a_step_or_an_epoch(investigate, epochs, batches, unit, rate):
    code = f"for epoch in range({epochs}):\n    for batch in range({batches}):\n        torch.op(device='mps')\n"
    memory = investigate("leak", code, stable="memory.driver += 100_000", op_seconds=0.002).stable.memory
    assert (memory.unit, memory.bytes_per_iteration) == (unit, pytest.approx(rate, rel=0.01))
