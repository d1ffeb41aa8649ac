"""Large things are stored once, and read back whole."""

import io
import random
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from repro_runner.records.base import COUNTERS, MAX_CURVE_POINTS
from repro_runner.records.evidence import Curve
from repro_runner.records.job import Job
from repro_runner.records.requests import BuildRequest
from tests.app.dashboard.material import VERSIONS, add_issue, add_run, build, result_of
from tests.store.sizes import stored_bytes
from triagebot.app.executors.base import MAX_LOG_BYTES, MAX_LOGS, read_output
from triagebot.app.upkeep import prune
from triagebot.settings import Settings
from triagebot.store.tables import Execution, Run

JOB = Job(id="job", symptom="leak", program="pass", builds=[BuildRequest(name="x")])


def noisy_leak(name):
    """With as many points as a curve may have, in every counter, each a few pages off."""
    noise, steps = random.Random(name), list(range(MAX_CURVE_POINTS))
    counters = {each: [16384 * (9000 + 49 * step + noise.randrange(64)) for step in steps] for each in COUNTERS}
    leak = build(name, "shows")
    memory = replace(leak.memory, curve=Curve(line=4, iterations=steps, counters=counters))
    return replace(leak, memory=memory)


def test_a_large_leak_run_takes_under_100_kb_since_its_result_is_stored_once(database):
    with database.write() as session:
        run = add_run(session, add_issue(session, 1), result_of(builds=[*map(noisy_leak, VERSIONS)]))
        session.flush()
        session.refresh(run)
        run.verdict = verdict = run.verdict  # as when a run concludes: after its Result is stored
    sizes = stored_bytes(database)
    assert sizes.total() < 100_000 and sizes["runs.verdict"] < 500
    with database.read() as session:
        assert session.get_one(Run, 1).verdict == verdict


@pytest.mark.parametrize(("log_days", "expired"), [(30, [True, False, False]), (0, [False] * 3)])
def test_old_logs_expire_and_are_told_from_none(database, log_days, expired):
    with database.write() as session:
        for number, (days, logs) in enumerate([(31, {"a.log": "old"}), (29, {"a.log": "new"}), (31, None)]):
            job = {"logs": logs, "finished_at": time.time() - days * 24 * 3600}
            add_run(session, add_issue(session, number), result_of(), job=job)
    prune(SimpleNamespace(database=database, settings=Settings(log_days=log_days)), None)
    with database.read() as session:
        jobs = session.scalars(select(Execution).order_by(Execution.id)).all()
        assert [job.logs_expired for job in jobs] == expired
        assert [job.logs is not None for job in jobs] == [not expired[0], True, False]


def test_logs_that_are_cut_keep_both_ends_and_say_so():
    files = {f"logs/{number:03}.log": b"short" for number in range(MAX_LOGS + 5)}
    files["logs/000.log"] = b"first" + b"." * 40 * 2**20 + b"last"
    logs = read_output(JOB, files, lambda name: io.BytesIO(files[name]), "").logs
    long = logs["000.log"]
    assert long.startswith("first") and long.endswith("last") and "bytes were cut" in long
    assert len(long) < MAX_LOG_BYTES + 100 and logs[f"{MAX_LOGS + 4:03}.log"] == "short"
    assert "5 logs" in logs["left-out.txt"]
