"""Made-up issues and runs in a database, and a dashboard served over them."""

import html
import re
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import func, select

from repro_runner.records.evidence import BuildResult, Curve, Memory
from repro_runner.records.job import Job
from repro_runner.records.requests import Bisect, BuildRequest
from repro_runner.records.result import Machine, Result
from tests.app.material import CODE
from triagebot.app.dashboard import dashboard_router
from triagebot.app.engine.health import Condition
from triagebot.pulls.answers import IssueAnswer
from triagebot.pulls.check import PullCheck
from triagebot.pulls.finding import CiWheel, Wheels
from triagebot.pulls.wording import render_pull_comment
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread
from triagebot.settings import Settings
from triagebot.signature import signatures_of
from triagebot.store.signatures import keep_signatures
from triagebot.store.tables import Execution, Issue, Post, Run, Verification
from triagebot.verdict import decide

HOUR = 3600
TOKEN = "correct:horse-battery"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
ISSUE = "/issues/example/pytorch/1"
RUN = f"{ISSUE}/runs/1"
HOSTILE = "<script>document.title='taken'</script><img src=x onerror=alert(1)>\"'{{7*7}}\x03</code><i>\x02"
VERSIONS = {"reported": "2.5.1", "stable": "2.6.0", "nightly": "2.7.0.dev20250120"}
MAC = Machine(system="macOS 15.5", macos="15.5", chip="Apple M2", ram_bytes=2**34, sandbox="Seatbelt")
FIXED, LEAKING = ("shows", "shows", "clear"), ("shows", "shows", "shows")
WHEELS = {name: CiWheel(commit=commit * 40, artifact_id=1) for name, commit in (("base", "c"), ("head", "a"))}
PULL_CHECK = PullCheck(repository="example/pytorch", number=50, wheels=Wheels(**WHEELS, merge_base="c" * 40))


