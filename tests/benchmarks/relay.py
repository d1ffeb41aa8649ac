"""A check whose head has a 300 MB artifact: the App's memory may grow by under 50 MB, and no wheel is fetched twice.

A first, small check warms the App up, so that the growth is the relay's and not that of imports and templates. The
runner streams both links to their end and compares their digests. The same pull request is then checked again.
"""

import os
import sys
import tempfile
import threading
import time
import zipfile
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from tests.app.pulls.material import FIXED, FetchingMac, artifact, built, open_pull
from tests.app.world import ACTIONS, World
from tests.standin import GitHub
from tests.standin.served import Served

MB = 10**6
ARTIFACT_MB, BAR_MB = 300, 50


def write_large_artifact(path, commit):
    path.write_bytes(artifact(commit, FIXED))
    with zipfile.ZipFile(path, "a") as archive, archive.open("artifacts.zip", "w") as member:
        for _ in range(ARTIFACT_MB):
            member.write(os.urandom(MB))
    return path


@contextmanager
def memory_samples(pid):
    """The process's resident memory, now and every 10 ms until the block ends."""
    process, stopping = psutil.Process(pid), threading.Event()
    samples = [process.memory_info().rss]

    def sample():
        while not stopping.wait(0.01):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        stopping.set()
        sampler.join()


def timed_check(world, pull):
    began = time.perf_counter()
    world.say(pull, "/repro")
    return time.perf_counter() - began


def measure(world, folder):
    """Returns the App's memory over both checks, the seconds of each, and all three answers."""
    github, issue = world.github, world.open(announce=False)
    world.say(open_pull(github, f"Fixes #{issue}"), "/repro")
    pull = open_pull(github, f"Fixes #{issue}", head=None)
    head = github.head_of(pull)
    built(github, head, write_large_artifact(folder / "artifact.zip", head))
    with memory_samples(world.app.process.pid) as samples:
        seconds = [timed_check(world, pull) for _ in range(2)]
    return samples, seconds, [run.pull_answer for run in world.runs(issue)]


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(GitHub()) as github,
        closing(Served(github, Path(scratch, "app"), **ACTIONS).start()) as app,
    ):
        world, github.webhook_url = World(app), app.webhook_url
        github.runner = mac = FetchingMac(github)
        samples, seconds, answers = measure(world, Path(scratch))
    growth = (max(samples) - samples[0]) / MB
    most_downloads = max(Counter(github.artifact_downloads).values())
    print(f"relayed {mac.relayed_bytes / MB:.0f} MB in two checks, of {seconds[0]:.1f} s and {seconds[1]:.1f} s")
    print(f"the App's memory grew by {growth:.1f} MB from {samples[0] / MB:.0f} MB (bar: under {BAR_MB})")
    print(f"downloads of any one wheel from GitHub: {most_downloads} (bar: 1); answers: {answers}")
    was_relayed = answers == ["fixes"] * 3 and mac.relayed_bytes > 2 * ARTIFACT_MB * MB
    return 0 if was_relayed and growth < BAR_MB and most_downloads == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
