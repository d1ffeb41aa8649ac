"""Nothing lost and nothing twice: once the faults stop, each open report has its one comment."""

import time
from contextlib import nullcontext

import pytest
from sqlalchemy import select

from tests.app.conftest import ACTIONS
from tests.app.storm import MISHAPS, SILENT, Storm
from tests.standin.postgres import new_database
from tests.standin.served import eventually
from triagebot.store.tables import Issue, RecurringTask, Run

SETTINGS = {
    **ACTIONS,
    "lease_seconds": 3,
    "catch_up_seconds": 1,
    "poll_seconds": 1,
    "repair_seconds": 0.5,
    "runner_wait_seconds": 2,
    "comment_grace_seconds": 3,
    "dispatch_grace_seconds": 3,
}


@pytest.mark.long
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
@pytest.mark.parametrize(("issues", "kills"), [(len(MISHAPS), 2), (200, 20)])
def test_every_open_report_ends_with_one_comment(github, gists, serve, database, issues, kills):
    github.has_runner_app, github.listing_lag = True, 0.3
    github.files[".github/triagebot.yml"] = "verdict_labels: {reproducible: confirmed, fixed_in_nightly: fixed}"
    patience = 180 + 5 * issues
    with new_database() if database == "postgresql" else nullcontext() as url:
        # With PostgreSQL there are two instances, and GitHub is an Enterprise Server.
        settings = SETTINGS | {"database_url": url, "github_api_url": github.enterprise_url if url else github.url}
        names = ("one", "two") if url else ("one",)
        apps = [serve("--poll", name=name, environment=gists.environment, **settings) for name in names]
        github.webhook_url, began = None, time.monotonic()
        with github.lock:  # so that no poll sees half of it
            storm = Storm(github, gists, issues, kills)
            storm.begin(apps)
        eventually(storm.blow, patience)
        eventually(lambda: not _differences(storm, apps[0]), patience, otherwise=lambda: _differences(storm, apps[0]))
        calm = time.time()
        eventually(
            lambda: apps[0].rows(
                select(RecurringTask.id).where(RecurringTask.name == "repair", RecurringTask.cursor > calm)
            )
        )
        apps[0].settle()
        print(f"{time.monotonic() - began:.0f} s, {storm.summary()}")

        assert _differences(storm, apps[0]) == {}
        judged = apps[0].rows(select(Issue.number).join(Run).where(Run.verdict_kind == "reproducible"))
        for app in apps:
            app.stop()

    assert len(judged) == len(set(judged))
    assert len({run.inputs["job_id"] for run in github.runs}) == len(github.runs)
    assert all(len(comments) == len(set(comments)) for comments in map(github.bot_comments, storm.mishaps))
    assert storm.kills == kills and gists.refusals and all(app.events("job_started") for app in apps)


def _differences(storm, app):
    """The issues that are not as they should be."""
    github, rows = storm.github, {issue.number: issue for issue in app.rows(select(Issue))}
    unfinished = app.rows(select(Issue.number).join(Run).where((Run.state == "running") | (Run.repair_at > 0)))
    wrong = {}
    for number, mishap in storm.mishaps.items():
        row, comments = rows.get(number), github.bot_comments(number)
        if mishap in ("deleted", "transferred"):
            is_right = not comments and row.state == mishap
        elif mishap in SILENT:
            is_right = not comments
        else:
            answers = {"cancel overtakes": (2, 3), "unmute overtakes": (2, 3)}.get(mishap, (1,))
            is_right = (
                len(storm.verdicts(number)) == 1
                and len(comments) in answers
                and ("fixed" in github.labels(number)) == (mishap == "labelled by a person")
                and "confirmed" in github.labels(number)
                and (row.state, row.muted, row.private) == ("open", False, False)
                and (row.repository, row.title) == (github.name, github.issues[number]["title"])
                and number not in unfinished
            )
        if not is_right:
            wrong[number] = (mishap, row and row.state, [comment[:40] for comment in comments], github.labels(number))
    return wrong
