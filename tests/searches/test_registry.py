"""Each search, and each symptom, has every part that it needs. A new one fails here until it does."""

from pathlib import Path
from typing import get_args

import pytest
import typer

from repro_runner.isolation import Bug
from repro_runner.records.base import Symptom
from repro_runner.records.evidence import BuildResult
from repro_runner.records.findings import AnyFinding, Drafted
from repro_runner.records.job import Job
from repro_runner.records.requests import SEARCH_REQUESTS
from repro_runner.records.result import Machine, Result
from repro_runner.searches.running import entry_point_of
from tests.isolation.material import bug_of
from triagebot.answer.searches.definition import Found, definition_of
from triagebot.answer.searches.finding import finding_summary, render_finding
from triagebot.app.commands.verbs import VERBS
from triagebot.cli.main import app
from triagebot.errors import BadInput
from triagebot.jobs import make_search_job
from triagebot.report.spec import ReproSpec
from triagebot.store.tables import SEARCHES

FINDINGS = {record.model_fields["kind"].default: record for record in get_args(get_args(AnyFinding)[0])}
SPEC = ReproSpec(symptom="exception", runnable=True, code="import torch\ntorch.ones(8, device='mps')\n")
SHOWS = BuildResult(name="stable", version="2.7.0", outcome="shows", shown=4, trials=4)
each_search = pytest.mark.parametrize("kind", SEARCH_REQUESTS)


def result_of(finding, *builds):
    machine = Machine(system="macOS 15.5", chip="M2", ram_bytes=2**34)
    return Result(job_id="j", symptom="exception", device="mps", machine=machine, builds=builds, finding=finding)


def test_each_request_has_a_finding():
    assert set(SEARCH_REQUESTS) == set(FINDINGS) == set(SEARCHES)


@each_search
def test_the_runner_has_a_module_for_it(kind):
    assert callable(entry_point_of(kind))


@each_search
def test_the_bot_makes_a_job_that_the_runner_can_read(kind):
    job = Job.model_validate_json(make_search_job(SPEC, kind, seconds=7).model_dump_json())
    assert (job.search.kind, job.search.seconds) == (kind, 7)


@each_search
def test_an_empty_finding_has_words_json_and_a_comment_from_its_own_template(kind):
    result = result_of(FINDINGS[kind](), SHOWS)
    headline = finding_summary(SPEC, result)["headline"]
    assert headline.endswith(".") and headline.partition(":")[0][:20] in render_finding(SPEC, result)
    assert set(definition_of(kind).files(Found(result.finding, result, SPEC))) <= set(definition_of(kind).own_files)


@each_search
def test_it_has_a_command_a_verb_and_a_section_in_the_docs(kind):
    command = typer.main.get_command(app).commands[kind]
    assert command.help and "--budget" in [flag for option in command.params for flag in option.opts]
    assert VERBS[kind].summary == definition_of(kind).summary
    assert f"\n## {kind}\n" in (Path(__file__).parents[2] / "docs" / "searches.md").read_text()


def test_an_unknown_search_is_refused():
    with pytest.raises(BadInput, match="is not a search"):
        make_search_job(SPEC, "links")


@pytest.mark.parametrize("symptom", sorted(set(get_args(Symptom)) - {"disabled_test"}))
def test_each_symptom_with_a_program_has_a_class_that_offers_tests(symptom):
    assert type(bug_of(symptom)).program_checks is not Bug.program_checks


@pytest.mark.parametrize(
    ("ending", "builds", "said"),
    [
        ("finished", [], "no build has shown the bug"),
        ("finished", [SHOWS], "the bug shows on 2.7.0, but the runner has no test for this symptom"),
        ("out_of_time", [SHOWS], "No test has been drafted yet, though the bug shows on 2.7.0"),
    ],
)
def test_a_missing_draft_is_given_its_true_reason(ending, builds, said):
    assert said in finding_summary(ReproSpec(), result_of(Drafted(ending=ending), *builds))["headline"]
