"""From a pull request to an answer for each issue that it claims to fix, on this machine."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro_runner.records.job import Job
from repro_runner.records.result import Result
from repro_runner.runner import run_job
from repro_runner.terminal import printable
from triagebot.answer.terminal import show
from triagebot.api import RunOptions, runner_options, save_run
from triagebot.cli.ci_access import CiAccess, ci_access
from triagebot.errors import BadInput
from triagebot.github.errors import GitHubError
from triagebot.github.models import PullRequest
from triagebot.github.tokens import explained
from triagebot.pulls.answers import IssueAnswer, answer_for, unanswered
from triagebot.pulls.check import PullCheck
from triagebot.pulls.claims import MOST_ISSUES, NAMES_NO_ISSUE, claimed_issues
from triagebot.pulls.finding import NoWheels, find_wheels, short
from triagebot.pulls.jobs import added_tests_job, can_run, issue_job
from triagebot.pulls.wording import (
    added_tests_answers,
    issue_answer,
    issues_summary,
    pull_summary,
    render_pull_comment,
    what_ran,
)
from triagebot.report import parse
from triagebot.sources import with_attachments
from triagebot.sources.issues import fetch_issue, require_known_host
from triagebot.verdict import verdict_without_running

_REPOSITORY = r"(?P<repository>[\w-]+/(?!\.+[/#])[\w.-]+)"
_SHORT = re.compile(rf"{_REPOSITORY}#(?P<number>\d{{1,9}})", re.ASCII)
_URL = re.compile(
    rf"(?:https?://(?P<host>[^/]+)|github\.com)/{_REPOSITORY}/pull/(?P<number>\d{{1,9}})(?:[/?#].*)?", re.ASCII
)


@dataclass(frozen=True)
class PullAnswers:
    """What came of checking one commit of a pull request."""

    name: str
    head: str
    check: PullCheck | NoWheels
    answers: Sequence[IssueAnswer]
    test_results: Sequence[Result] = ()
    pushed_since: str | None = None
    """The pull request's new head, if it got one meanwhile. That commit was not run."""

    def summary(self) -> dict[str, Any]:
        """What `triagebot verify --json` prints."""
        if isinstance(self.check, PullCheck):
            found = {**pull_summary(self.check, self.answers, self.test_results), "no_wheels": None}
        else:
            issues, no_wheels = issues_summary(self.answers), self.check.model_dump()
            found = {"base": None, "merge_base": None, "issues": issues, "tests": [], "no_wheels": no_wheels}
        return {"pull": self.name, "head": self.head, **found, "pushed_since": self.pushed_since}

    def show(self) -> None:
        """Print it on the terminal."""
        if isinstance(self.check, NoWheels):
            print(f"{self.name} cannot be judged. {self.check.message}")
            return
        show(*map(issue_answer, self.answers), *added_tests_answers(self.check, self.test_results))
        print(f"\n{what_ran(self.check)}")
        if self.pushed_since:
            print(f"{short(self.pushed_since)} has been pushed since, and was not run.")

    def comment(self) -> str:
        """The Markdown that the App would post."""
        if isinstance(self.check, NoWheels):
            return self.check.message + "\n"
        return render_pull_comment(self.check, self.answers, self.test_results)

    def save(self, folder: Path) -> None:
        """Writes the files of `triagebot verify --out`."""
        folder.mkdir(parents=True, exist_ok=True)
        for earlier in folder.glob("issue-*/*"):  # of another commit, perhaps. The logs are renewed by each run
            if earlier.name in ("result.json", "spec.json", "curves.png") or earlier.match("curve-*.csv"):
                earlier.unlink()
        (folder / "result.json").write_text(json.dumps(self.summary()), "utf-8")
        (folder / "comment.md").write_text(self.comment(), "utf-8")
        for answer in self.answers:
            if answer.spec and answer.verdict and answer.verdict.machines:
                own = folder / f"issue-{answer.number}"
                own.mkdir(exist_ok=True)
                save_run(own, answer.spec, answer.verdict, None)
                (own / "comment.md").unlink()  # it would read as the issue's own verdict


