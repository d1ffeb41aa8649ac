import ast
import itertools
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.report.material import CODE, SAMPLES, fenced, read, sample
from triagebot.report import parse
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Attachment, Comment, Thread

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)

TOKENS = [
    *[
        "```",
        "```python",
        "~~~",
        "`",
        "\n",
        "\n\n",
        "\r",
        "    ",
        "\t",
        "> ",
        "- ",
        "# ",
        "<pre>",
        "</pre>",
        "<!--",
        "-->",
    ],
    *[
        ">>> ",
        "... ",
        "In [1]: ",
        "Out[1]: ",
        "$ ",
        "python -c ",
        "python a.py ",
        "<<EOF",
        "EOF",
        "export A_B=",
        "%timeit ",
    ],
    *["(", ")", "[", "'", '"', '"""', "\\", ":", ";", "\0", "\ud800", "\x0c", "\u2028", "\x1b[", "é", "1e999", "9 GB"],
    *["import torch", "x = ", "def f():", "for i in tqdm(x):", "plt.plot(", "device", "'mps'", "'cpu'", "sys.argv[1]"],
    *[
        "Traceback (most recent call last):",
        "RuntimeError: ",
        "DISABLED t (A.B)",
        "PyTorch version: ",
        "expected ",
        CODE,
    ],
]
text = st.lists(st.one_of(st.sampled_from(TOKENS), st.text(max_size=5)), max_size=30).map("".join)
json_values = st.recursive(
    st.one_of(st.none(), st.integers(), text, st.sampled_from(["code", "markdown", "error", "execute_result"])),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["cell_type", "source", "outputs", "output_type", "data", "text"]), inner)
    ),
    max_leaves=12,
)


def assert_sound(spec):
    assert ReproSpec.model_validate_json(spec.model_dump_json()) == spec
    for program in spec.programs():
        ast.parse(program.code)
    assert spec.runnable != bool(spec.missing or spec.obstacle or spec.test)
    assert not spec.runnable or (spec.code and spec.symptom)


@seeded
@given(text, text, text, text)
def test_no_text_crashes_the_parser(title, body, remark, script):
    files = [Attachment(name="a.py", text=script)]
    assert_sound(parse(Thread(title=title, body=body, comments=[Comment(body=remark)], attachments=files)))


@seeded
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), text), max_size=4))
def test_no_damage_to_a_real_report_crashes_the_parser(name, edits):
    thread = sample(name)
    body = thread.body
    for share, length, insertion in edits:
        at = int(share * len(body))
        body = body[:at] + insertion + body[at + length :]
    assert_sound(read(body, thread.title))


@seeded
@given(st.lists(st.tuples(st.sampled_from(SAMPLES), text), min_size=2, max_size=3))
@pytest.mark.long
def test_no_thread_of_real_reports_crashes_the_parser(parts):
    body, *remarks = [f"{words}\n{sample(name).body}" for name, words in parts]
    assert_sound(read(body + remarks[0], comments=[Comment(body=remark) for remark in remarks[1:]]))


@seeded
@given(st.lists(json_values, max_size=4))
def test_no_notebook_crashes_the_parser(cells):
    assert_sound(read("", attachments=[Attachment(name="a.ipynb", text=json.dumps({"cells": cells}))]))


@pytest.mark.parametrize(
    "code",
    [
        "x = " + "(" * 5000 + ")" * 5000,
        "x = " + "-" * 20_000 + "1",
        "x = " + "+".join(["f(1)"] * 20_000),
        "x = " + "+".join(["f(1)"] * 400),
        "x = a" + ".b()" * 400,
        "x = " + "9" * 10_000,
        "f(" + ",".join(f"a{n}=1" for n in range(2000)) + ")",
        "".join(" " * depth + "if x:\n" for depth in range(200)) + " " * 200 + "f()",
        "x: '" + "(" * 500 + "' = f()",
        "x = f('\\ud800', '\\0')\n'Error: \\ud800'\nopen('\\ud800')",
    ],
    ids=lambda code: f"{code[:12]!r}, {len(code)}",
)
def test_code_that_strains_the_compiler_gets_an_answer(code):
    assert_sound(read(fenced(f"import torch\ndevice = 'cpu'\n{code}")))


def curled(text):
    """As a word processor does it: a quote opens after a space or a bracket, and closes anywhere else."""
    for straight, opening, closing in ('"\u201c\u201d', "'\u2018\u2019"):
        text = re.sub(rf"(?<![^\s(\[]){straight}", opening, text).replace(straight, closing)
    return text


TYPOGRAPHY = {
    "curly quotes": curled,
    "no-break spaces": lambda line: line.replace(" ", "\xa0"),
    "trailing spaces": lambda line: line + "  ",
    "CRLF": lambda line: line + "\r",
}


def typeset(line, changes):
    for name, change in TYPOGRAPHY.items():
        if name in changes:
            line = change(line)
    return line


@pytest.mark.parametrize("name", SAMPLES)
def test_typography_changes_no_samples_reading(name):
    thread = sample(name)
    body = "\n".join(typeset(line, TYPOGRAPHY) for line in thread.body.split("\n"))
    assert read("\ufeff" + body, typeset(thread.title, TYPOGRAPHY)) == parse(thread)


@seeded
@given(st.sampled_from(SAMPLES), st.lists(st.sets(st.sampled_from(list(TYPOGRAPHY))), min_size=1, max_size=7))
@pytest.mark.long
def test_no_mixture_of_typography_changes_a_reading(name, changes):
    thread = sample(name)
    body = "\n".join(map(typeset, thread.body.split("\n"), itertools.cycle(changes)))
    assert read(body, typeset(thread.title, changes[0])) == parse(thread)


def test_a_curly_quote_inside_a_string_stays():
    code = CODE + "print('it\u2019s', \"\u201cwrong\u201d\")\n"
    assert read(fenced(code)).code == code
