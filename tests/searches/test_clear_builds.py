"""`clear` means in every search what it means in a verdict: the symptom is gone, and the values are right."""

import pytest

RAISES = "raise RuntimeError('no kernel')"
CODE = "size = 2\nprint(torch.op(size, 'mps'))\n"


@pytest.mark.parametrize("kind", ["test", "minimize", pytest.param("isolate", marks=pytest.mark.sandboxed), "bisect"])
def test_a_build_whose_values_are_wrong_is_not_the_good_one(search, kind):
    builds = {"2.6.0": RAISES, "2.7.0": "return float('nan')", "2.8.0": "return 1.0"}
    result = search(kind, "exception", CODE, builds, error_message="no kernel")
    outcomes = {row.name: row.outcome for row in result.builds}
    assert outcomes == {"2.6.0": "shows", "2.7.0": "other_failure", "2.8.0": "clear"}
    assert "2.7.0" not in result.finding.model_dump_json()


def test_a_point_of_a_sweep_whose_values_are_wrong_is_not_clear(search):
    fault = f"if size == 2: {RAISES}\nreturn float('nan' if size == 3 else 1)"
    result = search("sweep", "exception", CODE, {"2.6.0": fault}, "size=2,3,4", error_message="no kernel")
    assert [point.result.outcome for point in result.finding.points] == ["shows", "other_failure", "clear"]
