"""Each part that a symptom needs. A new name in `records.base.Symptom` fails here until it has them all."""

from importlib import import_module
from pathlib import Path
from typing import get_args

import pytest

from repro_runner.judge.examiner import Examiner, examiner_class
from repro_runner.judge.experiments import EXPERIMENTS
from repro_runner.probe.watcher import Watcher
from repro_runner.records.base import Symptom
from repro_runner.scripts import SYMPTOM_PROBES

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.parametrize("symptom", get_args(Symptom))


def test_its_module_names_an_examiner_whose_experiment_exists(symptom):
    examiner = examiner_class(symptom)
    assert issubclass(examiner, Examiner) and not examiner.__abstractmethods__
    assert examiner.experiment in (None, *EXPERIMENTS)


def test_its_module_names_a_watcher(symptom):
    probe = SYMPTOM_PROBES[symptom]
    assert probe == import_module(f"repro_runner.judge.symptoms.{symptom}").PROBE
    assert issubclass(getattr(import_module(f"repro_runner.probe.{probe.module}"), probe.watcher), Watcher)


def test_it_has_a_template(symptom):
    assert (ROOT / f"templates/scripts/{symptom}.py.j2").is_file()


def test_the_manual_says_when_it_shows(symptom):
    assert f"\n| `{symptom}` | " in (ROOT / "docs/symptoms.md").read_text()
