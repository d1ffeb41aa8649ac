import json
import subprocess

import pytest

from repro_runner.program.standalone import standalone
from repro_runner.records.evidence import BuildResult, Divergence, Failure, Memory
from repro_runner.searches.reduction import reduce_program
from tests.isolation.material import bug_of
from tests.searches.material import HEALTHY, LEAKS, RAISES, REPORT, build_flags


@pytest.mark.long
def test_the_command_writes_a_plain_program_that_still_fails(triagebot, toys, tmp_path):
    (tmp_path / "report.md").write_text(REPORT)
    pythons = toys({"2.7.0": RAISES})
    found = json.loads(triagebot("minimize", "report.md", *build_flags(pythons), "--json", "--out=out").stdout)
    assert (found["outcome"], found["control"], found["original_statements"]) == ("shows", "the CPU", 4)
    assert "unused" not in (tmp_path / "out/minimal.py").read_text()
    ran = subprocess.run([pythons["2.7.0"], tmp_path / "out/minimal.py"], capture_output=True, text=True)
    assert "does not support this size" in ran.stderr


@pytest.mark.long
def test_a_cut_that_brings_a_leak_of_its_own_is_refused(search):
    code = """
        unused = 1
        for _ in range(1000):
            torch.memory.driver += 500_000
            torch.memory.driver -= 500_000
            torch.op(device='mps')
    """
    program = search("minimize", "leak", code, {"2.7.0": LEAKS, "2.8.0": HEALTHY}).finding.program
    assert ("unused" in program, "torch.op" in program, "+=" in program) == (False, True, "-=" in program)


def test_a_cut_that_merely_breaks_the_reporters_check_is_refused(search):
    code = "wanted = 0\nwanted = 1\ngot = torch.op(device='mps')\nassert got == wanted\n"
    builds = {"2.7.0": "return 2", "2.8.0": "return 1"}
    assert "== 1" in search("minimize", "wrong_result", code, builds, error_type="AssertionError").finding.program


@pytest.mark.sandboxed
def test_with_no_control_a_failing_check_is_left_as_it_is(search):
    finding = search("minimize", "wrong_result", "x = 1\nassert x == 2\n", {"2.7.0": HEALTHY}, device="cpu").finding
    assert (finding.program, finding.lacks_control, finding.result.outcome) == (None, True, "shows")


def test_the_budget_can_end_a_search_whose_cuts_are_never_worth_a_trial():
    def out_of_time():
        raise TimeoutError

    with pytest.raises(TimeoutError):
        list(reduce_program("print('mps')\nprint(1)\n", pytest.fail, must_mention=["mps"], before_each=out_of_time))


def leak(counter, rate):
    return {"memory": Memory(counter=counter, bytes_per_iteration=rate)}


def error(name, message):
    return {"failure": Failure(kind="exception", name=name, message=message)}


@pytest.mark.parametrize(
    ("original", "cut", "is_same"),
    [
        (leak("driver", 900), leak("driver", 300), True),
        (leak("driver", 900), leak("driver", 30), False),
        (leak("driver", 900), leak("driver", 9000), False),
        (leak("driver", 900), leak("allocated", 900), False),
        (error("RuntimeError", "bad size 64"), error("RuntimeError", "bad size 1"), True),
        (error("RuntimeError", "bad size 64"), error("RuntimeError", "no such kernel"), False),
        ({"divergence": Divergence(op="cat", error="")}, {"divergence": Divergence(op="mm", error="")}, False),
        ({"divergence": Divergence(op="cat", error="")}, error("AssertionError", ""), False),
    ],
)
def test_the_same_bug_is_the_same_op_failure_or_counter_at_a_comparable_rate(original, cut, is_same):
    symptom = {"memory": "leak", "failure": "exception", "divergence": "wrong_result"}[next(iter(original))]
    assert bug_of(symptom, **original).is_shown_by(BuildResult(name="cut", outcome="shows", **cut)) is is_same


def test_a_plain_program_sets_the_reports_arguments_and_variables_itself(tmp_path, toys):
    program = "from __future__ import annotations\nimport os, sys\nprint(sys.argv[1:], os.environ['MODE'])\n"
    command = [toys({"2.7.0": HEALTHY})["2.7.0"], "-c", standalone(program, ["it's"], {"MODE": "1"})]
    assert subprocess.check_output(command, text=True) == '["it\'s"] 1\n'


LAYERS = """\
import torch
from torch import nn
model = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))
x = torch.randn(2, 4)
spare = torch.randn(2, 4)
unread = spare.sum()
got, wanted = model.to("mps")(x.to("mps")), model.cpu()(x)
"""


@pytest.mark.parametrize(
    ("check", "kept"),
    [
        ("torch.testing.assert_close(got.cpu(), wanted)", ["assert_close("]),
        ("gap = (got.cpu() - wanted).abs().max()\nprint(gap)", ["print(", " - ", ".abs()"]),
    ],
)
def test_the_check_and_the_suspect_outlive_every_cut(check, kept):
    *_, last = reduce_program(LAYERS + check, lambda program: True, suspects=["aten::gelu"], keep_check=True)
    assert all(part in last.program for part in [*kept, "GELU"]) and "Linear" not in last.program


def test_unread_results_and_the_layers_after_the_suspect_go_first():
    program = LAYERS + "assert torch.equal(got.cpu(), wanted)"
    first, second, *_ = reduce_program(program, lambda program: True, suspects=["aten::gelu_backward"])
    assert "spare" not in first.program and "ReLU" in first.program
    assert "nn.Sequential(nn.Linear(4, 4), nn.GELU())" in second.program
