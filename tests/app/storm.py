"""All that the soak test does to an App: GitHub's faults, kill -9, and what people do to issues and repositories."""

import random
import threading
import time
from collections import Counter

from tests.app.material import CODE, NO_CODE, NOT_MPS, Mac, leak_report
from tests.standin import Fault

COMMENT = "issues/create-comment"
WRITES = (COMMENT, "actions/create-workflow-dispatch")
# What befalls one issue. Each issue draws the next.
MISHAPS = (
    *("closed", "locked", "no artifact", "artifact 404", "too quickly", "comment refused", "gist limited"),
    *("cancel overtakes", "unmute overtakes", "labelled by a person", "retitled"),
    *("deleted", "transferred", "already asked", "out of scope"),
)
SILENT = MISHAPS[-4:]


class Storm:
    def __init__(self, github, gists, issues, kills):
        self.github, self.gists, self.apps, self.random = github, gists, [], random.Random(4)
        self.mishaps = {}
        for index in range(issues):
            mishap = MISHAPS[index % len(MISHAPS)]
            self.mishaps[self._open(mishap, f"reporter{index}")] = mishap
        self.answerable = [number for number, mishap in self.mishaps.items() if mishap not in SILENT]
        self.kills, self.struck = 0, set()
        self._kills_due = [1.5 * issues * (kill + 0.5) / kills for kill in range(kills)]
        self._lock, self._down, self._delivered = threading.Lock(), None, 0
        self._mac, self._mac_is_on, self._shut_since = Mac(), True, {}
        self._upheavals = self._shake_the_repository()
        self._has_shaken = False

    def begin(self, apps):
        self.apps, self.github.runner, self.github.chaos = apps, self._take, self._fault
        self.gists.is_limited = lambda: self.gists.refusals < 3 or self.random.random() < 0.3

    def blow(self):
        """Moves things on. Returns True once everything has happened, and the faults have stopped."""
        if self._down:
            self._down.start()
            self._down = None
        self._has_shaken = self._has_shaken or next(self._upheavals, True)
        if self.github.is_granted:
            self._act_as_people()
        self._deliver()
        if self._has_shaken and not (self._kills_due or self._shut_since) and self.struck == set(self.mishaps):
            self.github.chaos, self.gists.is_limited = lambda call: None, lambda: False
            return self._down is None
        return False

    def verdicts(self, number):
        return [comment for comment in self.github.bot_comments(number) if "| Build |" in comment]

    def _open(self, mishap, author):
        reports = {
            "gist limited": f"{NO_CODE}\nThe code: {self.gists.add(CODE)}\n\nPyTorch version: 2.5.1\n",
            "already asked": NO_CODE,
            "out of scope": NOT_MPS,
        }
        labels = ["fixed"] if mishap == "labelled by a person" else []
        number = self.github.open_issue(reports.get(mishap, leak_report()), author=author, labels=labels)
        if mishap == "already asked":
            self.github.say(number, "Could you share a minimal repro?", author="github-actions[bot]")
        self.github.label(number, "triaged" if mishap == "out of scope" else "module: mps")
        return number

    def _strikes(self, number, *mishaps):
        """True once for an issue that drew one of these."""
        if self.mishaps.get(number) not in mishaps or number in self.struck:
            return False
        self.struck.add(number)
        return True

    def _shake_the_repository(self):
        """Yields False for as long as it has more to do."""
        github = self.github
        yield from self._until_dispatched(0.1)
        self._mac_is_on = False
        while not any(run.conclusion == "cancelled" for run in github.runs):
            yield False
        self._mac_is_on = True
        yield from self._until_dispatched(0.3)
        github.reinstall(announce=False)
        yield from self._until_dispatched(0.5)
        github.rename("pytorch/torch", announce=False)
        yield from self._until_dispatched(0.7)
        for change, away in ((github.grant, False), (github.make_private, True)):
            change(away, announce=False)
            began = time.monotonic()
            while time.monotonic() < began + 3:
                yield False
            change(not away, announce=False)

    def _until_dispatched(self, share):
        while len({issue_of(run) for run in self.github.runs}) < share * len(self.answerable):
            yield False

    def _act_as_people(self):
        github = self.github
        for number, since in list(self._shut_since.items()):
            if time.monotonic() > since + 4:
                github.set_state(number, "open")
                del self._shut_since[number]
        for number, mishap in self.mishaps.items():
            self._strikes(number, "already asked", "out of scope")
            if number in self.struck or not self.verdicts(number):
                continue
            self.struck.add(number)
            if mishap == "retitled":
                github.change(number, "edited", title="MPS memory leak in nn.Linear", announce=False)
            commands = {"cancel overtakes": ("nightly", "cancel"), "unmute overtakes": ("mute", "unmute")}
            for command in commands.get(mishap, ()):
                github.say(number, f"/repro {command}")

    def _deliver(self):
        """Each new event up to three times and in any order. One that finds its instance down is lost."""
        new = self.github.events[self._delivered :]
        self._delivered += len(new)
        repeated = [event for event in new for _ in range(self.random.randint(1, 3))]
        self.random.shuffle(repeated)
        for event in repeated:
            self.github.deliver(event, self.random.choice(self.apps).webhook_url)

    def _take(self, run):
        number = issue_of(run)
        mishap = self.mishaps[number]
        if not self._mac_is_on or (mishap == "cancel overtakes" and self.verdicts(number)):
            return None
        if self._strikes(number, "closed", "locked"):
            self.github.set_state(number, mishap)
            self._shut_since[number] = time.monotonic()
        if self._strikes(number, "deleted", "transferred"):
            self.github.remove(number, mishap, announce=False)
        return {} if self._strikes(number, "no artifact") else self._mac(run)

    def _fault(self, call):
        if fault := self._fault_of_an_issue(call):
            return fault
        if call.operation in WRITES and self._kill_is_due():
            if self._kill():
                return Fault(502, after_effect=self.kills % 4 < 3)
            return Fault(429, {"Retry-After": 1})  # or the work could end before the last victim is back
        faults = [
            None,
            Fault(502),
            Fault.web_page(),
            Fault(502, after_effect=True),
            Fault.web_page(after_effect=True),
            Fault(self.random.choice([403, 429]), {"Retry-After": 1}),
        ]
        weights = [83, 5, 2, 7, 2, 1] if call.operation in WRITES else [96, 2.7, 1.2, 0, 0, 0.1]
        return self.random.choices(faults, weights)[0]

    def _fault_of_an_issue(self, call):
        if call.operation == COMMENT:
            number = int(call.path.split("/")[-2])
            if self._strikes(number, "too quickly"):
                return Fault.too_quickly()
            if self._strikes(number, "comment refused"):
                return Fault(403, message="Resource not accessible by integration")
        if call.operation == "actions/download-artifact":
            (run,) = [run for run in self.github.runs if f"/{run.id}/" in call.path]
            if self._strikes(issue_of(run), "artifact 404"):
                return Fault(404)
        return None

    def _kill_is_due(self):
        return len(self.github.runs) + len(self.github.comments) >= min(self._kills_due, default=float("inf"))

    def _kill(self):
        """Mostly in the middle of a write, which is the worst moment. The other threads are wherever they are."""
        with self._lock:
            if self._down or not self._kill_is_due():
                return False
            victim = self.apps[self.kills % len(self.apps)]
            victim.kill()
            self._down = victim
            self._kills_due.pop(0)
            self.kills += 1
            return True

    def summary(self):
        statuses = Counter(call.status for call in self.github.calls)
        return f"{self.kills} kills, {len(self.github.runs)} jobs, GitHub's answers: {dict(sorted(statuses.items()))}"


def issue_of(run):
    return int(run.inputs["job_id"].split("-")[1])
