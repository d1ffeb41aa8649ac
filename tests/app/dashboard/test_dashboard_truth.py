"""What the dashboard tells an operator, and how an issue is found."""

import html
import re
import time

import pytest
from sqlalchemy import select

from repro_runner.records.evidence import Explanation
from repro_runner.records.findings import Bisected
from repro_runner.records.result import CaseResult
from tests.app.dashboard.material import (
    FIXED,
    HOUR,
    add_issue,
    add_missing_machine,
    add_post,
    add_run,
    build,
    failed,
    result_of,
    served,
)
from tests.app.dashboard.test_dashboard import (
    BEARER,
    ISSUE,
    RUN,
    add_secrets,
    client,
    database,
    listed,
    shared_database,
    words,
)
from triagebot.app.dashboard.queries import GROUPS
from triagebot.app.engine.health import Condition
from triagebot.app.issue.config import parse_config
from triagebot.report.spec import OmittedCase, ReportedCase
from triagebot.store.tables import Issue
from triagebot.verdict import FIXED as FIXED_KINDS
from triagebot.verdict import VerdictKind

__all__ = ["client", "database", "shared_database"]


def badges(response):
    return re.findall(r'class="badge (\w+)', response.text)


@pytest.mark.parametrize(
    ("job", "age", "run", "runner"),
    [
        ({"state": "started"}, 60, "waiting", "awaited"),
        ({"state": "started"}, 2 * HOUR, "waiting", "offline"),
        ({"state": "queued"}, 2 * HOUR, "waiting", "offline"),
        ({"state": "started", "running_at": time.time() - HOUR}, 2 * HOUR, "running", "running"),
        ({"state": "started", "running_at": time.time() - 5 * HOUR}, 5 * HOUR, "overdue", "overdue"),
    ],
)
def test_a_job_is_called_running_only_while_a_machine_has_it(database, client, job, age, run, runner):
    with database.write() as session:
        add_run(session, add_issue(session, 1), job=job, age=age)
    assert set(badges(client.get(ISSUE)) + badges(client.get(RUN))) == {run}
    assert badges(client.get("/runners")) == [runner]
    assert ("running" in badges(client.get("/queue"))) == (run == "running")
    assert ("Check that the Mac is on" in words(client.get("/"))) == (runner in ("offline", "overdue"))


def test_a_long_queue_on_a_runner_that_works_is_no_problem(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), age=2 * HOUR)
        add_run(session, add_issue(session, 2), result_of(), age=60)
    assert "Needs attention" not in words(client.get("/"))


def test_a_verdict_that_nobody_saw_is_said_to_be_unposted_until_it_is_posted(database, client):
    with database.write() as session:
        add_post(session, add_run(session, add_issue(session, 1), result_of()), "failed", "GitHub answered 403")
    assert "its verdict stands" not in words(client.get(ISSUE))
    for path in (ISSUE, RUN):
        assert "Not on GitHub: GitHub refused its comment (GitHub answered 403)" in words(client.get(path))
    assert re.search("may write issues.*example/pytorch#1: GitHub answered 403", words(client.get("/")))
    with database.write() as session:
        add_post(session, add_run(session, session.scalar(select(Issue)), result_of()), "sent")
    assert "its verdict stands" in words(client.get(ISSUE))
    assert "Needs attention" not in words(client.get("/"))


@pytest.mark.parametrize(
    ("state", "note", "on_the_issue", "at_home"),
    [
        ("withheld", "shadow mode", "kept back (shadow mode)", None),
        ("withheld", ".github/triagebot.yml cannot be used", "kept back (.github", "Mend .github/triagebot.yml"),
        ("pending", "", "not posted yet", "A comment has been waiting"),
    ],
)
def test_a_comment_that_is_kept_back_or_late_says_why(database, client, state, note, on_the_issue, at_home):
    with database.write() as session:
        add_post(session, add_run(session, add_issue(session, 1), result_of()), state, note)
    assert on_the_issue in words(client.get(ISSUE))
    assert at_home in words(client.get("/")) if at_home else "Needs attention" not in words(client.get("/"))


def test_fixed_carries_the_warning_that_a_machine_did_not_report(database, client):
    with database.write() as session:
        add_missing_machine(session, add_run(session, add_issue(session, 1), result_of(FIXED)))
        add_run(session, add_issue(session, 2), result_of(FIXED))
    for path in (ISSUE, RUN):
        assert "holds only for those that did. m1: no runner took the job" in words(client.get(path))
    home = words(client.get("/"))
    assert "Do not close it yet" in home and home.count("ago · not every machine reported") == 1
    assert "every machine" not in words(client.get("/issues/example/pytorch/2"))


def test_failed_runs_are_counted_and_leave_the_home_page_once_run_again(database, client):
    with database.write() as session:
        for number in range(1, 9):
            add_run(session, issue := add_issue(session, number), **failed("the disk is full"))
        add_run(session, issue, result_of(), age=0)
        add_run(session, add_issue(session, 9, state="closed"), **failed("the disk is full"))
    home = words(client.get("/"))
    assert "example/pytorch#7: the disk is full" in home and "and 2 more" in home


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("42", [42, 7]),
        ("#420", [420]),
        ("  LEAK lstm ", [42]),
        ("Example/PyTorch#42", [42]),
        ("https://github.com/example/pytorch/issues/420#issuecomment-1", [420]),
        ("%", [420]),
        ("_", [7]),
        ("secret", []),
        ("\0' OR 1=1 --", []),
        ("9" * 400, []),
    ],
)
def test_an_issue_is_found_by_its_number_or_words_of_its_title(database, client, query, found):
    add_secrets(database)
    with database.write() as session:
        for number, title in {42: "LSTM leaks memory", 420: "A leak of 5%", 7: "max_pool returns 42"}.items():
            add_run(session, add_issue(session, number, title), result_of())
    page = client.get("/", params={"q": query, "sort": "newest"})
    assert listed(page) == found
    assert ("No issue matches" in words(page)) == (not found)


