"""What the dashboard says of the checks of pull requests."""

import pytest
from sqlalchemy import select

from repro_runner.records.claims import Claim, DisabledTest
from tests.app.dashboard.material import (
    BEARER,
    HOSTILE,
    ISSUE,
    add_check,
    add_issue,
    add_run,
    badges,
    result_of,
    words,
)
from triagebot.store.tables import Verification

PULL = "/pulls/example/pytorch/50"
FIXES = ("fixes", "it is gone on the head")


def issue_and_pull(session):
    issue = add_issue(session, 1)
    add_run(session, issue, result_of())
    return issue, add_issue(session, 50, "Free the workspace", is_pull=True)


def about_pulls(response):
    return words(response).rpartition("Pull requests")[2].partition(" Runs ")[0]


def test_an_issue_shows_the_newest_check_of_each_pull_request(database, client):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        add_check(session, pull, "a", {issue: ("does_not_fix", "it still shows")})
        add_check(session, pull, "b", {issue: FIXES})
    page = client.get(ISSUE)
    checks = about_pulls(page)
    assert "#50 at bbbbbbb" in checks and checks.endswith("fixes") and "aaaaaaa" not in checks
    assert "#50 at aaaaaaa" in words(page) and "outdated" in badges(page)
    assert "against its base at ccccccc" in words(client.get(f"{ISSUE}/runs/3"))
    assert "at aaaaaaa" not in words(client.get("/pulls")) and "it still shows" in words(client.get(PULL))


@pytest.mark.parametrize("is_asked_again", [False, True])
def test_after_a_push_no_page_shows_the_old_commits_fix_in_green(database, client, is_asked_again):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        add_check(session, pull, "a", {issue: FIXES}, newer_head=None if is_asked_again else "b" * 40)
        if is_asked_again:
            add_check(session, pull, "b", state="declined", note="no wheels: none_coming")
    for path in (ISSUE, f"{ISSUE}/runs/2", PULL, "/pulls", "/?q=50"):
        page = client.get(path)
        assert "bbbbbbb" in words(page) and 'fixes"' not in page.text, path
    assert "it is gone on the head" in about_pulls(client.get(ISSUE))


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"state": "waiting", "note": "CI is building a wheel"}, "CI is building a wheel"),
        ({"state": "declined", "note": "no wheels: expired"}, "Its wheel has expired"),
        ({"state": "declined", "doubt": "changed"}, "changed after the command"),
        ({"state": "failed", "note": HOSTILE}, "<script>"),
    ],
)
def test_a_check_that_ran_nothing_is_shown_with_its_reason(database, client, fields, said):
    with database.write() as session:
        _, pull = issue_and_pull(session)
        add_check(session, pull, "a", issue_numbers=[1], **fields)
        add_issue(session, 2)
    for path in (ISSUE, PULL, "/pulls"):
        page = client.get(path)
        assert said in words(page) and fields["state"] in badges(page) and "<script>" not in page.text
    assert (said in words(client.get("/queue"))) == (fields["state"] == "waiting")
    assert "#50" not in words(client.get("/issues/example/pytorch/2"))


def test_cannot_tell_gives_the_reason_that_was_posted_and_folds_its_table_away(database, client):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        add_check(session, pull, "a", {issue: ("cannot_tell", "its torch reports `<b>`")})
    for path in (ISSUE, PULL, f"{ISSUE}/runs/2"):
        page = client.get(path)
        assert "its torch reports <code>&lt;b&gt;</code>" in page.text and "cannot_tell" in badges(page)
    assert "badge clear" in page.text and "badge clear" not in page.text.partition("<details>")[0]


def test_a_pull_request_is_found_by_its_number_address_or_title_and_linked_to(database, client):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        add_check(session, pull, "a", {issue: FIXES})
        add_check(session, issue, "d", repository="other/torch", number=7, state="waiting")
    for query in ("50", "#50", "https://github.com/example/pytorch/pull/50/files", "WORKSPACE"):
        assert f'href="{PULL}"' in client.get("/", params={"q": query}).text
    assert PULL not in client.get("/?q=51").text
    for path in ("/issues/50", "/issues/Example/pytorch/50"):
        assert client.get(path).headers["location"] == PULL
    for repository, number in (("example/pytorch", 50), ("other/torch", 7)):
        for path in (ISSUE, f"/pulls/{repository}/{number}"):
            assert f'href="https://github.com/{repository}/pull/{number}"' in client.get(path).text
    assert f'href="{PULL}"' in client.get(f"{ISSUE}/runs/2").text


def test_a_check_follows_a_renamed_repository_and_says_nothing_of_an_issue_that_left(database, client):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        gone = add_issue(session, 2, state="transferred")
        add_check(session, pull, "a", {issue: FIXES, gone: ("does_not_fix", "secret")}, repository="former/name")
    assert "it is gone" in words(client.get(PULL)) and "secret" not in client.get(PULL).text
    assert "secret" in client.get(PULL, headers=BEARER).text


def test_the_script_of_a_pull_requests_tests_can_be_had(database, client):
    with database.write() as session:
        issue, pull = issue_and_pull(session)
        add_check(session, pull, "a", {issue: FIXES})
        spec = {"runnable": False, "symptom": "disabled_test"}
        run = add_run(session, issue, kind="pull_tests", spec=spec, verification=session.scalar(select(Verification)))
        session.flush()
        (job,) = run.executions
        test = DisabledTest(name="test_lstm_is_freed", suite="TestMPS", commit="a" * 40)
        job.job = job.job.model_copy(update={"claim": Claim(test=test)})
        add_run(session, issue, spec={"runnable": False})
    assert f'href="{ISSUE}/runs/3/script"' in client.get(f"{ISSUE}/runs/3").text
    assert "test_lstm_is_freed" in client.get(f"{ISSUE}/runs/3/script").text
    assert "judges itself" not in words(client.get(f"{ISSUE}/runs/4"))
