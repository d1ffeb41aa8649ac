"""The dashboard's addresses. All are GET, and none writes."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from pydantic import SecretStr

from triagebot.app.dashboard.access import presents, visible_issues
from triagebot.app.dashboard.queries import GROUPS, Reader
from triagebot.app.dashboard.responses import DashboardRoute, render, style_sheet
from triagebot.store.database import Database
from triagebot.store.tables import Issue, Run

T = TypeVar("T")

# Visitors share the server's threads and the database's connections with the webhook, which must never wait for them.
MAX_READERS = 4
_ISSUE = "/issues/{owner}/{name}/{number}"
_RUN = _ISSUE + "/runs/{run_number}"

Number = Annotated[int, Path(ge=1, lt=2**31)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Name = Annotated[str, Path(pattern=r"^[\w.-]+$")]

_pages = APIRouter(route_class=DashboardRoute)


def dashboard_router(database: Database, token: SecretStr | None) -> APIRouter:
    """Without a token, or with an empty one, nothing private is ever shown."""
    turns = asyncio.Semaphore(MAX_READERS)

    async def admit(request: Request) -> AsyncIterator[None]:
        offered = request.headers.get("authorization")
        request.state.database = database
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
        yield Reader(session, visible_issues(request.state.has_token))


Reading = Annotated[Reader, Depends(_reader)]


def _issue(reader: Reading, owner: Name, name: Name, number: Number) -> Issue:
    return _found(reader.issue(f"{owner}/{name}", number))


VisibleIssue = Annotated[Issue, Depends(_issue)]


def _run(reader: Reading, issue: VisibleIssue, run_number: Number) -> Run:
    return _found(reader.run(issue, run_number))


VisibleRun = Annotated[Run, Depends(_run)]


@_pages.get("/")
def issues_page(request: Request, reader: Reading, verdict: str | None = None, page: PageNumber = 1) -> Response:
    if verdict and verdict not in GROUPS:
        raise HTTPException(404)
    return render(request, "issues", sizes=reader.group_sizes(), chosen=verdict, page=reader.issues(verdict, page))


@_pages.get(_ISSUE)
def issue_page(request: Request, reader: Reading, issue: VisibleIssue, page: PageNumber = 1) -> Response:
    return render(request, "issue", issue=issue, standing=reader.standing_run(issue), page=reader.runs(issue, page))


@_pages.get(_RUN)
def run_page(request: Request, run: VisibleRun, run_number: Number) -> Response:
    return render(request, "run", issue=run.issue, run=run, run_number=run_number)


@_pages.get(_RUN + "/jobs/{job}/script")
def script(run: VisibleRun, job: Number) -> Response:
    return PlainTextResponse(_nth(run.executions, job).job.script)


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
def sign_in(request: Request) -> Response:
    """A browser asks for a password only after a 401, and then sends it with every page beside this one."""
    if request.state.has_token:
        return RedirectResponse("/", 303)
    raise HTTPException(401 if request.state.can_sign_in else 404)


_pages.get("/dashboard.css")(style_sheet)
