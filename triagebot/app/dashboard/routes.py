"""The dashboard's addresses. All are GET, and none writes."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Annotated, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from triagebot.app.dashboard import pulls
from triagebot.app.dashboard.access import TRUST_SECONDS, presents, visible_issues
from triagebot.app.dashboard.files import files_of, spec_by_hand
from triagebot.app.dashboard.problems import problems_of
from triagebot.app.dashboard.queries import GROUPS, ORDERS, IssueFilter, Reader
from triagebot.app.dashboard.responses import DashboardRoute, render, style_sheet
from triagebot.app.dashboard.runners import list_runners, recent_failures
from triagebot.app.engine.health import Condition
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
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")

Number = Annotated[int, Path(ge=1, lt=2**31)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Name = Annotated[str, Path(pattern=r"^[\w.-]+$")]

_pages = APIRouter(route_class=DashboardRoute)


def dashboard_router(
    database: Database, settings: Settings, condition: Callable[[], Condition] = Condition
) -> APIRouter:
    """Makes the pages. Without a token in the settings, or with an empty one, nothing private is ever shown."""
    turns, token = asyncio.Semaphore(MAX_READERS), settings.dashboard_token

    async def admit(request: Request) -> AsyncIterator[None]:
        offered = request.headers.get("authorization")
        request.state.database, request.state.settings, request.state.condition = database, settings, condition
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
    settings = request.state.settings
    # The App asks for its repositories once in each round of its upkeep.
    visible = visible_issues(request.state.has_token, max(TRUST_SECONDS, 2 * settings.repair_seconds))
    with request.state.database.read() as session:
        yield Reader(session, visible, settings.job_seconds)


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
    sizes, listed = reader.group_sizes(view.q), reader.issues(view.verdict, page, view.q, view.sort)
    return render(
        request,
        "issues",
        view=view,
        sizes=sizes,
        page=listed,
        lacking_a_machine=reader.lacking_a_machine(Run.id.in_([row.run_id for row in listed.rows if row.run_id])),
        pulls=pulls.newest_checks(reader, query=view.q) if view.q and page == 1 else None,
        max_query=MAX_QUERY,
        condition=request.state.condition(),
        problems=[] if view.q or page > 1 else problems_of(reader),
        why_hidden=reader.why_hidden(),
    )


@_pages.get("/issues")
def all_issues() -> Response:
    return RedirectResponse("/", 303)


@_pages.get("/issues/{number}")
def issue_by_number(reader: Reading, number: Number) -> Response:
    """Leads to the issue or the pull request, or to a list if several repositories have that number."""
    paths = [f"/issues/{issue.repository}/{number}" for issue in reader.issues_numbered(number)]
    for check in pulls.newest_checks(reader, query=f"#{number}").rows:
        if check.number == number:
            paths.append(f"/pulls/{check.repository}/{number}")
    if len(set(paths)) > 1:
        return RedirectResponse(f"/?q=%23{number}", 303)
    return RedirectResponse(_nth(paths, 1), 303)


@_pages.get(_ISSUE)
def issue_page(
    request: Request, reader: Reading, owner: Name, name: Name, number: Number, page: PageNumber = 1
) -> Response:
    issue = reader.issue(f"{owner}/{name}", number)
    if issue is None:  # GitHub too leads from an issue's address to the pull request of that number
        check = _nth(pulls.checks_of_pull(reader, f"{owner}/{name}", number), 1)
        return RedirectResponse(f"/pulls/{check.repository}/{number}", 303)
    answers, standing_id = reader.answers(issue), reader.standing_id(issue)
    standing = next((answer.run for answer in answers if answer.run.id == standing_id), None)
    checks = pulls.checks_of_issue(reader, issue)
    return render(
        request,
        "issue",
        issue=issue,
        answers=answers,
        standing_id=standing_id,
        why_held=reader.why_held(issue),
        duplicates=reader.duplicates(standing) if standing else [],
        ops=reader.ops(standing) if standing else [],
        pulls=checks,
        outdated_runs=pulls.outdated_runs(checks, issue),
        page=reader.runs(issue, page),
    )


@_pages.get(_RUN)
def run_page(request: Request, reader: Reading, run: VisibleRun, run_number: Number) -> Response:
    bisection = reader.session.get(Run, run.retry_of) if run.kind == "narrowing" and run.retry_of else run
    return render(
        request,
        "run",
        issue=run.issue,
        run=run,
        run_number=run_number,
        standing_id=reader.standing_id(run.issue),
        stage=reader.stage(run),
        post=reader.last_post(run),
        check=pulls.check_of_run(reader, run),
        narrowing=bisection and reader.narrowing(bisection),
        has_script_by_hand=spec_by_hand(run) is not None,
    )


@_pages.get(_RUN + "/script")
def script_to_run_by_hand(run: VisibleRun) -> Response:
    text = render_script(_found(spec_by_hand(run)), run.executions[0].job.device)
    return PlainTextResponse(text, headers=_SCRIPT_NAME)


@_pages.get(_RUN + "/jobs/{job}/cases/{case}/{file}")
def written_file(run: VisibleRun, job: Number, case: Number, file: Name) -> Response:
    program = _nth(_found(_nth(run.executions, job).result).programs(), case)
    content = _found(files_of(run.spec, program).get(file))
    headers = {"Content-Disposition": f'attachment; filename="{quote(file)}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


@_pages.get(_RUN + "/jobs/{job}/script")
def script(run: VisibleRun, job: Number) -> Response:
    """Gives the script that a Job of version 0.4 or earlier held, and for a later Job the one that judges itself."""
    stored = _nth(run.executions, job).job.script
    return PlainTextResponse(stored, headers=_SCRIPT_NAME) if stored else script_to_run_by_hand(run)


@_pages.get(_RUN + "/jobs/{job}/logs/{log}")
def log_text(run: VisibleRun, job: Number, log: Number) -> Response:
    """By its place in the list, since a log's name is a stranger's text too."""
    logs = _nth(run.executions, job).logs or {}
    return PlainTextResponse(_nth(list(logs.values()), log))


@_pages.get("/pulls")
def pulls_page(request: Request, reader: Reading, page: PageNumber = 1) -> Response:
    return render(request, "pulls", page=pulls.newest_checks(reader, page))


@_pages.get("/pulls/{owner}/{name}/{number}")
def pull_page(request: Request, reader: Reading, owner: Name, name: Name, number: Number) -> Response:
    checks = pulls.checks_of_pull(reader, f"{owner}/{name}", number)
    return render(request, "pull", newest=_nth(checks, 1), earlier=checks[1:])


@_pages.get("/queue")
def queue_page(request: Request, reader: Reading, page: PageNumber = 1) -> Response:
    return render(request, "queue", page=reader.queue(page), checks=pulls.newest_checks(reader, only_waiting=True))


@_pages.get("/runners")
def runners_page(request: Request, reader: Reading, page: PageNumber = 1) -> Response:
    runners = list_runners(reader, page)
    failures = {runner.name: recent_failures(reader, runner.name) for runner in runners.rows}
    return render(request, "runners", page=runners, failures=failures)


@_pages.get("/sign-in")
def sign_in(request: Request, back_to: Annotated[str, Query(alias="next")] = "/") -> Response:
    """A browser asks for a password only after a 401, and then sends it with every page beside this one."""
    if request.state.has_token:
        return RedirectResponse(back_to if _OWN_PATH.fullmatch(back_to) else "/", 303)
    raise HTTPException(401 if request.state.can_sign_in else 404)


_pages.get("/dashboard.css")(style_sheet)
