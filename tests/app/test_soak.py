"""Nothing lost and nothing twice: once the faults stop, each open report and each pull request has its one comment."""

from contextlib import contextmanager

import pytest
from sqlalchemy import event, select
from sqlalchemy.orm import Session

from tests.app.material import headline
from tests.app.storm import SILENT, Storm
from tests.app.world import ACTIONS, DAY, World
from triagebot.store.tables import Issue, Run

SETTINGS = {**ACTIONS, "runner_slots": 32, "runner_wait_seconds": 60, "repair_seconds": 60}


@pytest.fixture
def app_database(request):
    return request.getfixturevalue(request.param)


@contextmanager
def crashing(storm):
    event.listen(Session, "before_commit", storm.before_commit)
    try:
        yield
    finally:
        event.remove(Session, "before_commit", storm.before_commit)


@pytest.mark.parametrize(
    ("app_database", "issues", "pulls", "crashes"),
    [
        ("sqlite", 24, 7, 7),  # enough for every mishap
        pytest.param("sqlite", 200, 20, 20, marks=pytest.mark.long),
        pytest.param("postgresql", 200, 20, 20, marks=pytest.mark.long),
    ],
    indirect=["app_database"],
)
def test_every_open_report_and_pull_request_ends_with_one_comment(
    github, clock, serve, app_database, issues, pulls, crashes
):
    settings = {**SETTINGS, "runs_per_day": issues * 7 // 10}
    github.has_runner_app, github.listing_lag, github.page_size, github.checks_replies = True, 10, 20, False
    github.files[".github/triagebot.yml"] = "verdict_labels: {reproducible: confirmed, fixed_in_nightly: fixed}"
    if app_database.engine.dialect.name == "sqlite":
        apps = [serve("--poll", poll_seconds=120, **settings)]
    else:  # two instances, on an Enterprise Server
        apps = [serve(name=name, github_api_url=github.enterprise_url, **settings) for name in ("one", "two")]
    world, storm = World(apps[0]), Storm(github, clock, apps)
    with crashing(storm):
        storm.blow(issues, pulls, crashes)
    storm.tick(10)
    assert apps[0].rows(select(Run).where(Run.state == "held", Run.note.endswith("runs in a day")))
    clock.advance(DAY)
    for _ in range(30):
        storm.tick(3)
        if not _differences(storm, world):
            break
    storm.tick(6)
    print(storm.summary())

    assert _differences(storm, world) == {}
    assert (storm.crashes, storm.struck) == (crashes, set(storm.mishaps)) and github.gists.refusals
    judged = apps[0].rows(select(Issue.number).join(Run).where(Run.verdict_kind == "reproducible"))
    assert len(judged) == len(set(judged))
    assert len({run.inputs["job_id"] for run in github.runs}) == len(github.runs)
    for number, mishap in storm.mishaps.items():
        if mishap in ("deleted", "transferred", "closed"):
            assert world.is_public(number) == (mishap == "closed")


def _differences(storm, world):
    """Returns the issues and pull requests that are not as they should be."""
    github, rows = storm.github, {issue.number: issue for issue in world.app.rows(select(Issue))}
    unfinished = world.app.rows(select(Issue.number).join(Run).where((Run.state == "running") | (Run.retry_at > 0)))
    asked_again = [storm.claims[pull] for pull in storm.claims if storm.mishaps[pull] == "asked again"]
    wrong = {}
    for number, mishap in storm.mishaps.items():
        row, comments = rows.get(number), github.bot_comments(number)
        if number in storm.claims:
            is_right = len(comments) == 1 and f"#{storm.claims[number]} is fixed" in comments[0]
            is_right = is_right and "checking" not in headline(comments[0]) and row.state == "open"
            is_right = is_right and (mishap != "many claims" or "#5039" in comments[0])
        elif mishap in ("deleted", "transferred"):
            is_right = not comments and row.state == mishap
        elif mishap in SILENT:
            is_right = not comments
        else:
            # A cancel that is delivered late leaves its run the time to fail for want of a Mac, and to say so.
            answers = {"cancel overtakes": (1, 2), "unmute overtakes": (1, 2)}.get(mishap, (asked_again.count(number),))
            is_right = (
                len(storm.verdicts(number)) == 1
                and len(comments) - 1 in answers
                and len(set(comments)) == len(comments)
                and ("fixed" in github.labels(number)) == (mishap == "labelled by a person")
                and "confirmed" in github.labels(number)
                and (row.state, row.muted, row.private) == ("open", False, False)
                and (row.repository, row.title) == (github.name, github.issues[number]["title"])
                and number not in unfinished
            )
        if not is_right:
            wrong[number] = (mishap, row and row.state, [comment[:60] for comment in comments], github.labels(number))
    return wrong
