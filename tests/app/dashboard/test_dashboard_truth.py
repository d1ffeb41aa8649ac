"""What the dashboard tells an operator, and how an issue is found."""

import html
import re
import time
from contextlib import closing

import pytest
from sqlalchemy import select, update

from repro_runner.records.evidence import Explanation, IsolatedCall
from repro_runner.records.findings import Bisected, Isolated
from repro_runner.records.result import CaseResult
from tests.app.dashboard.material import (
    BEARER,
    FIXED,
    HOUR,
    ISSUE,
    NO_BUILD,
    RUN,
    add_check,
    add_issue,
    add_missing_machine,
    add_post,
    add_run,
    add_second_machine,
    add_secrets,
    badges,
    build,
    failed,
    listed,
    not_taken,
    result_of,
    visitor,
    words,
)
from tests.store.test_upgrade import restore
from triagebot.app.dashboard.queries import GROUPS, ORDERS
from triagebot.app.engine.health import Condition
from triagebot.app.issue.config import parse_config
from triagebot.report.spec import OmittedCase, ReportedCase
from triagebot.store.database import Database
from triagebot.store.tables import Issue
from triagebot.verdict import FIXED as FIXED_KINDS
from triagebot.verdict import VerdictKind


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
    assert "Do not close it yet" in home and home.count("ago · not every machine ran it") == 1
    assert "every machine" not in words(client.get("/issues/example/pytorch/2"))


def test_failed_runs_are_counted_and_leave_the_home_page_once_run_again(database, client):
    with database.write() as session:
        for number in range(1, 9):
            add_run(session, issue := add_issue(session, number), **failed("the disk is full"))
        add_run(session, issue, result_of(), age=0)
        add_run(session, add_issue(session, 9, state="closed"), **failed("the disk is full"))
    home = words(client.get("/"))
    assert "example/pytorch#7: the disk is full" in home and "and 2 more" in home


SEARCHES = [
    ("42", [42, 7]),
    ("#420", [420]),
    ("  LEAK lstm ", [42]),
    ("Example/PyTorch#42", [42]),
    ("https://github.com/example/pytorch/issues/420#issuecomment-1", [420]),
    ("%", [420]),
    ("_", [7]),
    ('"leaks memory"', [42]),
    ('"memory leaks"', []),
    ("\u201cleaks  MEMORY\u201d `lstm`", [42]),
    ("'max_pool'", [7]),
    ("\xfcberlauf \u0443\u0442\u0435\u0447\u043a\u0430", [8]),
    ("U\u0308BERLAUF", [8]),
    ("softplus", [9]),
    ("aten::softplus.out", [9]),
    ("F.Softplus() slowly", [9]),
    ("(.*) [", []),
    ("secret", []),
    ("\0' OR 1=1 --", []),
    ("9" * 400, []),
]


def test_an_issue_is_found_by_its_number_its_op_or_words_of_its_title(database, client):
    add_secrets(database)
    with database.write() as session:
        for number, title in {42: "LSTM leaks memory", 420: "A leak of 5%", 7: "max_pool returns 42"}.items():
            add_run(session, add_issue(session, number, title), result_of())
        add_run(session, add_issue(session, 8, "\xdcberlauf: \u0423\u0422\u0415\u0427\u041a\u0410"))
        leaking = build("stable", "shows", leaking_op="aten::softplus")
        add_run(session, add_issue(session, 9, "It grows slowly"), result_of(builds=[leaking]))
    for query, found in SEARCHES:
        page = client.get("/", params={"q": query, "sort": "newest"})
        assert (listed(page), "No issue matches" in words(page)) == (found, not found), query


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
    with visitor(database, None, Condition(is_installed=False, install_url="https://github.com/apps/x")) as other:
        assert "not installed" in words(page := other.get("/")) and 'href="https://github.com/apps/x"' in page.text
        add_secrets(database)
        assert "are private To see them, set TRIAGEBOT_DASHBOARD_TOKEN" in words(other.get("/"))
        assert "not installed" in words(other.get("/"))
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


