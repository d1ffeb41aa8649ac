import ast
import base64
import gzip
import itertools
import subprocess
from collections import Counter
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyflakes.checker import Checker
from pyflakes.messages import ImportShadowedByLoopVar, RedefinedWhileUnused, UnusedImport

from repro_runner.judge.experiments.comparison import ROUNDING, SAME_DRAWS
from repro_runner.judge.experiments.kept import EMPTYING
from repro_runner.judge.experiments.usage import MENDING
from repro_runner.judge.values import CARRYING_ON, VALUES
from repro_runner.records.base import Symptom
from repro_runner.scripts import ProgramSettings, write_script
from tests import toy_torch
from triagebot.errors import BadInput
from triagebot.github.actions import MAX_INPUT_CHARACTERS
from triagebot.jobs import make_job
from triagebot.report.spec import ReportedCase, ReproSpec
from triagebot.script import render_script, trial_script

PIECES = [
    "'''",
    '"""',
    "'",
    "\\",
    "\n",
    "\r",
    "\0",
    "\f",
    "{{ 1 }}",
    "{% raw %}",
    "import os",
    "# coding: utf-7",
    "\ud800",
]
HOSTILE = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=8).map("".join)


def script_of(code="import torch\n", symptom="exception", render=trial_script, **fields):
    return render(ReproSpec.model_construct(symptom=symptom, runnable=True, code=code, **fields))


@pytest.fixture
def run_alone(tmp_path):
    def run(script, fault="pass", *flags):
        (tmp_path / "repro.py").write_text(script)
        python = toy_torch.write_build(tmp_path / "build", "2.6.0", fault)
        return subprocess.run([python, "repro.py", *flags], cwd=tmp_path, capture_output=True, text=True)

    return run


RUNNERS_OWN = [VALUES, CARRYING_ON, MENDING, EMPTYING, ROUNDING, *SAME_DRAWS]


@pytest.mark.parametrize("kind", [*get_args(Symptom), *RUNNERS_OWN], ids=str)
def test_each_script_is_whole_and_parses_as_python_3_8(kind):
    script = (
        script_of(symptom=kind, render=render_script)
        if isinstance(kind, str)
        else write_script(kind, ProgramSettings())
    )
    tree = ast.parse(script, feature_version=(3, 8))
    for node in ast.walk(tree):  # the judge is carried without the names that only its annotations use
        if isinstance(node, ast.arg | ast.AnnAssign | ast.FunctionDef):
            setattr(node, "returns" if isinstance(node, ast.FunctionDef) else "annotation", ast.Constant(None))
    harmless = (UnusedImport, RedefinedWhileUnused, ImportShadowedByLoopVar)
    complaints = [each for each in Checker(tree).messages if not isinstance(each, harmless)]
    assert list(map(str, complaints)) == []
    # The judge begins after the first `if`, where a trial has ended, and so may use the probe's private names again.
    probe = itertools.takewhile(lambda node: not isinstance(node, ast.If), tree.body)
    names = [
        getattr(node, "name", None) or ast.unparse(node.targets[0])
        for node in probe
        if hasattr(node, "name") or hasattr(node, "targets")
    ]
    assert [name for name, count in Counter(names).items() if count > 1] == []


def test_the_reporters_code_stands_in_the_script_as_written():
    code = 'import torch\n\ndef f():\n    """Doc."""\n    return "\\n"  # a comment\n'
    assert code in script_of(code)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(HOSTILE)
def test_no_text_breaks_out_of_its_place_in_the_script(text):
    def parts(text):
        script = script_of(
            text + "\n", title=text, url=text, repairs=[text], arguments=[text], environment={text: text}
        )
        return ast.parse(script.encode()).body

    hostile, values = parts(text), {}
    exec(compile(ast.Module(hostile[2:5], []), "script", "exec"), {"__builtins__": {}}, values)
    assert values == {"PROGRAM": text + "\n", "ARGUMENTS": [text], "ENVIRONMENT": {text: text}}
    assert len(hostile) == len(parts("harmless"))


@pytest.mark.parametrize("text", ["'''\n", '"""\n', "\\", "')\nimport os\n('", "{{ 1 }}"])
def test_the_claim_stays_text_in_a_script_that_judges_itself(text):
    script = script_of(render=render_script, error_message=text, expected=[text])
    claim = ast.parse(script).body[-2].value.keywords[0].value
    assert ast.literal_eval(claim) == {"error_message": text, "expected": [text]}


def test_the_script_runs_alone_and_says_what_ran_and_what_grew(run_alone):
    done = run_alone(
        script_of("import torch\nwhile True:\n    torch.op()\n", "leak"), "memory.allocated += 7", "--settle-seconds=0"
    )
    assert done.returncode == 0
    assert "version=2.6.0" in done.stderr
    assert "after={'allocated': 7000," in done.stderr


def test_the_program_gets_its_arguments_and_variables_and_is_the_main_module(run_alone):
    code = "import os, sys\nif __name__ == '__main__':\n    print(sys.argv[1:], os.environ['MODE'])\n"
    script = script_of(code, arguments=["--device=mps"], environment={"MODE": "1"})
    assert run_alone(script).stdout == "['--device=mps'] 1\n"
    assert run_alone(script, "pass", "--device", "cpu").stdout == "['--device=cpu'] 1\n"


def test_a_variable_that_the_program_sets_before_importing_torch_is_set_by_then(run_alone, tmp_path):
    code = "import os\nos.environ['EARLY'] = '1'\nimport torch\nos.environ['LATE'] = '1'\nprint(torch.SEEN)\n"
    assert run_alone(script_of(code), "pass\n").stderr.count("has no attribute 'SEEN'")
    module = next(tmp_path.glob("build/lib/*/site-packages/torch.py"))
    module.write_text(module.read_text() + "\nSEEN = {'EARLY', 'LATE'} & set(os.environ)\n")
    done = subprocess.run([tmp_path / "build/bin/python", "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "{'EARLY'}\n"


def test_on_the_cpu_the_program_takes_its_mps_branch_and_torch_is_left_alone(run_alone):
    code = """
import torch
device = f"mps:{0}" if torch.backends.mps.is_built() else "cuda"
print(device, torch.mps.driver_allocated_memory() > 0, sorted(vars(torch.mps)))
"""
    assert run_alone(script_of(code), "pass", "--device=cpu").stdout == "cpu:0 True ['empty_cache', 'synchronize']\n"


def test_marking_loops_keeps_their_meaning(run_alone):
    code = """
def search(limit):
    n = 0
    while (n := n + 1) < 99:
        if n % 2:
            continue
        for k in range(limit):
            if abs(k) > n:
                break
        else:
            return n
class Table:
    size = 2
    for i in range(size):
        abs(i)
print(search(7), Table.i)
"""
    assert run_alone(script_of(code, "leak"), "pass", "--iterations=50").stdout.splitlines()[0] == "6 1"


def test_a_report_without_code_has_no_script():
    with pytest.raises(BadInput, match="it lacks the code"):
        render_script(ReproSpec(symptom="leak", missing=["the code"]))


def test_the_largest_script_fits_a_workflows_input_beside_three_further_cases():
    programs = [path.read_text() for path in sorted(Path(__file__).parents[1].glob("reports/*.md"))[:4]]
    cases = [ReportedCase(label="more", symptom="wrong_result", code=code) for code in programs[1:]]
    job = make_job(ReproSpec(symptom="wrong_result", runnable=True, code=programs[0], cases=cases))
    assert len(base64.b64encode(gzip.compress(job.model_dump_json().encode()))) < MAX_INPUT_CHARACTERS - 10_000
