from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from repro_runner.records.evidence import BuildResult, Conditions, IsolatedCall, Kernel
from repro_runner.records.findings import Bisected, Drafted, DraftRuns, Isolated, Minimized, Point, Swept
from repro_runner.records.result import Machine, Result
from triagebot.answer.markdown import MAX_COMMENT_CHARACTERS
from triagebot.answer.searches.definition import Found, definition_of
from triagebot.answer.searches.finding import finding_summary, render_finding
from triagebot.answer.searches.links import CommitLookups
from triagebot.github.models import Commit
from triagebot.report.spec import ReproSpec
from triagebot.sources.commits import main_commit

A, B, MAIN_A, MAIN_B = (letter * 40 for letter in "abcd")
HOSTILE = '@someone `x` | [a](https://example.test) <img src=x>\n```\n/close "]'
API = "/repos/pytorch/pytorch"


def result_of(finding, *builds):
    machine = Machine(system="macOS 15.5", chip="M2", ram_bytes=2**34)
    return Result(job_id="j", symptom="leak", device="mps", machine=machine, builds=builds, finding=finding)


def comment(finding, *builds, **named):
    return render_finding(ReproSpec(), result_of(finding, *builds), **named)


def bisection(before, after, lookup, touching=lambda *question: None, **fields):
    rows = [BuildResult(name=v, version=v, commit=c, outcome="shows") for v, c in ((before, A), (after, B))]
    finding = Bisected(change="fixed", before=before, after=after, **fields)
    return comment(finding, *rows, lookups=CommitLookups(lookup, touching))


@pytest.mark.parametrize(
    ("before", "after", "on_main", "link"),
    [
        ("2.8.0.dev1", "2.8.0.dev2", {A: MAIN_A, B: MAIN_B}, f"{MAIN_A}...{MAIN_B}"),
        ("2.7.1", "2.8.0", {A: MAIN_A, B: MAIN_B}, f"{MAIN_A}...{MAIN_B}"),
        ("2.7.0", "2.7.1", {A: MAIN_A, B: MAIN_A}, f"{A}...{B}"),
        ("2.8.0.dev1", "2.8.0.dev2", {A: MAIN_A}, None),
        ("2.8.0.dev9", "2.8.0", {A: MAIN_B, B: MAIN_A}, None),
    ],
)
def test_the_compare_link_is_right_or_absent(before, after, on_main, link):
    text = bisection(before, after, on_main.get)
    assert f"/compare/{link}\n" in text if link else "could not be made" in text and "/compare/" not in text


def test_a_bisection_lists_the_commits_of_its_range_that_touch_the_backend():
    def between(answer):
        def touching(first, last, paths):
            assert (first, last) == (MAIN_A, MAIN_B) and "aten/src/ATen/native/mps" in paths
            return answer

        return bisection("2.8.0.dev1", "2.8.0.dev2", {A: MAIN_A, B: MAIN_B}.get, touching)

    text = between([Commit(sha=MAIN_B, message="[MPS] Fix linear, cc @someone (#1)\n\nThe body")] * 12)
    assert text.count(f"/commit/{MAIN_B} `[MPS] Fix linear") == 10 and "12 commits" in text
    assert "@someone" not in text and "The body" not in text
    assert "No commit in this range touches" in between([])
    assert "MPS backend" not in between(None)


def isolated(**fields):
    call = IsolatedCall(op="aten::gelu", expression="gelu(x)", program="import torch\n", **fields)
    result = BuildResult(name="stable", outcome="shows")
    return Isolated(ending="finished", build="stable", call=call, result=result, control="the CPU")


@pytest.mark.parametrize(
    ("conditions", "said"),
    [
        (
            Conditions(needs=["non_contiguous", "size"], dtypes=["float32", "float16"], least_elements=20_000),
            "It shows only when non-contiguous; in float32 and float16; from 20,000 elements.",
        ),
        (Conditions(needs=["dtype"], dtypes=["float16"]), "It shows only in float16."),
        (Conditions(untried=["rank"]), "It does not depend on dtype, contiguity, size or storage offset."),
    ],
)
def test_an_isolated_call_comes_with_a_line_on_what_it_needs(conditions, said):
    assert said in comment(isolated(conditions=conditions)).replace("`", "")


def test_an_isolated_call_gives_its_json_keys_its_files_and_where_to_look():
    kernel = Kernel(op="aten::gelu", kind="own", function="gelu_out_mps")
    finding = isolated(conditions=Conditions(needs=["dtype", "size"]), files={"x.bin": "AAE="})
    result = result_of(finding, BuildResult(name="stable", commit=A, outcome="shows", kernel=kernel))
    summary = finding_summary(ReproSpec(), result)
    assert (summary["op"], summary["outcome"], summary["needs"]) == ("aten::gelu", "shows", ["dtype", "size"])
    files = definition_of("isolate").files(Found(finding, result))
    assert files == {
        "isolated.py": b"import torch\n",
        "x.bin": b"\0\1",
    }
    assert "`gelu_out_mps`" in render_finding(ReproSpec(), result)


def test_a_boundary_that_is_not_confirmed_says_so_in_its_headline():
    headlines = [bisection("2.7.0", "2.8.0", {}.get, confirmed=sure).splitlines()[0] for sure in (True, False)]
    assert ["not confirmed" in headline for headline in headlines] == [False, True]


@pytest.mark.parametrize(
    ("message", "ahead_by", "expected"),
    [
        (f"2025-05-01 nightly release ({MAIN_A})\n\nmore", 3, MAIN_A),
        ("2025-05-01 nightly release", 3, None),
        ("Pick a fix into the release", 80, MAIN_B),
        ("A branch that left main long ago", 2500, None),
        (None, 3, None),
    ],
)
def test_a_nightly_names_its_commit_on_main_and_a_release_has_a_merge_base(github, message, ahead_by, expected):
    github.answers[f"{API}/git/commits/{A}"] = message and {"message": message}
    github.answers[f"{API}/compare/main...{A}"] = {"ahead_by": ahead_by, "merge_base_commit": {"sha": MAIN_B}}
    assert main_commit(A) == expected


def hostile_findings(text, points=2):
    row = BuildResult(name=text, version=text, commit=text, outcome="shows", reason=text)
    rows = [replace(row, outcome=("shows", "clear")[n % 2]) for n in range(points)]
    runs = DraftRuns(build=text, runs=1, message=text)
    conditions = Conditions(needs=["dtype"], dtypes=[text])
    call = IsolatedCall(op=text, expression=text, program=text, conditions=conditions)
    findings = [
        Bisected(change="fixed", before=text, after=text, releases=(text, "x"), left_out=text),
        Swept(build=text, points=[Point(values={text: f"{n}{text}"}, result=one) for n, one in enumerate(rows)]),
        Minimized(build=text, control=text, program=text, unverified=text, result=row),
        Drafted(test=text, bad=runs, good=runs, op=text),
        Isolated(build=text, control=text, result=row, call=call),
        Isolated(ending="finished", build=text, reason=text, suspects=[text]),
    ]
    return [comment(finding, *rows[:200]) for finding in findings]


def test_a_strangers_text_stays_text():
    for text in hostile_findings(HOSTILE):
        page = MarkdownIt().enable("table").render(text)
        assert not [mark for mark in ("@someone", "<img", "<a ", "\n/close") if mark in page]


def test_the_largest_finding_fits_in_a_comment():
    assert max(map(len, hostile_findings("x'" * 200_000, points=256))) <= MAX_COMMENT_CHARACTERS
