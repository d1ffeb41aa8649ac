"""The dashboard's addresses. All are GET, and none writes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import SecretStr

from triagebot.app.dashboard.access import presents, visible_issues
from triagebot.app.dashboard.problems import problems_of
from triagebot.app.dashboard.queries import GROUPS, ORDERS, IssueFilter, Reader
from triagebot.app.dashboard.responses import DashboardRoute, render, style_sheet
from triagebot.app.engine.health import Condition
from triagebot.errors import BadInput
from triagebot.script import render_script
from triagebot.settings import Settings
from triagebot.store.database import Database
from triagebot.store.tables import Issue, Run

T = TypeVar("T")

# Visitors share the server's threads and the database's connections with the webhook, which must never wait for them.
MAX_READERS = 4
MAX_QUERY = 300  # a title has at most 256 characters
_ISSUE = "/issues/{owner}/{name}/{number}"
_RUN = _ISSUE + "/runs/{run_number}"
_SCRIPT_NAME = {"Content-Disposition": 'inline; filename="repro.py"'}
# One slash and then no other, nor the backslash that browsers read as one, so that it names no other site.
_OWN_PATH = re.compile(r"/(?!/)[\w%/?&=+.~:@,-]*", re.ASCII)

Number = Annotated[int, Path(ge=1, lt=2**31)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Name = Annotated[str, Path(pattern=r"^[\w.-]+$")]

_pages = APIRouter(route_class=DashboardRoute)


def dashboard_router(
    database: Database,
    token: SecretStr | None,
    condition: Callable[[], Condition] = Condition,
    job_seconds: float = Settings.model_fields["job_seconds"].default,
) -> APIRouter:
    """Without a token, or with an empty one, nothing private is ever shown."""
    turns = asyncio.Semaphore(MAX_READERS)

    async def admit(request: Request) -> AsyncIterator[None]:
        offered = request.headers.get("authorization")
        request.state.database, request.state.condition, request.state.job_seconds = database, condition, job_seconds
        request.state.has_token = bool(token and offered and presents(offered, token))
        request.state.can_sign_in = bool(token) and not request.state.has_token
        if offered and request.state.can_sign_in:
            raise HTTPException(401)
        async with turns:
            yield

    router = APIRouter()
    router.include_router(_pages, dependencies=[Depends(admit)])
    return router


def _found(value: T | None) -> T:
    if value is None:
        raise HTTPException(404)
    return value


def _nth(values: Sequence[T], number: int) -> T:
    return _found(values[number - 1] if number <= len(values) else None)


def _reader(request: Request) -> Iterator[Reader]:
    with request.state.database.read() as session:
        yield Reader(session, visible_issues(request.state.has_token), request.state.job_seconds)


Reading = Annotated[Reader, Depends(_reader)]


def _issue(reader: Reading, owner: Name, name: Name, number: Number) -> Issue:
    return _found(reader.issue(f"{owner}/{name}", number))


VisibleIssue = Annotated[Issue, Depends(_issue)]


def _run(reader: Reading, issue: VisibleIssue, run_number: Number) -> Run:
    return _found(reader.run(issue, run_number))


VisibleRun = Annotated[Run, Depends(_run)]


@_pages.get("/")
def issues_page(
    request: Request, reader: Reading, verdict: str | None = None, page: PageNumber = 1, q: str = "", sort: str = ""
) -> Response:
    view = IssueFilter(verdict or None, q.strip()[:MAX_QUERY], sort or IssueFilter.sort)
    if (view.verdict and view.verdict not in GROUPS) or view.sort not in ORDERS:
        raise HTTPException(404)
    sizes = reader.group_sizes(view.q)
    return render(
        request,
        "issues",
        view=view,
        sizes=sizes,
        page=reader.issues(view.verdict, page, view.q, view.sort),
        max_query=MAX_QUERY,
        condition=request.state.condition(),
        problems=[] if view.q or page > 1 else problems_of(reader),
        has_hidden_issues=not sizes and reader.has_hidden_issues(),
    )


@_pages.get("/issues")
def all_issues() -> Response:
    return RedirectResponse("/", 303)


@_pages.get("/issues/{number}")
def issue_by_number(reader: Reading, number: Number) -> Response:
    """Leads to the issue, or to a list if several repositories have one of that number."""
    issues = reader.issues_numbered(number)
    if len(issues) > 1:
        return RedirectResponse(f"/?q=%23{number}", 303)
    return RedirectResponse(f"/issues/{_nth(issues, 1).repository}/{number}", 303)


@_pages.get(_ISSUE)
def issue_page(request: Request, reader: Reading, issue: VisibleIssue, page: PageNumber = 1) -> Response:
    answers = reader.answers(issue)
    standing = [answer.run for answer in answers if answer.run.id == issue.verdict_run_id]
    return render(
        request,
        "issue",
        issue=issue,
        answers=answers,
        duplicates=reader.duplicates(standing[0]) if standing else [],
        pull_checks=reader.pull_checks(issue),
        page=reader.runs(issue, page),
    )


@_pages.get(_RUN)
def run_page(request: Request, reader: Reading, run: VisibleRun, run_number: Number) -> Response:
    stage, post = reader.stage(run), reader.last_post(run)
    return render(request, "run", issue=run.issue, run=run, run_number=run_number, stage=stage, post=post)


@_pages.get(_RUN + "/script")
def script_to_run_by_hand(run: VisibleRun) -> Response:
    """Unlike the one that a machine is sent, it ends with its own judgement."""
    try:
        text = render_script(run.spec, _nth(run.executions, 1).job.device)
    except BadInput:
        raise HTTPException(404) from None
    return PlainTextResponse(text, headers=_SCRIPT_NAME)


@_pages.get(_RUN + "/jobs/{job}/script")
def script(run: VisibleRun, job: Number) -> Response:
    return PlainTextResponse(_nth(run.executions, job).job.script, headers=_SCRIPT_NAME)


@_pages.get(_RUN + "/jobs/{job}/logs/{log}")
def log_text(run: VisibleRun, job: Number, log: Number) -> Response:
    """By its place in the list, since a log's name is a stranger's text too."""
    logs = _nth(run.executions, job).logs or {}
    return PlainTextResponse(_nth(list(logs.values()), log))


@_pages.get("/queue")
def queue_page(request: Request, reader: Reading, page: PageNumber = 1) -> Response:
    return render(request, "queue", page=reader.queue(page))


@_pages.get("/runners")
def runners_page(request: Request, reader: Reading, page: PageNumber = 1) -> Response:
    runners = reader.runners(page)
    health = {row.runner: reader.health(row.runner) for row in runners.rows}
    return render(request, "runners", page=runners, health=health)


@_pages.get("/sign-in")
def sign_in(request: Request, back_to: Annotated[str, Query(alias="next")] = "/") -> Response:
    """A browser asks for a password only after a 401, and then sends it with every page beside this one."""
    if request.state.has_token:
        return RedirectResponse(back_to if _OWN_PATH.fullmatch(back_to) else "/", 303)
    raise HTTPException(401 if request.state.can_sign_in else 404)


_pages.get("/dashboard.css")(style_sheet)
