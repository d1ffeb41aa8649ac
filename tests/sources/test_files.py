import io
import json
import random

import pytest

from tests.report.material import CODE, REPORTS, SAMPLES, TITLE, fenced
from triagebot.decoding import decoded
from triagebot.errors import BadInput
from triagebot.sources import load_spec
from triagebot.sources.files import MAX_BYTES

MARKDOWN = f"# {TITLE} é\n{fenced(CODE)}"


@pytest.fixture
def load(tmp_path):
    def load(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_spec(str(tmp_path / name))

    return load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_a_report_is_read_in_any_common_encoding(load, encoding):
    spec = load("a.md", MARKDOWN.replace("\n", "\r\n").encode(encoding))
    assert (spec.title, spec.code) == (f"{TITLE} é", CODE)


@pytest.mark.parametrize("text", ["Boë Lönö-Tiçmîvä", "\x1b[1m# ab\x1b[0m", "最大值 int64 错误", "é" * 9])
def test_valid_utf_8_is_never_read_as_anything_else(text):
    assert decoded(text.encode()) == text


@pytest.mark.parametrize("heading", [f"#\xa0{TITLE}", f"\x1b[1m# {TITLE}\x1b[0m", f"\n#\t{TITLE} "])
def test_a_title_survives_copying_from_a_page_or_a_terminal(load, heading):
    assert load("a.md", heading + fenced(CODE)).title == TITLE


@pytest.mark.parametrize("content", [MARKDOWN, CODE, json.dumps({"title": TITLE, "body": fenced(CODE)})])
def test_standard_input_takes_any_form(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert load_spec("-").code == CODE


def test_the_json_of_gh_is_a_thread_whose_bots_are_ignored(load):
    comments = [
        {"author": {"login": "github-actions"}, "body": f"Repro:{fenced(CODE.replace('3', '4'))}"},
        {"author": None, "body": f"Repro:{fenced(CODE)}", "url": "https://github.com/o/r/issues/1#issuecomment-2"},
    ]
    issue = {"title": "cumsum is wrong", "body": "", "labels": [{"name": "module: mps"}], "comments": comments}
    spec = load("a.json", json.dumps(issue | {"url": "https://github.com/o/r/issues/1"}))
    assert (spec.code, spec.in_scope, spec.url) == (CODE, True, "https://github.com/o/r/issues/1")


@pytest.mark.parametrize(
    ("script", "symptom"),
    [
        (CODE, "wrong_result"),
        (f"{CODE}print(torch.mps.driver_allocated_memory())\n", "leak"),
        ("import torch\nwhile True:\n    torch.ones(1).to('mps')\n", "leak"),
        (f"import time\n{CODE}print(time.perf_counter())\n", "slow"),
        (f"#!/usr/bin/env python\n# This segfaults.\n{CODE}", "crash"),
        (f'"""Never finishes."""\n{CODE}', "hang"),
    ],
)
def test_a_bare_script_is_runnable_with_a_symptom_from_its_words_or_its_code(load, script, symptom):
    spec = load("repro.py", script)
    assert (spec.code, spec.symptom, spec.runnable, spec.in_scope) == (script, symptom, True, True)


def test_a_notebook_is_a_report(load):
    cells = [{"cell_type": "markdown", "source": "It leaks."}, {"cell_type": "code", "source": CODE}]
    spec = load("a.ipynb", json.dumps({"cells": cells}))
    assert (spec.code, spec.symptom, spec.in_scope) == (CODE, "leak", True)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_spec_is_itself_a_report(load, name):
    spec = load_spec(str(REPORTS / f"{name}.md"))
    assert load("spec.json", spec.model_dump_json()) == spec


def test_a_spec_written_from_scratch_needs_only_code_and_a_symptom(load):
    assert load("spec.json", json.dumps({"code": CODE, "symptom": "hang"})).runnable


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"code": "def f(:"}, "code does not compile: .* at line 1"),
        ({"code": "return 1"}, "code does not compile: 'return' outside function"),
        ({"symptom": "leek"}, "symptom: Input should be 'leak'"),
        ({"argumnets": []}, "'argumnets' is not a field"),
        ({"reported": {"toch": "2"}}, "'reported.toch' is not a field"),
        ({"format": 2}, "format: Input should be 1"),
        ({"environment": {"A=B": "1"}}, "not a variable's"),
        ({"arguments": ["\0"]}, "null character"),
        ({"title": "\ud800"}, "not valid Unicode"),
        ({"code": ""}, "runnable is true, which needs code"),
        ({"runnable": False}, "runnable is false, but nothing is missing"),
    ],
)
def test_a_mistake_in_an_edited_spec_is_named(load, edit, complaint):
    fields = load("a.md", MARKDOWN).model_dump() | edit
    with pytest.raises(BadInput, match=complaint):
        load("spec.json", json.dumps(fields))


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.md", b"", "is empty"),
        ("a.md", b"\xef\xbb\xbf \n", "is empty"),
        ("a.md", random.Random(0).randbytes(2000), "is a binary file"),
        ("a.md", bytes(2000), "is a binary file"),
        ("a.json", "{", "is not valid JSON"),
        ("a.json", "[" * 100_000, "is not valid JSON"),
        ("a.ipynb", "[]", "is not a spec, a notebook, or an issue"),
        ("a.json", '{"body": 3}', "is not an issue: body"),
        ("a.py", "import torch\nif x\n", "does not compile: .* at line 2"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_file_that_is_no_report_gets_one_clear_line(load, name, content, complaint):
    with pytest.raises(BadInput, match=f"{name} {complaint}") as refusal:
        load(name, content)
    assert "\n" not in str(refusal.value)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "a.md").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(BadInput, match="larger than the limit"):
        load_spec(str(tmp_path / "a.md"))


@pytest.mark.parametrize(
    ("name", "complaint"), [("absent.md", "no such file"), ("", "Is a directory"), ("a\0", "null")]
)
def test_a_path_that_cannot_be_read_gets_one_clear_line(tmp_path, name, complaint):
    with pytest.raises(BadInput, match=complaint):
        load_spec(f"{tmp_path}/{name}")


@pytest.mark.parametrize("name", ["spec.json", "pasted.txt"])
def test_a_spec_may_still_be_in_its_code_fence(tmp_path, name):
    (tmp_path / name).write_text('```json\n{"code": "print(1)", "symptom": "hang"}\n```\n')
    spec = load_spec(str(tmp_path / name))
    assert (spec.code, spec.symptom) == ("print(1)", "hang")


def test_a_refusal_of_json_quotes_the_place(tmp_path):
    (tmp_path / "spec.json").write_text('// mine\n{"code": "print(1)", "symptom": "hang"}')
    with pytest.raises(BadInput, match="at '// mine"):
        load_spec(str(tmp_path / "spec.json"))
