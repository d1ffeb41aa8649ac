import html
import re
import time
from contextlib import closing

import pytest
from sqlalchemy import event, update

from repro_runner.records.evidence import Conditions, Curve, Memory
from repro_runner.records.findings import Bisected, Drafted, DraftRuns, Minimized, Point, Swept
from tests.app.dashboard.material import (
    BEARER,
    FIXED,
    HOSTILE,
    ISSUE,
    RUN,
    TOKEN,
    add_issue,
    add_run,
    add_second_machine,
    add_secrets,
    build,
    failed,
    listed,
    not_taken,
    result_of,
    visitor,
    words,
)
from tests.app.world import ACTIONS, World
from triagebot.store.database import Database
from triagebot.store.tables import Issue

LISTS = ["/", "/pulls", "/?verdict=fixed", "/queue", "/runners"]
SECRET_ISSUE = "/issues/example/secret/1"
SECRET_PAGES = [
    SECRET_ISSUE + end for end in ("", "/runs/1", "/runs/1/script", "/runs/1/jobs/1/script", "/runs/1/jobs/1/logs/1")
] + ["/pulls/example/secret/3"]


def test_fixed_but_still_open_comes_first_and_holds_only_verdicts_that_stand(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of())
        add_run(session, add_issue(session, 2), result_of(FIXED))
        add_run(session, add_issue(session, 3, state="closed"), result_of(FIXED))
        add_run(session, add_issue(session, 4), result_of(FIXED), retracted_by="maintainer", retraction="still leaks")
        add_run(session, add_issue(session, 5))
        add_run(session, add_issue(session, 6), result_of(("unsure",) * 3))
        back = add_issue(session, 7)
        add_run(session, back, result_of(FIXED))
        add_run(session, back, result_of(("clear", "clear", "shows")))
        add_issue(session, 8)
    assert listed(client.get("/")) == [2, 7, 1, 6, 4, 5, 3]
    assert listed(client.get("/?verdict=fixed")) == [2]
    assert "All issues 7 Fixed but still open 1 Regressed 1" in words(client.get("/"))
    assert "Retracted by maintainer: still leaks" in words(client.get("/issues/example/pytorch/4"))
    assert "The verdict that stands is another run's" in words(client.get("/issues/example/pytorch/7/runs/1"))


def test_pages_hold_every_issue_once_and_keep_the_filter(database, client):
    result = result_of(builds=[build("stable", "shows", memory=None)])
    with database.write() as session:
        for number in range(1, 54):
            add_run(session, add_issue(session, number), result)
    first = client.get("/?verdict=reproducible")
    second = client.get("/" + html.unescape(re.search(r'rel="next" href="([^"]+)', first.text)[1]))
    assert (len(listed(first)), sorted(listed(first) + listed(second))) == (50, list(range(1, 54)))
    assert second.url.params["verdict"] == "reproducible"
    assert 'rel="next"' not in second.text


def test_lists_read_no_curves_logs_or_scripts_of_their_rows(database, client):
    add_secrets(database)
    statements = []

    def record(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(database.engine, "before_cursor_execute", record)
    assert all("secret title" in words(client.get(path, headers=BEARER)) for path in ("/", "/queue"))
    event.remove(database.engine, "before_cursor_execute", record)
    assert 3 <= len(statements) < 30
    large = re.findall(r"\.(result|logs|job|spec|thread)\b", " ".join(statements))
    assert large == ["result"] * 3  # the last one of each runner


def test_a_run_shows_its_verdict_table_curves_and_files(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(FIXED), code=HOSTILE, job={"logs": {"../a.log": HOSTILE}})
    page = client.get(RUN)
    assert "Fixed in nightly: it shows on 2.6.0 and is gone in 2.7.0.dev20250120." in words(page)
    assert "stable 2.6.0 shows 2 of 2 driver +781 KiB per iteration" in words(page)
    lines = re.findall(r'<polyline class="curve c\d" points="[\d.]+,([\d.]+) [^"]*,([\d.]+)"', page.text)
    assert [float(end) < float(start) for start, end in lines] == [False, False, False, True, True, False]
    for path in (f"{RUN}/jobs/1/script", f"{RUN}/jobs/1/logs/1"):
        file = client.get(path)
        assert (file.text, file.headers["content-type"]) == (HOSTILE, "text/plain; charset=utf-8")
        assert file.headers["x-content-type-options"] == "nosniff"


def test_the_cpu_control_is_drawn_beside_a_leak(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(FIXED, control=build("control", "clear")))
    places = re.findall(r'<polyline class="curve c(\d)"', client.get(RUN).text)
    assert len(places) == 7 and places.count(places[-1]) == 1


@pytest.mark.parametrize(
    ("iterations", "values"),
    [([], []), ([0, 1, 2], [1]), ([0, 0, 0], [5, 5, 5]), ([0, 1, 2], [0, 0, 10**400]), ([0, 2, 1], [0, 2**60, 0])],
)
def test_a_senseless_curve_does_not_take_the_page_down(database, client, iterations, values):
    memory = Memory(curve=Curve(line=1, iterations=iterations, counters={"driver": values}))
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(builds=[build("stable", "shows", memory=memory)]))
    assert "Reproducible on 2.6.0" in words(client.get(RUN))


