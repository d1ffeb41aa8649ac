import pytest
from markdown_it import MarkdownIt

from repro_runner.contract import Bisected, BuildResult, Drafted, DraftRuns, Machine, Minimized, Point, Result, Swept
from triagebot.comment import MAX_COMMENT_CHARACTERS
from triagebot.comment.searches.markdown import render_finding
from triagebot.report.spec import ReproSpec
from triagebot.sources.commits import main_commit

A, B, MAIN_A, MAIN_B = (letter * 40 for letter in "abcd")
HOSTILE = '@someone `x` | [a](https://example.test) <img src=x>\n```\n/close "]'
API = "/repos/pytorch/pytorch"


def comment(finding, *builds, **named):
    machine = Machine(system="macOS 15.5", chip="M2", ram_bytes=2**34)
    result = Result(job_id="j", symptom="leak", device="mps", machine=machine, builds=builds, finding=finding)
    return render_finding(ReproSpec(), result, **named)


def bisection(before, after, lookup, **fields):
    rows = [BuildResult(name=v, version=v, commit=c, outcome="shows") for v, c in ((before, A), (after, B))]
    return comment(Bisected(change="fixed", before=before, after=after, **fields), *rows, main_commit=lookup)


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
    rows = [row.model_copy(update={"outcome": ("shows", "clear")[n % 2]}) for n in range(points)]
    runs = DraftRuns(build=text, runs=1, message=text)
    findings = [
        Bisected(change="fixed", before=text, after=text, releases=(text, "x"), left_out=text),
        Swept(build=text, points=[Point(values={text: f"{n}{text}"}, result=one) for n, one in enumerate(rows)]),
        Minimized(build=text, control=text, program=text, unverified=text, result=row),
        Drafted(test=text, bad=runs, good=runs),
    ]
    return [comment(finding, *rows[:200]) for finding in findings]


def test_a_strangers_text_stays_text():
    for text in hostile_findings(HOSTILE):
        page = MarkdownIt().enable("table").render(text)
        assert not [mark for mark in ("@someone", "<img", "<a ", "\n/close") if mark in page]


def test_the_largest_finding_fits_in_a_comment():
    assert max(map(len, hostile_findings("x'" * 200_000, points=256))) <= MAX_COMMENT_CHARACTERS
