import ast
import base64
import gzip
import re
import subprocess
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro_runner.probe.standby import PACKAGE
from repro_runner.records.base import Symptom
from tests import toy_torch
from triagebot.errors import BadInput
from triagebot.jobs import make_job
from triagebot.report import parse
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.script import render_head, render_script

REPORTS = Path(__file__).parents[1] / "reports"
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


def script_of(code="import torch\n", symptom="exception", render=render_script, **fields):
    return render(ReproSpec.model_construct(symptom=symptom, runnable=True, code=code, **fields))


def values_in(script):
    """Runs the script as a module, which defines its names and does nothing else."""
    values = {"__name__": "script"}
    exec(compile(script.encode(), "repro.py", "exec"), values)
    return values


@pytest.fixture
def run_alone(tmp_path):
    def run(script, fault="pass", *flags):
        (tmp_path / "repro.py").write_text(script)
        python = toy_torch.write_build(tmp_path / "build", "2.6.0", fault)
        return subprocess.run([python, "repro.py", "--once", *flags], cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("symptom", get_args(Symptom))
def test_the_modules_are_ours_unchanged_and_only_this_symptoms(symptom):
    modules = values_in(script_of(symptom=symptom))["MODULES"]
    assert all(source == (PACKAGE.parent / path).read_text("utf-8") for path, source in modules.items())
    assert any("memory/watcher" in path for path in modules) == (symptom == "leak")
    assert [path for path in modules if re.search("sandbox|builds|isolation|records/job", path)] == []
    assert any("spoiling" in path for path in modules) == (symptom == "wrong_result")


def test_the_head_is_at_most_40_lines_beside_the_program():
    claim = {"error_type": "E", "error_message": "a\nb", "signal": "SIGBUS", "failing_statement": "f()"}
    claim |= {"output": "1\n" * 50, "expected": ["1", "2"], "subjects": ["add"], "wants_error": True}
    script = script_of("pass\n", title="a", url="b", repairs=["c"] * 30, **claim)
    head = script[: script.index("# ========")].rstrip()
    assert len(head.splitlines()) - 1 <= 40
    assert script_of("pass\n", render=render_head, title="a", url="b", repairs=["c"] * 30, **claim).startswith(head)


def test_the_reporters_code_stands_in_the_script_as_written():
    code = 'import torch\n\ndef f():\n    """Doc."""\n    return "\\n"  # a comment\n'
    assert code in script_of(code)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(HOSTILE)
def test_no_text_breaks_out_of_its_place_in_the_script(text):
    def head(text):
        fields = {"title": text, "url": text, "repairs": [text], "arguments": [text], "environment": {text: text}}
        return script_of(text + "\n", render=render_head, expected=[text], **fields)

    values, tree = values_in(head(text)), ast.parse(head(text).encode())
    assert (values["PROGRAM"], values["ARGUMENTS"], values["ENVIRONMENT"]) == (text + "\n", [text], {text: text})
    assert len(tree.body) == len(ast.parse(head("harmless")).body)
    (expected,) = [node.value for node in ast.walk(tree) if getattr(node, "arg", "") == "expected"]
    assert ast.literal_eval(expected) == [text]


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
    done = subprocess.run(
        [tmp_path / "build/bin/python", "repro.py", "--once"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "{'EARLY'}\n"


def test_on_the_cpu_the_program_takes_its_mps_branch_and_torch_is_left_alone(run_alone):
    code = """
import torch
device = f"mps:{0}" if torch.backends.mps.is_built() else "cuda"
print(device, torch.mps.driver_allocated_memory() > 0, sorted(vars(torch.mps)))
"""
    printed = run_alone(script_of(code), "pass", "--device=cpu").stdout
    assert printed == "cpu:0 True ['driver_allocated_memory', 'empty_cache', 'synchronize']\n"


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


def test_a_job_carries_the_program_and_its_settings_and_none_of_our_code():
    spec = parse(Thread(title="softplus", body=(REPORTS / "wrong-softplus-after-moveaxis.md").read_text()))
    job = make_job(spec.model_copy(update={"arguments": ["-v"], "environment": {"A": "1"}}))
    assert (job.symptom, job.arguments, job.report_environment) == ("wrong_result", ["-v"], {"A": "1"})
    assert len(base64.b64encode(gzip.compress(job.model_dump_json().encode()))) < 5000
