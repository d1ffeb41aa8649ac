"""Each part that a symptom needs. A new name in `records.base.Symptom` fails here until it has them all."""

import ast
from pathlib import Path
from typing import get_args

import pytest

from repro_runner.builds import Build
from repro_runner.judge.examiner import Examination, Examiner, examiner_class, examiner_for, probe_of
from repro_runner.judge.experiments import EXPERIMENTS
from repro_runner.launcher import JobContext
from repro_runner.probe.plan import Plan, read_flags
from repro_runner.probe.watcher import Watcher
from repro_runner.records.base import Symptom
from triagebot.jobs import make_job
from triagebot.report.spec import ReproSpec
from triagebot.script import render_head

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.parametrize("symptom", get_args(Symptom))


def test_its_module_names_an_examiner_whose_experiment_exists(symptom):
    examiner = examiner_class(symptom)
    assert issubclass(examiner, Examiner) and not examiner.__abstractmethods__
    assert examiner.experiment in (None, *EXPERIMENTS)


def test_its_module_names_a_watcher(symptom):
    assert issubclass(probe_of(symptom), Watcher)


def test_its_template_says_what_the_script_does(symptom):
    head = render_head(ReproSpec(symptom=symptom, runnable=True, code="pass"))
    assert "\n\nIt " in ast.get_docstring(ast.parse(head)).partition("It ends with")[0]


def test_its_examiner_asks_for_a_trial_and_runs_none(symptom):
    job = make_job(ReproSpec(symptom=symptom, runnable=True, code="pass"))
    context = JobContext(job, sandbox=None, progress=pytest.fail)
    examination = Examination(context.launcher(Build("stable", Path("python"), "2.6.0", ())))
    request = examiner_for(job).next_trial(examination, [examination])
    assert (request.launcher.build.name, examination.evidence) == ("stable", [])
    assert Plan(**read_flags("mps", request.plan.as_flags()), task=request.plan.task) == request.plan


def test_the_manual_says_when_it_shows(symptom):
    assert f"\n| `{symptom}` | " in (ROOT / "docs/symptoms.md").read_text()