def build(name, outcome, rate=800_000, **fields):
    rate = rate * (outcome == "shows")
    steps = list(range(201))
    counters = {"allocated": [2**20] * 201, "driver": [2**26 + rate * step // 2**23 * 2**23 for step in steps]}
    memory = Memory(
        counter="driver" if rate else None,
        bytes_per_iteration=rate,
        interval=(0.98 * rate, 1.02 * rate),
        noise_floor=512,
        iterations=200,
        curve=Curve(line=4, iterations=steps, counters=counters),
    )
    fields = {"version": VERSIONS.get(name, name), "shown": 2 * bool(rate), "trials": 2, "memory": memory} | fields
    return BuildResult(name=name, outcome=outcome, **fields)


def result_of(outcomes=LEAKING, **fields):
    builds = [build(name, outcome) for name, outcome in zip(VERSIONS, outcomes, strict=True)]
    return Result(**{"job_id": "job", "symptom": "leak", "device": "mps", "machine": MAC, "builds": builds} | fields)


NO_BUILD = result_of(builds=[BuildResult(name="stable", outcome="not_run", reason="the index does not answer")])


def add_issue(session, number, title="A leak", repository="example/pytorch", private=False, **fields):
    url = f"https://github.com/{repository}/issues/{number}"
    fields = {"url": url, "installation_id": 1, "visibility_at": time.time()} | fields
    issue = Issue(repository=repository, number=number, title=title, private=private, **fields)
    session.add(issue)
    return issue


def add_run(session, issue, result=None, *, job=None, code=CODE, age=HOUR, spec=None, **fields):
    """Done if it has a result, and otherwise queued. `job` holds the Execution's columns."""
    spec, then = ReproSpec(**{"symptom": "leak", "runnable": True, "code": code} | (spec or {})), time.time() - age
    verdict = decide(spec, [result]) if result and not result.finding else None
    state = "done" if result else "running"
    fields = {"state": state, "priority": 20, "created_at": then, "finished_at": result and then} | fields
    run = Run(issue=issue, code_hash="", thread=Thread(title="", body=""), spec=spec, verdict=verdict, **fields)
    run.verdict_kind = verdict and verdict.kind
    session.add(run)
    session.flush()
    if verdict:
        keep_signatures(session, run, signatures_of(spec, verdict))
    if verdict and verdict.kind not in ("inconclusive", "cannot_run"):
        issue.verdict_run_id = run.id
    if run.state != "held":
        search = Bisect() if result and result.finding else None
        sent = Job(id="job", symptom="leak", program=code, script=code, builds=[BuildRequest(name="x")], search=search)
        ended = {"state": "done", "finished_at": then, "result": result} if result else {}
        columns = {"runner": "macos-15", "extra_packages": [], **ended, **(job or {})}
        session.add(Execution(run=run, job_id=f"job-{run.id}", job=sent, **columns))
    return run


def add_post(session, run, state, note=""):
    """The run's comment, made when the run ended."""
    columns = {"state": state, "note": note, "created_at": run.finished_at}
    post = Post(issue=run.issue, run_id=run.id, kind="comment", body="A verdict", asked=False, **columns)
    session.add(post)
    session.flush()
    run.issue.verdict_post_id = post.id


def add_missing_machine(session, run, runner="m1"):
    columns = {"state": "failed", "note": "no runner took the job", "finished_at": run.finished_at}
    job = run.executions[0].job
    session.add(Execution(run=run, job_id=f"other-{run.id}", job=job, runner=runner, extra_packages=[], **columns))
    run.note = f"{runner}: {columns['note']}"


def add_second_machine(session, run, result):
    (first,) = run.executions
    result = result.model_copy(update={"job_id": "other", "machine": MAC.model_copy(update={"chip": "Apple M4"})})
    columns = {
        "state": "done",
        "finished_at": first.finished_at,
        "extra_packages": [],
        "logs": {"a.log": "from the M4"},
    }
    session.add(Execution(run=run, job_id=f"other-{run.id}", job=first.job, runner="m4", result=result, **columns))
    run.verdict = decide(run.spec, [first.result, result])


def failed(note, age=60, **columns):
    """Options of `add_run` for a job that gave no result."""
    job = {"state": "failed", "note": note, "finished_at": time.time() - age, **columns}
    return {"state": "failed", "note": note, "job": job}


def not_taken(age=60):
    return failed("no runner took the job", age, unserved=True, handle="1")


def add_check(session, pull, head, answers=None, **fields):
    """A check of the pull request. `answers` has the result and the reason for each Issue that was run."""
    comment_id = session.scalar(select(func.count(Verification.id))) + 1
    fields = {"asked_on": pull, "repository": pull.repository, "number": pull.number, "state": "done"} | fields
    check = Verification(issue=pull, requested_by="maintainer", comment_id=comment_id, head=head * 40, **fields)
    session.add(check)
    said = []
    for issue, (result, reason) in (answers or {}).items():
        job = {"state": "done", "finished_at": time.time() - HOUR, "result": result_of(FIXED)}
        add_run(session, issue, kind="pull", state="done", verification=check, pull_answer=result, job=job)
        said.append(IssueAnswer(number=issue.number, result=result, reason=reason))
    if said:
        check.base, check.answer = "c" * 40, render_pull_comment(PULL_CHECK, said, [])
    return check


def dashboard(database, token=TOKEN, condition=None):
    app = FastAPI()
    app.include_router(dashboard_router(database, Settings(dashboard_token=token), lambda: condition or Condition()))
    return app


def visitor(database, token=TOKEN, condition=None):
    return TestClient(dashboard(database, token, condition), follow_redirects=False)


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def listed(response):
    return [int(number) for number in re.findall(r'class="title" href="/issues/\w+/\w+/(\d+)', response.text)]


def badges(response):
    return re.findall(r'class="badge (\w+)', response.text)


def add_secrets(database):
    with database.write() as session:
        issue = add_issue(session, 1, "secret title", "example/secret", private=True)
        result = result_of(FIXED, machine=MAC.model_copy(update={"chip": "secret chip"}))
        add_run(session, issue, result, code="secret code", age=1, job={"logs": {"a.log": "secret log"}})
        add_run(session, issue, **failed("secret error", age=0))
        add_run(session, issue, job={"runner": "secret runner"})
        add_run(session, issue, state="held", note="secret reason")
        refused = add_run(session, add_issue(session, 2, "secret too", "example/secret", private=True), result)
        add_post(session, refused, "failed", "secret refusal")
        add_missing_machine(session, refused, "secret machine")
        add_check(
            session, add_issue(session, 3, "secret pull", "example/secret", True, is_pull=True), "a", state="waiting"
        )


@contextmanager
def served(database):
    app = dashboard(database)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