POINTS = [Point(values={"C": str(c)}, result=build("stable", "shows" if c > 2 else "clear")) for c in (2, 3)]
FAILS, PASSES = DraftRuns(build="stable", runs=1, failed=1), DraftRuns(build="nightly", runs=1, passed=1)


@pytest.mark.parametrize(
    ("finding", "expected"),
    [
        (Bisected(change="fixed", before="stable", after="nightly", confirmed=True), ["Fixed between 2.6.0 and 2.7"]),
        (Bisected(), ["No change found", "The search was stopped"]),
        (Swept(build="stable", points=POINTS), ["clear at C=2; shows at C=3", "KiB per iteration 2 clear 3 781"]),
        (Minimized(build="stable", program="a<b", statements=1, original_statements=9), ["from 9 to 1", "program a<b"]),
        (Drafted(test="assert a<b", bad=FAILS, good=PASSES), ["fails on 2.6.0 and passes on", "test assert a<b"]),
    ],
)
def test_a_search_shows_its_finding(database, client, finding, expected):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(FIXED, finding=finding), kind=finding.kind)
    page = words(client.get(RUN))
    assert [text for text in expected if text not in page] == []


def test_a_search_under_way_is_not_called_stopped(database, client):
    with database.write() as session:
        job = {"state": "started", "finished_at": None}
        add_run(session, add_issue(session, 1), result_of(finding=Bisected()), state="running", job=job)
    page = words(client.get(RUN))
    assert "The search is still running" in page
    assert "stopped" not in page


def test_each_machine_of_a_run_has_its_own_headline_and_logs(database, client):
    with database.write() as session:
        add_second_machine(session, add_run(session, add_issue(session, 1), result_of()), result_of(FIXED))
    page = words(client.get(RUN))
    assert "runner macos-15 Reproducible on" in page
    assert "runner m4 Fixed in nightly" in page
    assert client.get(f"{RUN}/jobs/2/logs/1").text == "from the M4"


def test_the_queue_is_in_the_order_of_service(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), state="held", note="it starts a process")
        add_run(session, add_issue(session, 2))
        add_run(session, add_issue(session, 3), priority=10)
        add_run(session, add_issue(session, 4), job={"state": "started", "running_at": time.time()})
        add_run(session, add_issue(session, 5), result_of())
    page = client.get("/queue")
    assert listed(page) == [4, 3, 2, 1]
    assert re.findall(r'class="badge (\w+)', page.text) == ["running", "queued", "queued", "held"]


def test_a_job_that_no_runner_took_is_a_failure_and_no_sign_of_life(database, client):
    with database.write() as session:
        issue = add_issue(session, 1)
        add_run(session, issue, result_of(), age=2.5 * 24 * 3600)
        add_run(session, issue, **failed("long ago", age=30 * 24 * 3600))
        add_run(session, issue, **not_taken())
        add_run(session, issue, job={"runner": "new"}, age=60)
    page = client.get("/runners")
    assert "macos-15 offline Last seen2 days ago MachineApple M2, macOS 15.5, 16 GiB" in words(page)
    assert "1 done, 1 failed" in words(page)
    assert "no runner took the job new awaited Last seennever" in words(page)
    assert f'href="{ISSUE}/runs/3"' in page.text


def test_private_data_changes_no_byte_of_what_a_visitor_gets(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of())

    def answers():
        responses = [client.get(path) for path in (*LISTS, ISSUE, RUN, *SECRET_PAGES)]
        return [(one.status_code, one.text, {**one.headers, "date": ""}) for one in responses]

    before = answers()
    add_secrets(database)
    assert answers() == before
    assert [status for status, *_ in before] == [200] * 7 + [404] * len(SECRET_PAGES)


@pytest.mark.parametrize("credentials", [{"headers": BEARER}, {"auth": ("anyone", TOKEN)}, {"auth": ("", TOKEN)}])
def test_the_token_shows_private_data_and_no_cache_may_keep_it(database, client, credentials):
    add_secrets(database)
    for path in (*LISTS, *SECRET_PAGES):
        response = client.get(path, **credentials)
        assert "secret" in words(response)
        assert response.headers["cache-control"] == "no-store"


@pytest.mark.parametrize("header", ["Bearer", f"Bearer {TOKEN[:-1]}", TOKEN, "Basic !", "Basic Og==", b"Bearer \xff"])
def test_a_wrong_token_is_refused_whether_or_not_the_page_exists(database, client, header):
    missing = client.get(SECRET_ISSUE, headers={"Authorization": header})
    add_secrets(database)
    private = client.get(SECRET_ISSUE, headers={"Authorization": header})
    assert (private.status_code, private.text) == (401, missing.text)


