"""While the App works through a burst of 500 new reports, `/repro help` may take 3 times as long as when it is idle.

It is measured with GitHub's second between writes, which is most of the idle time, and again without it.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, select

from tests.app.material import CODE, NOT_MPS, Mac, leak_report
from tests.standin import RUNNERS, GitHub
from tests.standin.served import Served
from triagebot.store.tables import Issue, Run

REPORTS, COMMANDS, BAR = 500, 11, 3


def help_seconds(github, number, pause=0.1):
    """Returns the median time from the comment to the answer."""
    times = []
    for _ in range(COMMANDS):
        before, began = github.issues[number]["comments"], time.perf_counter()
        github.say(number, "/repro help")
        while github.issues[number]["comments"] < before + 2:
            time.sleep(0.005)
        times.append(time.perf_counter() - began)
        time.sleep(pause)
    return statistics.median(times)


def idle_and_in_the_burst(folder, write_interval):
    settings = {"runner_repository": RUNNERS, "write_interval_seconds": write_interval}
    with closing(GitHub()) as github, closing(Served(github, folder, **settings).start()) as app:
        github.checks_replies, github.runner = False, Mac()
        number, pause = github.open_issue(NOT_MPS, announce=False), write_interval + 0.1
        for index in range(REPORTS):
            github.open_issue(leak_report(CODE.replace("5000", str(5000 + index))), author=f"reporter{index}")
        burst, github.webhook_url = list(github.events), app.webhook_url
        github.deliveries.clear()  # or the catch-up would find them
        idle = help_seconds(github, number, pause)
        for event in burst:
            github.deliver(event, app.webhook_url)
        during = help_seconds(github, number, pause)
        (answered,) = app.rows(select(func.count()).where(Issue.verdict_run_id.is_not(None)))
        (read,) = app.rows(select(func.count(Run.id)))
        assert any(app.metric("triagebot_oldest_seconds").values()), "the burst ended too soon"
    print(f"{write_interval} s between writes: {idle:.3f} s idle, {during:.3f} s in the burst: ", end="")
    print(f"{during / idle:.1f} times (bar: {BAR}); by then {read} reports were read, and {answered} judged")
    return idle, during


def main():
    with tempfile.TemporaryDirectory() as scratch:
        results = [idle_and_in_the_burst(Path(scratch, str(seconds)), seconds) for seconds in (1, 0)]
    return 0 if all(during <= BAR * idle for idle, during in results) else 1


if __name__ == "__main__":
    sys.exit(main())