def verify_pull(
    pull: str, options: RunOptions | None = None, *, issues: Sequence[int] = (), commit: str | None = None
) -> PullAnswers:
    """Runs the issues that a pull request claims to fix, and the tests that it adds, on its base and its head.

    `pull` is a URL or `owner/repo#N`, and `issues` replace those that its body names. The call is the word for the
    commit that is the head at that moment, which has to be `commit` if that is given. No later one is run.
    """
    options = options or RunOptions()
    if options.builds:
        raise BadInput("A pull request is run on CI's wheels of its base and its head, so it takes no --build.")
    repository, number = _located(pull)
    name = f"{repository}#{number}"
    with ci_access(repository) as access:
        try:
            request = access.pulls.get(number)
            head = _approved_head(request, commit)
            numbers = _issue_numbers(request, repository, issues)
            options.progress(f"looking for the CI wheels of {short(head)} and its base")
            wheels = find_wheels(access.pulls, access.artifacts, access.settings, request, head)
            if isinstance(wheels, NoWheels):
                return PullAnswers(name, head, wheels, [unanswered(one, wheels.message) for one in numbers])
            check = PullCheck.of(access.pulls, repository, request, wheels)
        except GitHubError as error:
            raise BadInput(f"cannot read the pull request {name}: {explained(error)}") from None
        except ValueError:
            raise BadInput(f"cannot read the pull request {name}: GitHub's answer has another form") from None
        answers = [_answer(one, check, access, options) for one in numbers]
        tests = added_tests_job(check, access.link, device=options.chosen_device, limits=options.limits)
        test_results = [_run(tests, "tests", access, options)] if tests else []
        return PullAnswers(name, head, check, answers, test_results, _pushed_since(head, number, access))


def _located(pull: str) -> tuple[str, int]:
    found = _URL.fullmatch(pull) or _SHORT.fullmatch(pull)
    if not found:
        raise BadInput(f"{printable(pull[:200])} is not a pull request's URL or owner/repo#N")
    require_known_host(found.groupdict().get("host"), printable(pull[:200]))
    return found["repository"], int(found["number"])


def _approved_head(request: PullRequest, commit: str | None) -> str:
    if commit is None:
        return request.head.sha
    if not re.fullmatch(r"[0-9a-f]{40}", commit.lower()):
        raise BadInput("--commit takes all 40 digits of a hash, since an author can make two commits that begin alike.")
    if request.head.sha != commit.lower():
        raise BadInput(f"The head of the pull request is {request.head.sha}, not {commit}. Nothing was run.")
    return request.head.sha


def _issue_numbers(request: PullRequest, repository: str, given: Sequence[int]) -> list[int]:
    numbers = list(dict.fromkeys(given)) or claimed_issues(request.body, repository)
    if not numbers:
        raise BadInput(f"{NAMES_NO_ISSUE} Name one with --issue.")
    if len(numbers) > MOST_ISSUES and not given:
        raise BadInput(f"The pull request names {len(numbers)} issues. Choose among them with --issue.")
    return numbers


def _answer(number: int, check: PullCheck, access: CiAccess, options: RunOptions) -> IssueAnswer:
    try:
        spec = parse(with_attachments(fetch_issue(check.repository, number, or_pull=False)))
    except BadInput as error:
        return unanswered(number, str(error))
    is_forced = options.device is not None and verdict_without_running(spec, forced=True) is None
    if not (is_forced or can_run(spec)):
        return answer_for(number, spec, [], check)
    environment = dict(options.environment)
    job = issue_job(
        spec, check, access.link, device=options.chosen_device, limits=options.limits, environment=environment
    )
    return answer_for(number, spec, [_run(job, f"issue-{number}", access, options)], check)


def _run(job: Job, part: str, access: CiAccess, options: RunOptions) -> Result:
    runner = runner_options(options.wheels, options.sandbox, options.out and options.out / part)
    return run_job(job, access.serving(runner), lambda message: options.progress(f"{part}: {message}"))


def _pushed_since(head: str, number: int, access: CiAccess) -> str | None:
    with suppress(GitHubError, ValueError):  # the answer stands for `head` either way
        now = access.pulls.get(number).head.sha
        return now if now != head else None
    return None