def test_issues_are_sorted_and_links_keep_the_search(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(), age=HOUR)
        add_run(session, add_issue(session, 2))
        add_run(session, add_issue(session, 3), result_of(FIXED), age=2 * HOUR)
    orders = {"verdict": [3, 1, 2], "recent": [1, 3, 2], "stale": [3, 1, 2], "newest": [3, 2, 1], "oldest": [1, 2, 3]}
    assert {order: listed(client.get(f"/?sort={order}")) for order in orders} == orders
    assert 'href="/?verdict=fixed&q=leak&sort=oldest"' in html.unescape(client.get("/?q=leak&sort=oldest").text)
    assert client.get("/?sort=title").status_code == 404


def test_an_issue_is_reached_by_its_number_alone_and_in_any_case(database, client):
    add_secrets(database)
    assert "no such page" in client.get("/issues/1").text
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of())
    assert client.get("/issues/1", follow_redirects=True).url.path == ISSUE
    assert listed(client.get("/issues/1", headers=BEARER, follow_redirects=True)) == [1, 1]
    assert "Reproducible on" in words(client.get("/issues/Example/PyTorch/1/runs/1"))


def test_an_empty_page_says_why_and_what_to_do(database, client):
    assert "No issues yet Open an MPS bug report" in words(client.get("/"))
    with served(database, None, Condition(is_installed=False, install_url="https://github.com/apps/x")) as url:
        assert "not installed" in words(page := client.get(url)) and 'href="https://github.com/apps/x"' in page.text
        add_secrets(database)
        assert "are private To see them, set TRIAGEBOT_DASHBOARD_TOKEN" in words(client.get(url))
        assert "not installed" in words(client.get(url))
    assert "are private Sign in" in words(client.get("/")) and "secret" not in client.get("/").text


def test_the_issues_page_gives_the_reason_for_no_answer_and_what_a_search_found(database, client):
    found = Bisected(change="fixed", before="stable", after="nightly", confirmed=True)
    with database.write() as session:
        issue = add_issue(session, 1)
        add_run(session, issue, result_of())
        add_run(session, issue, result_of(FIXED, finding=found), kind="bisect")
        add_run(session, issue, result_of(builds=[build("stable", "unsure", reason="the curve is too noisy")]))
        unable = build("stable", "not_run", reason="there is no wheel", memory=None)
        add_run(session, add_issue(session, 2), result_of(builds=[unable]))
    page = words(client.get(ISSUE))
    assert re.search("Reproducible on.*Inconclusive.*the curve is too noisy.*Fixed between 2.6.0 and", page)
    assert re.search("could not be run.*there is no wheel", words(client.get("/issues/example/pytorch/2")))


@pytest.mark.parametrize("asked", [f"{ISSUE}/runs/1", "/?q=a+b%23&sort=oldest", "/queue"])
def test_signing_in_returns_to_the_page_that_was_asked_for(database, client, asked):
    link = html.unescape(re.search(r'href="(/sign-in[^"]*)', client.get(asked).text)[1])
    assert client.get(link).status_code == 401
    assert client.get(link, headers=BEARER).headers["location"] == asked


@pytest.mark.parametrize("target", ["https://example.org", "//example.org", "/\\example.org", "/\t/example.org", ""])
def test_signing_in_leads_to_no_other_site(database, client, target):
    assert client.get("/sign-in", params={"next": target}, headers=BEARER).headers["location"] == "/"


def test_expired_logs_are_told_from_none(database, client):
    with database.write() as session:
        add_run(session, issue := add_issue(session, 1), result_of(), job={"logs_expired": True})
        add_run(session, issue, result_of())
    assert ["logs have expired" in words(client.get(f"{ISSUE}/runs/{n}")) for n in (1, 2)] == [True, False]


def test_each_case_has_its_rows_and_an_omitted_one_is_named(database, client):
    further = CaseResult(label="Bug <2>", symptom="leak", builds=result_of().builds)
    spec = {
        "cases": [ReportedCase(label="Bug <2>", symptom="leak", code="second_program()")],
        "omitted_cases": [OmittedCase(label="Bug 3", reason="it downloads a model")],
    }
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(FIXED, cases=[further]), spec=spec)
    assert listed(client.get("/?verdict=partly_fixed")) == [1] and listed(client.get("/?verdict=fixed")) == []
    for path in (ISSUE, RUN):
        page = words(client.get(path))
        assert re.search("Case 1, the first program: fixed in nightly.* clear .*Case 2, Bug <2>: reproducible", page)
        assert page.count("Shown in") == 2 and "it downloads a model" in page
    assert "second_program()" in page


def test_an_explanation_is_shown(database, client):
    kept = Explanation(kind="kept_by_program", subject="losses", line=4)
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(builds=[build("stable", "shows", explanation=kept)]))
    assert listed(client.get("/?verdict=explained")) == [1]
    assert all("held by the program's losses" in words(client.get(path)) for path in (ISSUE, RUN))


def test_every_verdict_has_a_group_and_each_that_stands_can_have_a_label():
    for kind in VerdictKind.__args__:
        assert kind in GROUPS or kind in FIXED_KINDS
        is_label = parse_config(f"verdict_labels: {{{kind}: x}}".encode()).verdict_labels != {}
        assert is_label == (kind not in ("inconclusive", "cannot_run", "out_of_scope")), kind
