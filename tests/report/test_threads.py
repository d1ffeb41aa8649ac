import json

import pytest

from tests.report.material import CODE, TITLE, fenced, read
from triagebot.errors import BadInput
from triagebot.report import parse
from triagebot.report.thread import MAX_PARTS, MAX_TEXT, MAX_TITLE, Attachment, Comment, Thread

OTHER = CODE.replace("3", "2")
URL = "https://github.com/pytorch/pytorch/issues/1#issuecomment-7"


def comment(words, code=OTHER, author="someone"):
    return Comment(body=words + fenced(code), author=author, url=URL)


def test_a_comment_supplies_the_code_that_the_body_lacks():
    spec = read(fenced("model(x.to('mps'))"), author="reporter", comments=[comment("Here you go:")])
    assert (spec.code, spec.runnable) == (OTHER, True)
    assert URL in spec.sources["code"]


@pytest.mark.parametrize(("author", "runnable"), [("reporter", True), ("someone", False)])
def test_code_that_the_title_does_not_name_is_taken_from_the_reporter_alone(author, runnable):
    answer = comment("Here it is:", OTHER.replace("cumsum", "softmax"), author)
    assert read("It goes wrong on mps.", author="reporter", comments=[answer]).runnable is runnable


def test_a_smaller_repro_in_a_comment_replaces_the_bodys():
    assert read(fenced(CODE), author="reporter", comments=[comment("A smaller repro:")]).code == OTHER


@pytest.mark.parametrize(
    "remark",
    [
        comment("Me too:"),
        comment("A simpler workaround:"),
        comment("My minimal repro:", OTHER.replace("cumsum", "softmax")),
        comment("Minimal repro:", author="triagebot[bot]"),
    ],
)
def test_other_code_in_comments_leaves_the_bodys_in_place(remark):
    assert read(fenced(CODE), author="reporter", comments=[remark]).code == CODE


@pytest.mark.parametrize(
    "remark",
    [
        comment("Repro:", author="triagebot[bot]"),
        comment("What does this print?", "import torch\ntorch.eye(1).to('mps')"),
    ],
)
def test_neither_a_bots_code_nor_a_maintainers_question_is_taken_for_the_repro(remark):
    assert read("It is wrong.", author="reporter", comments=[remark]).missing == ["code that reproduces the problem"]


def test_the_failure_beside_a_comments_code_is_the_one_to_look_for():
    remark = Comment(body=f"Repro:{fenced(OTHER)}{fenced('IndexError: in small', '')}")
    assert read(fenced("RuntimeError: in large", ""), "Fails on MPS", comments=[remark]).error_type == "IndexError"


def test_versions_come_from_the_reporter_and_nobody_else():
    remarks = [Comment(body="Same on torch 2.1.0", author="someone"), Comment(body="torch 2.6.0", author="reporter")]
    assert read(fenced(CODE), author="reporter", comments=remarks).reported.torch == "2.6.0"


def test_a_named_comments_code_is_taken_whatever_the_body_has():
    thread = Thread(title=TITLE, body=fenced(CODE), comments=[comment("This works:")])
    assert parse(thread, code_from=URL).code == OTHER


@pytest.mark.parametrize("remarks", [[], [comment("", author="triagebot[bot]")]])
def test_naming_a_comment_that_no_person_wrote_is_refused(remarks):
    with pytest.raises(BadInput, match="no comment by a person"):
        parse(Thread(title=TITLE, body=fenced(CODE), comments=remarks), code_from=URL)


def test_an_attached_notebook_becomes_one_program_with_its_failure():
    error = {"output_type": "error", "ename": "TypeError", "evalue": "no", "traceback": ["\x1b[0;31m---\x1b[0m"]}
    result = {"output_type": "execute_result", "data": {"text/plain": ["3"]}}
    cells = [
        {"cell_type": "markdown", "source": "# Notes"},
        {"cell_type": "code", "source": ["%pip install torch\n", "import torch\n", "x = torch.ones(3).to('mps')"]},
        {"cell_type": "code", "source": "len(x)", "outputs": [result]},
        {"cell_type": "code", "source": "y = x.double()", "outputs": [error]},
    ]
    file = Attachment(name="a.ipynb", text=json.dumps({"cells": cells}))
    spec = read("See the notebook.", "Fails on MPS", attachments=[file])
    assert (
        spec.code
        == "import sys\nimport torch\nx = torch.ones(3).to('mps')\n\nsys.displayhook(len(x))\n\ny = x.double()\n"
    )
    assert (spec.error_type, spec.output) == ("TypeError", "3")


@pytest.mark.parametrize(
    "fields",
    [
        {"title": "a" * (MAX_TITLE + 1)},
        {"body": "a" * (MAX_TEXT + 1)},
        {"comments": [Comment(body="a" * (MAX_TEXT + 1))]},
        {"comments": [Comment(body="a" * MAX_TEXT)] * 9},
        {"comments": [Comment(body="")] * (MAX_PARTS + 1)},
        {"attachments": [Attachment(name="a.py", text="a" * (MAX_TEXT + 1))]},
    ],
)
def test_text_past_a_limit_is_refused_with_the_limit(fields):
    with pytest.raises(BadInput, match=r"has [\d,]+ .*; the limit is [\d,]+$"):
        parse(Thread(**{"title": TITLE, "body": ""} | fields))


def test_a_body_of_the_largest_size_is_read():
    assert read(fenced(CODE).rjust(MAX_TEXT, "a")).code == CODE
