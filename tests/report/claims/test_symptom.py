"""The order of the evidence, what stays open, and a maintainer's correction."""

import json

import pytest

from tests.report.material import CODE, fenced, read, sample
from triagebot.errors import BadInput
from triagebot.report import parse
from triagebot.report.thread import Thread
from triagebot.sources import load_spec

COMPARES = CODE + "print(torch.allclose(x.cpu(), torch.ones(3)))\n"
TIMES = "import time\n" + CODE + "print(time.time())\n"
ERROR = fenced("RuntimeError: no kernel", "")


def alternatives(spec):
    return [each.symptom for each in spec.alternatives]


def test_no_number_of_words_outweighs_what_was_pasted():
    spec = read(fenced(CODE) + ERROR + "It leaks memory.\n" * 20, "cumsum leaks on MPS")
    assert (spec.symptom, spec.sources["symptom"], alternatives(spec)) == ("exception", "what was pasted", ["leak"])


def test_what_the_code_measures_outweighs_the_prose():
    spec = read(fenced(COMPARES) + "It leaks memory.\n" * 20, "cumsum on MPS")
    assert (spec.symptom, spec.sources["symptom"], alternatives(spec)) == ("wrong_result", "the code", ["leak"])


def test_a_title_can_say_that_the_code_never_gets_to_its_comparison():
    assert read(fenced(COMPARES), "cumsum hangs on MPS").symptom == "hang"


@pytest.mark.parametrize(
    ("code", "title", "readings"),
    [
        (CODE, "cumsum is wrong on MPS", ["wrong_result"]),
        (CODE, "cumsum fails on MPS", ["exception", "wrong_result"]),
        (CODE, "cumsum crashes on MPS", ["crash", "exception"]),
        (TIMES, "cumsum is slow and leaks on MPS", ["slow", "leak"]),
        (CODE, "cumsum is slow and leaks on MPS", ["leak"]),
    ],
)
def test_readings_that_words_cannot_tell_apart_are_left_to_a_run(code, title, readings):
    spec = read(fenced(code), title)
    assert [spec.symptom, *alternatives(spec)] == readings
    assert {each.code for each in spec.programs()} == {code}


LOOPS = CODE + "for _ in range(9):\n    print(x.sum())\n"
TIMED_LOOP = "import time\n" + LOOPS + "print(time.time())\n"


@pytest.mark.parametrize(
    ("body", "title", "readings"),
    [
        (fenced(LOOPS) + "It leaks. Later the sum is NaN too.", "cumsum leaks on MPS", ["leak", "wrong_result"]),
        (fenced(LOOPS) + fenced("3.0\nnan", ""), "cumsum leaks on MPS", ["leak", "wrong_result"]),
        (fenced(LOOPS), "Memory grows on MPS when requests differ in length", ["leak"]),
        (fenced(LOOPS) + "The lengths differ.", "Memory grows on MPS when requests differ in length", ["leak"]),
        (fenced(LOOPS) + "Something is wrong with the cache.", "cumsum leaks on MPS with mismatched shapes", ["leak"]),
        (fenced(LOOPS) + "It leaks. The results differ from the CPU's.", "cumsum on MPS", ["leak", "wrong_result"]),
        (fenced(LOOPS), "cumsum leaks and is wrong on MPS", ["leak", "wrong_result"]),
        (fenced(LOOPS), "cumsum hangs on MPS if the input has a NaN", ["hang"]),
        (fenced(LOOPS) + "It leaks. There is no NaN.", "cumsum leaks on MPS", ["leak"]),
        (fenced(LOOPS) + "It gives NaN. Memory grows as well.", "cumsum is wrong on MPS", ["wrong_result", "leak"]),
        (fenced(CODE) + "It gives NaN. Memory grows as well.", "cumsum is wrong on MPS", ["wrong_result"]),
        (fenced(TIMED_LOOP) + "It leaks. Once it swaps, it gets very slow.", "cumsum leaks on MPS", ["leak"]),
        (fenced(TIMED_LOOP) + "It leaks. It is also slower than the CPU.", "cumsum leaks on MPS", ["leak", "slow"]),
        (fenced(TIMED_LOOP) + "It leaks. It is also slower than in 2.3.", "cumsum leaks on MPS", ["leak", "slow"]),
    ],
)
def test_a_second_symptom_that_the_program_could_show_is_tried_too(body, title, readings):
    spec = read(body, title)
    assert [spec.symptom, *alternatives(spec)] == readings


def test_an_alternative_has_the_claim_of_its_own_symptom():
    spec = read(fenced(TIMES) + "It takes 2 MB per step.", "cumsum leaks and is 9x slower on MPS")
    claims = [(each.bytes_per_iteration, each.slowdown) for each in spec.programs()]
    assert claims == [(2 * 2**20, None), (None, 9)]


def test_a_maintainers_symptom_gets_its_own_claim_and_no_alternative():
    thread = Thread(title="cumsum is 9x slower and leaks on MPS", body=fenced(TIMES) + ERROR)
    spec = parse(thread, symptom="slow")
    assert (spec.symptom, spec.slowdown, spec.error_type, spec.alternatives) == ("slow", 9, None, [])
    assert spec.sources["symptom"] == "a maintainer"


def test_a_maintainer_can_say_that_the_error_is_the_bug_after_all():
    thread = Thread(title="MPS accepts a bad dim", body=fenced(CODE) + ERROR)
    assert (parse(thread).error_type, parse(thread, symptom="exception").error_type) == (None, "RuntimeError")


def test_only_a_report_that_names_a_test_can_be_read_as_one():
    assert parse(sample("crash-pytest-command-only"), symptom="disabled_test").test
    with pytest.raises(BadInput, match="names no test"):
        parse(Thread(title="Wrong on MPS", body=fenced(CODE)), symptom="disabled_test")


LADDER = 'import torch\nd = "mps" if torch.backends.mps.is_available() else "cpu"\nprint(torch.ones(3, device=d))\n'


@pytest.mark.parametrize("code", [CODE, LADDER])
@pytest.mark.parametrize("name", ["a.py", "add_test.py", "a.ipynb"])
def test_a_bare_file_that_uses_mps_is_in_scope(tmp_path, name, code):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": code}]})
    (tmp_path / name).write_text(notebook if name.endswith(".ipynb") else code)
    spec = load_spec(str(tmp_path / name))
    assert (spec.in_scope, spec.runnable, spec.symptom) == (True, True, "wrong_result")
