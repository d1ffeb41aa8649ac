"""A second bisection, among CI's wheels of the commits between two nightlies."""

import uuid

from repro_runner.errors import RunnerError
from repro_runner.records.job import Job
from repro_runner.records.requests import Bisect
from repro_runner.records.result import Result
from repro_runner.runner import run_job
from triagebot.errors import TriageError
from triagebot.github.errors import GitHubError
from triagebot.github.tokens import explained
from triagebot.pulls.jobs import wheel_requests
from triagebot.pulls.narrowing import CannotNarrow, Narrowed, commit_range, narrowed
from triagebot.sources.commits import REPOSITORY
from triagebot.usecases.ci_access import ci_access
from triagebot.usecases.options import RunOptions
from triagebot.usecases.preparation import runner_options


def narrow_to_commit(job: Job, result: Result, options: RunOptions) -> Narrowed:
    """`job` and `result` are the first bisection's. The second has the same program and a budget of the same size."""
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
