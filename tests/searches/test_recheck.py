import json

import pytest

from tests.searches.material import HEALTHY, RAISES, REPORT, build_flags
from triagebot.cli.rechecking import reports_in
from triagebot.errors import BadInput


@pytest.mark.long
def test_a_folder_gives_one_table_and_only_what_changed_is_run_again(triagebot, toys, tmp_path):
    folder = tmp_path / "reports"
    folder.mkdir()
    for name, text in {"a.md": REPORT, "b.md": REPORT.replace("4, 8", "4, 9"), "broken.json": "{"}.items():
        (folder / name).write_text(text)
    builds = toys({"2.7.0": RAISES})

    def recheck(*more):
        done = triagebot("recheck", "reports", *build_flags(builds), "--json", "--out=out", *more)
        return {name: (row["status"], row["resumed"]) for name, row in json.loads(done.stdout)["reports"].items()}

    fresh, kept = ("reproducible", False), ("reproducible", True)
    assert recheck() == {"a.md": fresh, "b.md": fresh, "broken.json": ("error", False)}
    assert "**2 reproducible, 1 error.**" in (tmp_path / "out/recheck.md").read_text()
    (folder / "b.md").write_text(REPORT.replace("4, 8", "4, 10"))
    assert list(recheck().values())[:2] == [kept, fresh]
    (folder / "b.md").unlink()
    torch = next(builds["2.7.0"].parents[1].glob("lib/*/site-packages/torch.py"))
    torch.write_text(torch.read_text().replace(RAISES, HEALTHY))
    assert recheck()["a.md"] == ("not_reproduced", False)


def test_a_label_and_a_milestone_are_read_and_nothing_is_posted(triagebot, toys, github):
    title, _, body = REPORT.partition("\n")
    github.answers |= {
        "/repos/o/r/milestones": [{"number": 7, "title": "2.9.0"}],
        "/repos/o/r/issues": [{"number": 1}, {"number": 2, "pull_request": {}}, {"number": 3}],
        "/repos/o/r/issues/1": {"title": f"{title} | @someone", "body": body, "comments": 0},
    }
    done = triagebot("recheck", "o/r", "--label=module: mps", "--milestone=2.9.0", *build_flags(toys({"2.7": RAISES})))
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "o/r#" in line]
    assert [(row[0][:9], row[1]) for row in rows] == [("| `o/r#1`", "reproducible"), ("| `o/r#3`", "error")]
    assert "@someone" not in done.stdout
    assert any("labels=module%3A+mps&milestone=7" in path for _, path in github.requests)
    assert {method for method, _ in github.requests} == {"GET"}


@pytest.mark.parametrize(
    ("source", "labels", "milestone", "complaint"),
    [
        ("o/r", [], None, "add --label or --milestone"),
        ("../x/y", ["mps"], None, "need a repository"),
        ("o/gone", ["mps"], None, "GitHub answered 404"),
        ("o/r", [], "3.0", "no milestone 3.0"),
    ],
)
def test_a_source_that_cannot_be_listed_is_refused_in_one_line(github, source, labels, milestone, complaint):
    github.answers["/repos/o/r/milestones"] = []
    with pytest.raises(BadInput, match=complaint):
        reports_in(source, labels, milestone)