@pytest.mark.parametrize("asked", [f"{ISSUE}/runs/1", "/?q=a+b%23&sort=oldest", "/queue", "/?q=f(x)*2!;$[0]'"])
def test_signing_in_returns_to_the_page_that_was_asked_for(database, client, asked):
    link = html.unescape(re.search(r'href="(/sign-in[^"]*)', client.get(asked).text)[1])
    dismissed = client.get(link)
    assert dismissed.status_code == 401 and f'href="{link}"' in html.unescape(dismissed.text)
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


@pytest.mark.parametrize("has_retry", [False, True])
def test_a_mac_that_is_off_stays_offline_after_its_job_was_given_up(database, client, has_retry):
    with database.write() as session:
        issue = add_issue(session, 1)
        add_run(session, issue, result_of(), age=9 * HOUR)
        add_run(session, issue, age=4 * HOUR, **not_taken())
        if has_retry:
            add_run(session, issue, age=1)
    assert badges(client.get("/runners")) == ["offline"]
    assert ("the first came 4 hours ago" in words(client.get("/runners"))) == has_retry
    assert "Check that the Mac is on" in words(client.get("/")) and "doctor" not in words(client.get("/"))


@pytest.mark.parametrize(
    ("last_job", "state", "notice", "reason"),
    [
        (failed("the disk is full"), "failing", "doctor", "the disk is full"),
        (failed("GitHub answered 404", unserved=True), "unreachable", "could not be sent", "GitHub answered 404"),
        ({"result": NO_BUILD, "age": 60}, "no_builds", "could install no build", "the index does not answer"),
    ],
)
def test_a_runner_in_trouble_has_its_own_notice_until_a_job_succeeds(database, client, last_job, state, notice, reason):
    with database.write() as session:
        add_run(session, add_issue(session, 1), **last_job)
    assert badges(client.get("/runners")) == [state] and reason in words(client.get("/runners"))
    assert notice in words(client.get("/"))
    with database.write() as session:
        add_run(session, session.scalar(select(Issue)), result_of(), age=0)
    assert badges(client.get("/runners")) == ["idle"] and "Needs attention" not in words(client.get("/"))


def test_fixed_carries_the_warning_that_a_second_machine_ran_nothing(database, client):
    with database.write() as session:
        for number, other in ((1, NO_BUILD), (2, result_of(FIXED))):
            add_second_machine(session, add_run(session, add_issue(session, number), result_of(FIXED)), other)
    for path in (ISSUE, RUN):
        assert "only for those that did. m4: no build ran; the index does not answer" in words(client.get(path))
    home = words(client.get("/"))
    assert "Do not close it yet" in home and home.count("ago · not every machine ran it") == 1
    assert "every machine" not in words(client.get("/issues/example/pytorch/2"))


@pytest.mark.parametrize(
    ("later", "group"),
    [
        ({}, "pending"),
        ({"state": "held", "note": "it writes a file"}, "pending"),
        (failed("the disk is full"), "pending"),
        ({"result": result_of(("unsure",) * 3)}, "inconclusive"),
    ],
)
def test_a_request_for_code_is_gone_once_the_code_has_come(database, client, later, group):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(), code="", spec={"runnable": False, "missing": ["code"]})
    assert listed(client.get("/?verdict=needs_info")) == [1] and "Missing" in words(client.get(ISSUE))
    with database.write() as session:
        add_run(session, session.scalar(select(Issue)), **later)
    assert listed(client.get(f"/?verdict={group}")) == [1]
    assert not re.search("Missing|verdict stands", words(client.get(ISSUE)))
    assert "report has changed" in words(client.get(RUN))


def test_a_held_issue_says_how_to_run_it(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), state="held", note="it writes a file")
    for path in (ISSUE, RUN):
        assert re.search("it writes a file.*comment /repro", words(client.get(path)))
    assert "held: comment /repro" in words(client.get("/"))
    with database.write() as session:
        add_run(session, session.scalar(select(Issue)), result_of())
    assert all("/repro" not in words(client.get(path)) for path in ("/", ISSUE))


def test_after_an_uninstall_the_issues_are_not_called_private(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1, state="uninstalled", private=True, visibility_at=0), result_of())
    assert "The App was taken off the repository" in words(client.get("/"))
    for page in (client.get("/"), client.get("/", headers=BEARER), client.get(ISSUE, headers=BEARER)):
        assert "private" not in words(page)


