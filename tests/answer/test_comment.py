import ast
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from repro_runner.records.evidence import Divergence, Failure
from tests.factories import SPEC, build, result
from triagebot.answer import inert
from triagebot.answer.text import prose
from triagebot.answer.verdict import LONG_CHARACTERS, render_comment
from triagebot.report.spec import Reported
from triagebot.script import render_script
from triagebot.verdict import decide

MARKDOWN = MarkdownIt("commonmark").enable("table")
PIECES = [
    "`",
    "```",
    "~~~",
    "|",
    "\\",
    "\n",
    "\r",
    " ",
    "@someone",
    "@pytorchbot merge",
    "/repro",
    "</details>",
    "<!--",
]
HOSTILE = st.lists(
    st.sampled_from([*PIECES, "[a](b)", "**", "#1", "\u2028", ": ", "(", "word"]) | st.text(max_size=2), max_size=10
)


def comment(*results, spec=SPEC, script=None):
    return render_comment(spec, decide(spec, results), script)


def outside_code(markdown):
    """The comment's markup, and each character of its prose that is more than a letter or plain punctuation."""
    tokens = [child for token in MARKDOWN.parse(markdown) for child in token.children or [token]]
    markup = [(token.type, token.content) for token in tokens if token.type not in ("code_inline", "fence", "text")]
    words = "".join(token.content for token in tokens if token.type == "text")
    return markup, re.sub(r"[A-Za-z0-9 ,.;:()'%-]", "", words)


@pytest.mark.parametrize(
    ("outcomes", "headline"),
    [
        (
            {"stable": "shows", "nightly": "clear"},
            "Fixed in nightly: it shows on `2.6.0` and is gone in `2.7.0.dev20250125`.",
        ),
        (
            {"stable": "shows", "mine": "clear"},
            "Fixed in a source build: it shows on `2.6.0` and is gone in `2.7.0a0+git1234abc`.",
        ),
        ({"stable": "shows", "nightly": "not_run"}, "Reproducible on `2.6.0`. Not run: `nightly`."),
        ({"stable": "clear", "nightly": "shows"}, "Regressed: it shows on `2.7.0.dev20250125`, and not on `2.6.0`."),
        ({"stable": "not_run"}, "This could not be run on any build."),
        ({"stable": "unsure"}, "Inconclusive: these runs do not settle it."),
    ],
)
def test_the_first_line_is_the_verdict_in_bold(outcomes, headline):
    assert comment(result(**outcomes)).splitlines()[0] == f"**{headline}**"


def test_a_control_that_shows_is_in_the_headline():
    assert "not specific to MPS" in comment(result(stable="shows", control=build("stable", "shows"))).splitlines()[0]


def test_not_reproduced_is_not_called_fixed_and_names_both_machines():
    text = comment(
        result(stable="clear"), spec=SPEC.model_copy(update={"reported": Reported(macos="14.4", chip="Apple M1")})
    )
    assert 'not the same as "fixed"' in text
    assert "from `Apple M1, macOS 14.4`; this ran on `Apple M2, macOS 15.5`" in text


def test_a_rate_or_counter_unlike_the_reports_is_pointed_out():
    text = comment(
        result(stable="shows"), spec=SPEC.model_copy(update={"counter": "process", "bytes_per_iteration": 1024})
    )
    assert "here the driver counter grows" in text
    assert "different: 1 KiB per iteration" in text


def test_machines_that_differ_are_each_named():
    text = comment(result(stable="clear"), result(stable="shows", macos="14.7"))
    assert "That is on `Apple M2, macOS 14.7`; the machines differ." in text.splitlines()[0]
    assert "On `Apple M2, macOS 15.5`: Not reproduced" in text


def test_needs_info_names_what_is_missing():
    text = comment(spec=SPEC.model_copy(update={"runnable": False, "missing": ["the definition of net"]}))
    assert "- Missing: the definition of net" in text


def test_curves_of_unequal_length_share_one_grid_of_plain_numbers():
    text = comment(result(build("stable", "shows", length=12), nightly="clear"))
    lines = re.findall(r"^  line \[(.*)\]$", text, re.M)
    assert "0 --> 12\n" in text
    assert [len(line.split(", ")) for line in lines] == [51, 51]
    assert all(re.fullmatch(r"-?\d+\.\d+", number) for line in lines for number in line.split(", "))


def python_blocks(markdown):
    return [token.content for token in MARKDOWN.parse(markdown) if token.info == "python"]


