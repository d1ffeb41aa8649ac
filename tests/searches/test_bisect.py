import json

import pytest

from tests import toy_torch
from tests.builds.package_index import write_what_every_build_needs, write_wheel
from tests.searches.material import BROKEN, CALL, ERROR, HEALTHY, LEAKS, LOOP, RAISES, REPORT
from triagebot.report.spec import Reported


def releases(*faults):
    return {f"2.{minor}.0": fault for minor, fault in enumerate(faults, 7)}


def boundary(result):
    return result.finding.change, result.finding.before, result.finding.after, result.finding.confirmed


def test_a_regression_is_confirmed_by_retests_and_a_broken_build_makes_it_a_range(search):
    result = search("bisect", "exception", CALL, releases(HEALTHY, HEALTHY, BROKEN, RAISES), **ERROR)
    assert (*boundary(result), result.finding.unresolved) == ("regressed", "2.8.0", "2.10.0", True, 1)
    counts = {build.name: (build.shown, build.trials) for build in result.builds}
    assert (counts["2.8.0"], counts["2.10.0"]) == ((0, 5), (4, 4))


def test_a_leak_that_came_and_went_is_found_from_the_reporters_version(search):
    history = releases(HEALTHY, LEAKS, LEAKS, HEALTHY)
    result = search("bisect", "leak", LOOP, history, reported=Reported(torch="2.8.0"))
    assert boundary(result) == ("fixed", "2.9.0", "2.10.0", True)


def test_runs_from_before_the_bug_was_seen_are_judged_again_beside_it(search):
    code = f"try:\n    int('expected')\nexcept ValueError:\n    pass\n{CALL}"
    history = releases(HEALTHY, HEALTHY, RAISES, HEALTHY)
    result = search("bisect", "exception", code, history, reported=Reported(torch="2.9.0"), **ERROR)
    assert boundary(result) == ("fixed", "2.9.0", "2.10.0", True)


def test_a_search_out_of_time_confirms_nothing(search):
    result = search("bisect", "exception", CALL, releases(RAISES, HEALTHY), budget=0.001, **ERROR)
    assert (result.finding.ending, result.finding.confirmed) == ("out_of_time", False)


@pytest.mark.long
def test_the_command_searches_a_folder_of_wheels_and_links_the_commits_on_main(triagebot, github, tmp_path):
    (tmp_path / "report.md").write_text(REPORT)
    for day, fault in enumerate([RAISES, RAISES, HEALTHY], 1):
        version, commit = f"2.8.0.dev2025050{day}", str(day) * 40
        source = toy_torch.SOURCE.format(
            version=version, commit=commit, has_gpu=True, fault=f"    {fault}", cpu_fault="    pass"
        )
        write_wheel(tmp_path / "wheels", "torch", version, source=source)
        subject = f"2025-05-0{day} nightly release ({'-abc'[day] * 40})"
        github.answers[f"/repos/pytorch/pytorch/git/commits/{commit}"] = {"message": subject}
    write_what_every_build_needs(tmp_path / "wheels")
    found = json.loads(triagebot("bisect", "report.md", "--wheels=wheels", "--json", "--out=out").stdout)
    assert (found["before"], found["after"], found["builds_tried"]) == ("2.8.0.dev20250502", "2.8.0.dev20250503", 3)
    assert found["compare_url"] == f"https://github.com/pytorch/pytorch/compare/{'b' * 40}...{'c' * 40}"
    assert found["compare_url"] in (tmp_path / "out/comment.md").read_text()