def test_a_repository_that_github_has_not_listed_lately_is_hidden(database, client):
    with database.write() as session:
        old = {"visibility_at": time.time() - 2 * HOUR}
        add_run(session, issue := add_issue(session, 1, "secret", **old), result_of())
        add_run(session, issue, job={"runner": "secret"})
        add_check(session, add_issue(session, 2, "secret", is_pull=True, **old), "a", state="waiting")
    for path in (ISSUE, RUN, f"{RUN}/script", "/issues/1", "/issues/2", "/pulls/example/pytorch/2"):
        assert client.get(path).status_code == 404
        assert client.get(path, headers=BEARER).status_code in (200, 303)
    assert all("secret" not in client.get(path).text for path in ("/", "/?q=2", "/pulls", "/queue", "/runners"))
    assert "GitHub has not lately confirmed" in words(client.get("/"))
    with database.write() as session:
        session.execute(update(Issue).values(visibility_at=time.time()))
    assert listed(client.get("/")) == [1] and "confirmed" not in words(client.get("/"))


def test_a_closed_issue_looks_closed_in_every_order(database, client):
    with database.write() as session:
        for number, state in enumerate(("open", "closed", "locked"), 1):
            add_run(session, add_issue(session, number, state=state), result_of())
    for order in ORDERS:
        assert re.findall(r"pytorch#(\d) (closed|locked)", words(client.get(f"/?sort={order}"))) in (
            [("2", "closed"), ("3", "locked")],
            [("3", "locked"), ("2", "closed")],
        )


def test_a_filter_stays_in_sight_when_a_search_leaves_nothing_under_it(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1, "lstm"), result_of())
        add_run(session, add_issue(session, 2, "gelu"), result_of(FIXED))
    page = client.get("/?verdict=fixed&q=lstm")
    assert 'aria-current="page">Fixed but still open <span>0<' in page.text
    assert '<a href="/?q=lstm">Show 1 issue under other verdicts' in page.text


def test_the_inputs_of_an_isolated_call_can_be_saved(database, client):
    call = IsolatedCall(op="aten::gelu", expression="gelu(x)", program="load('x.bin')", files={"x.bin": "AP8="})
    with database.write() as session:
        issue = add_issue(session, 1)
        add_run(session, issue, result_of(builds=[build("stable", "shows", isolated=call)]))
        add_run(session, issue, result_of(finding=Isolated(build="stable", call=call)), kind="isolate")
    assert f'href="{RUN}#files"' in client.get(ISSUE).text
    for run in (RUN, f"{ISSUE}/runs/2"):
        links = re.findall(r'href="([^"]+/cases/[^"]+)"', client.get(run).text)
        files = {link.rpartition("/")[2]: client.get(link) for link in links}
        assert files["x.bin"].content == b"\x00\xff" and "load('x.bin')" in files["isolated.py"].text
        assert files["x.bin"].headers["content-disposition"] == 'attachment; filename="x.bin"'
        assert client.get(f"{run}/jobs/1/cases/1/y.bin").status_code == 404


def test_every_link_on_the_pages_of_the_released_database_leads_somewhere(tmp_path):
    with restore("004", tmp_path / "app.db"), closing(Database.in_file(tmp_path / "app.db")) as database:
        database.migrate()
        with visitor(database) as client:
            pages, waiting = {}, ["/pulls", *(f"/issues/pytorch/pytorch/{number}" for number in (1, 3, 4, 18, 19))]
            while waiting:
                path = waiting.pop()
                pages[path] = page = client.get(path, headers=BEARER)
                assert page.status_code == 200, path
                links = re.findall(r'href="(/pulls/[^"#]+|/issues/\w+/\w+/[13]/[^"#]+)', page.text)
                waiting += {link for link in links if link not in pages and link not in waiting}
    bisected = pages["/issues/pytorch/pytorch/3"]
    commit = re.search(r"came with commit (\w+)", words(bisected))[1]
    assert f"/pytorch/pytorch/commit/{commit}" in bisected.text
    assert "the head could not be run (its torch reports commit ffffffffff" in words(pages["/issues/pytorch/pytorch/4"])
    for path in ("/pulls/pytorch/pytorch/29", "/issues/pytorch/pytorch/18"):
        assert "it was not run (the report lacks code" in words(pages[path])
