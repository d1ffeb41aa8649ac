import json

import pytest

from tests.searches.material import BROKEN, ERROR, LEAKS, RAISES, REPORT, build_flags
from triagebot.answer.searches.finding import finding_summary
from triagebot.errors import BadInput
from triagebot.jobs import make_search_job
from triagebot.report.spec import ReproSpec


def outcomes(result):
    return {",".join(point.values.values()): point.result.outcome for point in result.finding.points}


@pytest.mark.long
def test_a_leak_is_swept_on_the_newest_build_that_shows_it(search):
    code = "N, C = 4, 8\nfor _ in range(1000):\n    torch.op(C, device='mps')\n"
    faults = {"2.6.0": LEAKS, "2.7.0": f"if size > 2: {LEAKS}", "2.8.0": "pass"}
    result = search("sweep", "leak", code, faults, "C=1..4")
    assert outcomes(result) == {"1": "clear", "2": "clear", "3": "shows", "4": "shows"}
    summary = finding_summary(ReproSpec(), result)
    assert [summary["headline"], *summary["notes"]] == [
        "On 2.7.0 it shows at 2 of 4 points.",
        "Boundary: clear at C=1,2; shows at C=3,4.",
    ]


def test_with_nothing_to_vary_it_picks_sizes_and_closes_in_on_the_boundary(search):
    code = "zeros = int\nwidth = 16\ntorch.op(zeros(width), device='mps')\n"
    found = outcomes(search("sweep", "exception", code, {"2.7.0": f"if size > 5: {RAISES}"}, **ERROR))
    assert (found["5"], found["6"]) == ("clear", "shows")


@pytest.mark.long
def test_the_command_reports_a_grid_with_its_plot(triagebot, toys, tmp_path):
    (tmp_path / "report.md").write_text(REPORT)
    builds = build_flags(toys({"2.7.0": f"if size == 1: {BROKEN}\nif size > 2: {RAISES}"}))
    done = triagebot("sweep", "report.md", "--vary=C=1..3", "--vary=N=5", *builds, "--json", "--out=out")
    found = json.loads(done.stdout)
    points = {name: (point["outcome"], point["trials"]) for name, point in found["points"].items()}
    assert (points["C=1,N=5"][0], points["C=2,N=5"], points["C=3,N=5"][0]) == ("other_failure", ("clear", 5), "shows")
    assert found["boundaries"] == [{"variable": "C", "clear": "C=2,N=5", "shows": "C=3,N=5"}]
    assert (tmp_path / "out/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert 'x-axis "C with N=5" ["2", "3"]' in (tmp_path / "out/comment.md").read_text()


@pytest.mark.parametrize(
    ("kind", "arguments", "complaint"),
    [
        ("sweep", ["D=1..3"], "no variable D"),
        ("sweep", ["C=__import__('os')"], "is not a number"),
        ("sweep", ["C=1..60", "N=1..60"], "3600 points"),
        ("sweep", [], "no size or dtype"),
        ("bisect", ["C=1..3"], "takes no arguments"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(kind, arguments, complaint):
    with pytest.raises(BadInput, match=complaint):
        make_search_job(ReproSpec(symptom="leak", runnable=True, code="N, C = 1, 2\n"), kind, arguments)


@pytest.mark.long
def test_a_point_whose_leak_starts_late_is_not_clear(search):
    code = "C = 1\nfor _ in range(3000):\n    torch.op(C)\n"
    fault = f"if size == 1 or (size == 3 and calls > 1500): {LEAKS}"
    result = search("sweep", "leak", code, {"2.7.0": fault}, "C=1..3")
    assert outcomes(result) == {"1": "shows", "2": "clear", "3": "shows"}
