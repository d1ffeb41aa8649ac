import json
from functools import partial

import pytest

from tests.report.material import CODE, REPORTS, fenced
from triagebot.errors import BadInput
from triagebot.sources import load_spec
from triagebot.sources.edited import edited_spec


@pytest.fixture
def triagebot_parse(triagebot):
    return partial(triagebot, "parse")


def test_json_is_all_that_stdout_holds(triagebot_parse):
    done = triagebot_parse(REPORTS / "leak-sdpa-float32-argv.md", "--json")
    spec = json.loads(done.stdout)
    assert (spec["symptom"], spec["arguments"], spec["reported"]["chip"]) == ("leak", ["float32"], "Apple M4 Max")


def test_the_summary_shows_a_strangers_text_as_text(triagebot_parse):
    edited = {"title": "[bold]a[/] \x1b[2J \x9b \u202e", "code": CODE, "symptom": "hang"}
    stdout = triagebot_parse("-", stdin=json.dumps(edited)).stdout
    assert r"[bold]a[/] \x1b[2J \x9b \u202e" in stdout
    assert CODE in stdout


def test_the_summary_says_what_is_missing(triagebot_parse):
    stdout = triagebot_parse("-", stdin="# Wrong on MPS\n" + fenced("net(x.to('mps'))")).stdout
    assert "the definition of net, x" in stdout


def test_bad_input_is_one_line_and_a_failing_status(triagebot_parse, tmp_path):
    done = triagebot_parse(tmp_path / "absent.md", "--json")
    assert (done.returncode != 0, done.stdout, len(done.stderr.splitlines())) == (True, "", 1)


def test_the_summary_shows_each_case_and_what_is_not_run(triagebot_parse):
    report = (REPORTS / "wrong-two-ops.md").read_text()
    report = report.replace("### Versions", "This fails too:" + fenced("net(x.to('mps'))") + "### Versions")
    first, _, case = triagebot_parse("-", stdin=report).stdout.partition("\nCase ")
    assert "snippet 3 in the issue's body, because it lacks the definition of net" in first
    assert "snippet 2 in the issue's body (cumprod)" in case
    assert "print(x.cumprod(0))" in case


def test_a_printed_spec_with_cases_loads_as_it_was(triagebot_parse, tmp_path):
    printed = triagebot_parse(REPORTS / "wrong-two-ops.md", "--json").stdout
    (tmp_path / "spec.json").write_text(printed)
    assert len(json.loads(printed)["cases"]) == 1
    assert load_spec(str(tmp_path / "spec.json")).model_dump(mode="json") == json.loads(printed)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"code": "def"}, "cases.0: code does not compile"),
        ({"code": " "}, "cases.0: a case needs code"),
        ({"symptom": "disabled_test"}, "cases.0: a case cannot be a disabled test"),
        ({"environment": {"A B": "1"}}, "cases.0: environment has a name"),
        ({"expcted": []}, "'cases.0.expcted' is not a field"),
    ],
)
def test_an_edited_case_is_refused_with_the_reason(change, complaint):
    case = {"label": "the second", "symptom": "hang", "code": CODE} | change
    with pytest.raises(BadInput, match=complaint):
        edited_spec({"code": CODE, "symptom": "hang", "cases": [case]}, "spec.json")
