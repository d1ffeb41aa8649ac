"""Runs a search on this machine, and reports what it found."""

import json
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from repro_runner.errors import RunnerError
from repro_runner.records.job import Job
from repro_runner.records.requests import Bisect
from repro_runner.records.result import Result
from repro_runner.runner import run_job
from triagebot.answer.model import Answer, Json
from triagebot.answer.searches.definition import Found, SearchDefinition, definition_of
from triagebot.answer.searches.finding import finding_answer, finding_summary, render_finding
from triagebot.answer.searches.links import NO_LOOKUPS, CommitLookups
from triagebot.answer.terminal import show
from triagebot.answer.text import joined
from triagebot.answer.verdict import verdict_answer
from triagebot.api import RunOptions, checked_builds, runner_options
from triagebot.cli.ci_access import ci_access
from triagebot.cli.options import RunFlags, print_json
from triagebot.errors import BadInput, TriageError
from triagebot.github.errors import GitHubError
from triagebot.github.tokens import explained
from triagebot.jobs import make_search_job
from triagebot.pulls.jobs import wheel_requests
from triagebot.pulls.narrowing import CannotNarrow, Narrowed, commit_range, narrowed
from triagebot.report.spec import ReproSpec
from triagebot.script import render_script
from triagebot.settings import Settings
from triagebot.sources.commits import REPOSITORY, commits_touching, main_commit
from triagebot.verdict import verdict_without_running


@dataclass(frozen=True)
class SearchAnswer:
    """What a search has found, whether or not it has ended."""

    definition: SearchDefinition[Any]
    spec: ReproSpec
    job: Job
    result: Result
    lookups: CommitLookups
    narrowed: Narrowed | None = None

    @property
    def found(self) -> Found[Any]:
        return Found(self.result.finding, self.result, self.spec, self.lookups)

    def words(self) -> Answer:
        """Give what the terminal shows."""
        answer = finding_answer(self.spec, self.result, self.lookups)
        return replace(answer, notes=[*answer.notes, self.narrowed.sentence()]) if self.narrowed else answer

    def summary(self) -> Json:
        """Give what `--json` prints."""
        summary = finding_summary(self.spec, self.result, self.lookups)
        return {**summary, "narrowed": self.narrowed.model_dump()} if self.narrowed else summary

    def comment(self) -> str:
        """Write the Markdown that the App would post."""
        finding = render_finding(self.spec, self.result, self.lookups)
        return f"{finding}\n{self.narrowed.sentence().markdown()}\n" if self.narrowed else finding

    def save_result(self, folder: Path) -> None:
        """Replace `result.json` in one step, so that a search which is killed leaves a whole file."""
        partial = folder / "result.json.partial"
        partial.write_text(json.dumps({**self.summary(), "results": [self.result.model_dump(mode="json")]}), "utf-8")
        partial.replace(folder / "result.json")

    def save(self, folder: Path) -> None:
        """Write the files of `--out`."""
        self.save_result(folder)
        for earlier in self.definition.own_files:
            (folder / earlier).unlink(missing_ok=True)
        common = {"repro.py": render_script(self.spec, self.job.device).encode(), "comment.md": self.comment().encode()}
        for name, content in {**common, **self.definition.files(self.found)}.items():
            (folder / name).write_bytes(content)


def run_search(
    kind: str,
    spec: ReproSpec,
    options: RunOptions,
    arguments: Sequence[str] = (),
    seconds: float | None = None,
    keep: Callable[[SearchAnswer], None] = lambda answer: None,
    start: Path | None = None,
) -> SearchAnswer:
    """Run a search, and give `keep` the answer so far after each step. `seconds` replaces the default budget."""
    _refuse_what_cannot_run(spec, options)
    job = make_search_job(
        spec,
        kind,
        arguments,
        builds=checked_builds(list(options.builds), spec) if options.builds else None,
        device=options.chosen_device,
        limits=options.limits,
        environment=dict(options.environment),
        seconds=seconds,
    )
    runner = runner_options(options.wheels, options.sandbox, options.out, start)
    lookups = _lookups(job, options)

    def answer(result: Result) -> SearchAnswer:
        return SearchAnswer(definition_of(kind), spec, job, result, lookups)

    return answer(run_job(job, runner, options.progress, lambda result: keep(answer(result))))


def _refuse_what_cannot_run(spec: ReproSpec, options: RunOptions) -> None:
    verdict = verdict_without_running(spec, forced=options.forces(spec))
    if verdict:
        answer = verdict_answer(spec, verdict)
        raise BadInput(str(joined([answer.headline, *answer.notes], " ")))


def _lookups(job: Job, options: RunOptions) -> CommitLookups:
    """Choose whether to ask GitHub. People with their own builds may be offline, or keep their commits private."""
    are_own = options.wheels or any(request.python or request.wheel for request in job.builds)
    names_a_server = "github_api_url" in Settings.load().model_fields_set
    if are_own and not names_a_server:
        return NO_LOOKUPS
    return CommitLookups(cache(main_commit), cache(commits_touching))


def search(
    kind: str,
    spec: ReproSpec,
    flags: RunFlags,
    arguments: Sequence[str],
    budget: float,
    *,
    commits: bool = False,
    start: Path | None = None,
) -> None:
    """Run a search and report its answer, or what it has found if it is interrupted."""
    so_far: list[SearchAnswer] = []

    def keep(answer: SearchAnswer) -> None:
        so_far[:] = [answer]
        if flags.out:
            replace(answer, lookups=NO_LOOKUPS).save_result(flags.out)

    try:
        answer = run_search(kind, spec, flags.run_options(), arguments, budget, keep, start)
        if commits:
            keep(answer)
            answer = replace(answer, narrowed=narrow_to_commit(answer.job, answer.result, flags.run_options()))
    except KeyboardInterrupt:
        if so_far:
            _report(so_far[0], flags)
        raise
    _report(answer, flags)


def _report(answer: SearchAnswer, flags: RunFlags) -> None:
    try:
        if flags.out:
            answer.save(flags.out)
    finally:
        if flags.as_json:
            print_json(answer.summary())
        else:
            show(answer.words())


def narrow_to_commit(job: Job, result: Result, options: RunOptions) -> Narrowed:
    """Bisect CI's wheels between the two nightlies that `job` found, with the same program and budget."""
    assert isinstance(job.search, Bisect)
    try:
        with ci_access(REPOSITORY) as access:
            options.progress("looking for CI's wheels between the two builds")
            span = commit_range(result, access.pulls.commits, access.artifacts, access.settings)
            search = Bisect(seconds=job.search.seconds, among_given=True)
            changes = {"id": uuid.uuid4().hex, "builds": wheel_requests(span.wheels, access.link), "search": search}
            runner = runner_options(options.wheels, options.sandbox, options.out and options.out / "commits")
            second = run_job(job.model_copy(update=changes), access.serving(runner), options.progress)
            return narrowed(result, span, second)
    except CannotNarrow as obstacle:
        return Narrowed(why_not=str(obstacle))
    except GitHubError as error:
        return Narrowed(why_not=f"GitHub did not list CI's wheels: {explained(error)}")
    except (TriageError, RunnerError) as error:  # the first bisection's answer must not be lost with it
        return Narrowed(why_not=f"the second bisection failed: {error}")
