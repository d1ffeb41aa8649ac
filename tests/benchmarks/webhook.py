"""1,000 deliveries while a job runs: none may be lost, and their p99 must be under 10 times that of /healthz.

Each sender alternates the two requests, so both meet the same load: the job, and the App working through the
deliveries. Every delivery is a new issue of its own, which the App fetches and parses, and finds out of scope.
"""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path

import httpx
from sqlalchemy import select

from tests.app.material import CODE, NOT_MPS, leak_report
from tests.simulator import make_build
from tests.standin import GitHub
from tests.standin.github import signed_headers
from tests.standin.served import Served, eventually
from triagebot.store.tables import Delivery, Execution

DELIVERIES, SENDERS, BAR = 1000, 4, 10


def send(url, events):
    """Returns the seconds that each webhook took, and those of the /healthz before it."""
    webhook, health = [], []
    with httpx.Client(base_url=url, timeout=10, trust_env=False) as http:
        for event in events:
            headers = signed_headers(event["name"], event["body"], event["guid"])
            began = time.perf_counter()
            http.get("/healthz").raise_for_status()
            between = time.perf_counter()
            http.post("/webhook", content=event["body"], headers=headers).raise_for_status()
            health.append(between - began)
            webhook.append(time.perf_counter() - between)
    return webhook, health


def send_together(url, events):
    with ThreadPoolExecutor(SENDERS) as pool:
        shares = list(pool.map(lambda first: send(url, events[first::SENDERS]), range(SENDERS)))
    return [s for share, _ in shares for s in share], [s for _, share in shares for s in share]


def percentile(seconds, rank):
    return statistics.quantiles(seconds, n=100)[rank - 1] * 1000


def measure(github, app):
    github.webhook_url = app.webhook_url
    long_job = github.open_issue(leak_report(CODE.replace("5000", "10**9")))
    eventually(lambda: app.rows(select(Execution.state)) == ["started"])
    github.webhook_url = None
    for _ in range(DELIVERIES):
        github.open_issue(NOT_MPS)
    github.deliveries.clear()  # or the catch-up would find them
    events = github.events[-DELIVERIES:]

    with get_context("spawn").Pool(1) as elsewhere:  # the stand-in keeps this process busy
        webhook, health = elsewhere.apply(send_together, (app.url, events))
    job_ran_throughout = app.rows(select(Execution.state)) == ["started"]

    github.webhook_url = app.webhook_url
    github.say(long_job, "/repro cancel")
    app.settle(seconds=600)
    done = set(app.rows(select(Delivery.guid).filter_by(state="done")))
    return webhook, health, sum(event["guid"] not in done for event in events), job_ran_throughout


def main():
    with tempfile.TemporaryDirectory() as scratch, closing(GitHub()) as github:
        python = make_build.write_venv(Path(scratch, "build"), "2.6.0", [])
        limits = '{"seconds": 600, "iterations": 100000000}'
        with closing(Served(github, Path(scratch, "app"), f"--build=stable={python}", limits=limits).start()) as app:
            webhook, health, lost, job_ran_throughout = measure(github, app)
    ratio = percentile(webhook, 99) / percentile(health, 99)
    for name, seconds in (("/webhook", webhook), ("/healthz", health)):
        print(f"{name}: p50 {percentile(seconds, 50):.1f} ms, p99 {percentile(seconds, 99):.1f} ms")
    print(f"p99 ratio {ratio:.1f} (bar: under {BAR}); {lost} of {DELIVERIES} lost; job running: {job_ran_throughout}")
    return 0 if ratio < BAR and not lost and job_ran_throughout else 1


if __name__ == "__main__":
    sys.exit(main())
