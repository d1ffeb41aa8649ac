import pytest

from tests.op_check.devices import FAULTY, HEALTHY
from tests.op_check.error_rates import measure

QUICK = {"mm", "var", "nn.functional.gelu", "linalg.qr", "topk", "floor_divide"}


@pytest.mark.parametrize(
    ("is_chosen", "fewest_ops", "least_caught"),
    [
        pytest.param(lambda name: name in QUICK, 10, 0.9, id="quick", marks=pytest.mark.long),
        pytest.param(lambda name: True, 450, 0.97, id="broad", marks=pytest.mark.survey),
    ],
)
def test_torchs_own_samples_raise_no_false_alarm_and_planted_errors_are_caught(is_chosen, fewest_ops, least_caught):
    found = measure(is_chosen)
    healthy = [*HEALTHY, "random draws"]
    assert [surprise for surprise in found.surprises if surprise[0] in healthy and surprise[1] != "unchecked"] == []
    assert len(found.ops) >= fewest_ops and found.share(healthy, "right") > 0.99
    assert found.share(FAULTY, "wrong") > least_caught
