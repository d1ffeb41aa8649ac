import ast
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from repro_runner.contract import Divergence, Failure
from tests.bot.factories import SPEC, build, result
from triagebot.comment import MAX_COMMENT_CHARACTERS, render_comment
from triagebot.comment.text import inert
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
HOSTILE = st.lists(st.sampled_from([*PIECES, "[a](b)", "**", "#1", "\u2028"]) | st.text(max_size=2), max_size=10)


def comment(*results, spec=SPEC, script=None):
    return render_comment(spec, decide(spec, results), script)


def outside_code(markdown):
    tokens = [child for token in MARKDOWN.parse(markdown) for child in token.children or [token]]
    return [(token.type, token.content) for token in tokens if token.type not in ("code_inline", "fence")]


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
    assert "- Missing: `the definition of net`" in text


def test_curves_of_unequal_length_share_one_grid_of_plain_numbers():
    text = comment(result(build("stable", "shows", length=12), nightly="clear"))
    lines = re.findall(r"^  line \[(.*)\]$", text, re.M)
    assert "0 --> 12\n" in text
    assert [len(line.split(", ")) for line in lines] == [51, 51]
    assert all(re.fullmatch(r"-?\d+\.\d+", number) for line in lines for number in line.split(", "))


def test_a_script_too_long_for_a_comment_is_left_out():
    spec = SPEC.model_copy(update={"code": "x = 1\n" * 20_000})
    text = comment(result(stable="shows"), spec=spec, script=render_script(spec))
    assert len(text) <= MAX_COMMENT_CHARACTERS
    assert text.startswith("**Reproducible")


def test_the_script_in_the_comment_is_the_script():
    spec = SPEC.model_copy(update={"code": "@torch.no_grad()\ndef f(a, b):\n    return a@b\n"})
    fences = [
        t
        for t in MARKDOWN.parse(comment(result(stable="shows"), spec=spec, script=render_script(spec)))
        if t.info == "python"
    ]
    assert [fence.content for fence in fences] == [render_script(spec)]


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
        spec = SPEC.model_copy(update={"repairs": [text], "arguments": [text], "reported": Reported(chip=text)})
        return comment(result(row.model_copy(update={"name": text})), spec=spec, script=f"# {text}\n{text}")

    written = with_text(text)
    assert outside_code(written) == outside_code(with_text("harmless"))
    assert not re.search(r"^ *@pytorchbot|^ */repro| @someone", written, re.M)