def test_an_ordinary_comment_is_short_and_holds_the_program_but_not_the_probe():
    spec = SPEC.model_copy(update={"code": "@torch.no_grad()\ndef f(a, b):\n    return a@b\n" * 40})
    text = comment(result(reported="shows", stable="shows", nightly="clear"), spec=spec, script=render_script(spec))
    assert len(text) < 6000 and python_blocks(text) == [spec.code]
    assert "```mermaid" in text and "`/repro script`" in text and "no language model" in text


def test_a_long_program_is_left_out_and_the_evidence_stays():
    spec = SPEC.model_copy(update={"code": "x = 1\n" * 20_000})
    text = comment(result(stable="shows"), spec=spec, script=render_script(spec))
    assert len(text) < 6000 and python_blocks(text) == []
    assert "| `stable` |" in text and "```mermaid" in text and "too long to repeat" in text


def test_the_longest_result_still_fits_a_comment():
    long = "`" * 150 + " x_y" * 500
    fields = {"reason": long, "note": long, "output": long, "commit": long, "version": long}
    fields |= {"failure": Failure(kind="crash", name=long, message=long), "divergence": Divergence(op=long, error=long)}
    builds = [build(f"{n}{long}", "shows" if n % 2 else "not_run", **fields) for n in range(12)]
    spec = SPEC.model_copy(update={"repairs": [long] * 500})
    assert len(comment(*[result(*builds)] * 2, spec=spec)) <= LONG_CHARACTERS


def test_a_leak_that_fell_far_says_how_far_and_gets_a_scale_of_its_own():
    text = comment(result(build("nightly", "shows", rate=400), stable="shows"))
    assert "the leak fell 2,000 times, from 781 KiB per iteration on `2.6.0` to 400 B on" in text.splitlines()[0]
    both, close_up = (token.content for token in MARKDOWN.parse(text) if token.info == "mermaid")
    assert "MiB gained" in both and "KiB gained" in close_up
    assert "🟥 `stable` 🟦 `nightly`" in text and "\n🟦 `nightly`" in text and '"#55acee"' in close_up
    top = float(re.search(r"gained\" \S+ --> (\S+)", close_up)[1])
    assert float(re.search(r"(\S+)\]$", close_up, re.M)[1]) > 0.9 * top


@pytest.mark.parametrize("nightly", [build("nightly", "clear"), build("nightly", "shows", rate=300_000)])
def test_a_leak_that_can_be_seen_has_one_chart(nightly):
    assert comment(result(nightly, stable="shows")).count("```mermaid") == 1


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("Dropped the plots.", "Dropped the plots."),
        ("Added the missing import: from torch import nn.", "Added the missing import: `from torch import nn`."),
        ("It downloads (torch.hub.load), and so on.", "It downloads (`torch.hub.load`), and so on."),
        ("at [0, 3] it gave -0.12345678, against 1e-05", "at `[0, 3]` it gave -0.12345678, against 1e-05"),
        ("the file `my data` and runs/a.pt.", "the file `my data` and `runs/a.pt`."),
        ("see #12, GH-12, 1234abc or www.example.com", "see `#12`, `GH-12`, `1234abc` or `www.example.com`"),
        ("1. first :smile: $x$", "`1`. first `:smile`: `$x$`"),
    ],
)
def test_only_ordinary_words_are_left_as_prose(text, written):
    assert prose(text).markdown() == written


def test_python_that_had_to_be_broken_up_means_the_same():
    code = "y = (a @b\n/c)\n@robot\ndef f(): pass"
    assert ast.dump(ast.parse(MARKDOWN.parse(inert.block(code, "python"))[0].content)) == ast.dump(ast.parse(code))


def test_a_mention_after_an_escaped_line_break_is_broken_up_too():
    assert not re.search(r"@\w", inert.block(r"print('\n@someone and x@pytorchbot merge')", "python"))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(HOSTILE.map("".join))
def test_no_text_changes_the_comments_structure_or_mentions_anyone(text):
    def with_text(text):
        text = f"{text}?"
        failure = Failure(kind="exception", name=text, message=text, stack=text)
        divergence = Divergence(op=text, error=text, inputs=[text])
        row = build("stable", "shows", failure=failure, divergence=divergence, note=text, reason=text, commit=text)
        fields = {"repairs": [text], "arguments": [text], "reported": Reported(chip=text), "code": f"# {text}\n{text}"}
        spec = SPEC.model_copy(update=fields)
        return comment(result(replace(row, name=text)), spec=spec, script="pass")

    written = with_text(text)
    assert outside_code(written) == outside_code(with_text("harmless"))
    assert not re.search(r"^ *@pytorchbot|^ */repro| @someone", written, re.M)