def test_a_token_in_the_address_opens_nothing(database, client):
    add_secrets(database)
    assert client.get(SECRET_ISSUE, params={"token": TOKEN, "access_token": TOKEN}).status_code == 404


@pytest.mark.parametrize("token", [None, ""])
def test_with_no_token_set_nothing_opens_private_data(database, token):
    add_secrets(database)
    with visitor(database, token) as client:
        for header in ("Bearer", "Bearer None", "Basic Og=="):
            assert client.get(SECRET_ISSUE, headers={"Authorization": header}).status_code == 404
        assert "Sign in" not in words(client.get("/"))


def test_what_is_no_longer_public_is_hidden(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1, repository="example/closed", updated_at=1))
        add_issue(session, 2, repository="example/closed", updated_at=2, private=True)
        add_run(session, add_issue(session, 3, repository="example/opened", updated_at=1, private=True))
        add_run(session, add_issue(session, 4, repository="example/opened", updated_at=2))
        add_run(session, add_issue(session, 5, state="deleted"))
        add_run(session, add_issue(session, 6, state="transferred"))
        add_run(session, add_issue(session, 7, state="uninstalled"))
    assert listed(client.get("/")) == listed(client.get("/queue")) == [4]
    assert listed(client.get("/?verdict=out_of_sight", headers=BEARER)) == [7, 6, 5]


def test_a_bad_address_gets_a_page_that_says_so_and_nothing_can_be_posted(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of())
    bad = ["/?page=0", "/?page=x", f"/queue?page={10**30}", "/?verdict=x", f"{ISSUE}{10**30}", "/issues/a%00/b/1"]
    for path in (*bad, f"{ISSUE}/runs/0", f"{ISSUE}/runs/2", f"{RUN}/jobs/2/script", f"{RUN}/jobs/1/logs/1"):
        response = client.get(path)
        assert (response.status_code, "no such page" in response.text) == (404, True), path
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
    assert client.post(RUN).status_code == 405


def test_a_database_that_does_not_answer_gets_a_page_that_says_so(tmp_path):
    with closing(Database.in_file(tmp_path / "missing" / "app.db")) as database, visitor(database) as client:
        response = client.get("/")
    assert (response.status_code, "The database does not answer" in response.text) == (503, True)


def test_the_app_serves_its_own_runs_behind_the_token_of_its_settings_and_never_logs_it(serve):
    app = serve(dashboard_token=TOKEN, **ACTIONS)
    World(app).open()
    with app.database() as database, database.write() as session:
        session.execute(update(Issue).values(private=True))
    run = re.search(r'class="title" href="([^"]+)', app.http.get("/", headers=BEARER).text)[1] + "/runs/1"
    assert "Reproducible on" in words(app.http.get(run, headers=BEARER))
    assert app.http.get(f"{run}/jobs/1/logs/1", headers=BEARER).text == "1/100000 done\n"
    assert app.http.get(run).status_code == 404
    assert TOKEN not in app.log()


def leak_in(op, nightly="shows"):
    found = {"leaking_op": op, "conditions": Conditions()}
    return result_of(builds=[build("stable", "shows", **found), build("nightly", nightly, **found)])


def test_an_issue_names_the_visible_issues_of_its_repository_that_share_its_signature(database, client):
    with database.write() as session:
        add_run(session, add_issue(session, 1), leak_in("aten::lstm"))
        add_run(session, add_issue(session, 2, "same"), leak_in("aten::lstm"))
        add_run(session, add_issue(session, 3, "another op"), leak_in("aten::linear"))
        add_run(session, add_issue(session, 4, repository="example/other"), leak_in("aten::lstm"))
        add_run(session, add_issue(session, 5, state="transferred"), leak_in("aten::lstm"))
        add_run(session, add_issue(session, 6), leak_in("aten::lstm"), retracted_by="maintainer")
        add_run(session, add_issue(session, 7, HOSTILE, state="closed"), leak_in("aten::lstm", "clear"))
        for number in (8, 9):
            add_run(session, add_issue(session, number, state="closed"), leak_in("aten::lstm"))
    page = client.get(ISSUE)
    assert re.findall(r'<li><a href="/issues/(\S+)">#', page.text) == [f"example/pytorch/{n}" for n in (7, 2, 8, 9)]
    assert "(was fixed, so this may be its return) #2 same #8 A leak (closed)" in words(page)
    assert "<script>" not in page.text


def test_a_leak_that_fell_far_has_a_panel_of_its_own(database, client):
    slower = build("nightly", "shows", rate=2**23 // 150)
    with database.write() as session:
        add_run(session, add_issue(session, 1), result_of(builds=[build("stable", "shows", rate=2**27), slower]))
    assert words(client.get(RUN)).count("without the larger leak") == 1
