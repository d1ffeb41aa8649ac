"""All that the soak test does to an App: GitHub's faults, crashes, and what people do to issues and repositories."""

import random
from collections import Counter
from dataclasses import replace

from tests.app.material import CODE, NO_CODE, NOT_MPS, leak_report
from tests.app.pulls.material import FetchingMac, open_pull
from tests.app.world import Crash
from tests.standin import Fault

COMMENT = "issues/create-comment"
WRITES = (COMMENT, "actions/create-workflow-dispatch")
TICK_SECONDS, WAVES = 20, 20
# What befalls one issue, and one pull request. Each draws the next.
SILENT = ("deleted", "transferred", "already asked", "out of scope", "always 502")
MISHAPS = (
    *("retitled", "closed", "locked", "no artifact", "artifact 404", "too quickly", "comment refused", "gist limited"),
    *("cancel overtakes", "unmute overtakes", "labelled by a person", *SILENT),
)
PULL_MISHAPS = ("locked", "no artifact", "wheel 404", "wheel not fetched", "many claims", "asked again", "outage")


class Storm:
    """It takes the same course every time, but for the order that random ids give."""

    def __init__(self, github, clock, apps):
        self.github, self.clock, self.apps, self.random = github, clock, apps, random.Random(4)
        self.mishaps, self.claims, self.struck = {}, {}, set()
        """`mishaps` is by number, and `claims` has the issue of each pull request."""
        self.crashes, self._commits_until_crash, self._crashes_at_a_write = 0, None, False
        self._mac, self._mac_is_on, self._shut_ticks, self._delivered = FetchingMac(github), True, {}, 0
        self._is_calm, self._is_working, self._pull_at = False, False, {}
        github.runner, github.chaos, github.webhook_url = self._take, self._fault, None
        github.gists.is_limited = lambda: github.gists.refusals < 3 or self._chance(0.3)

    def blow(self, issues, pulls, crashes):
        """Opens the issues and pull requests in twenty waves, between which the repository is shaken."""
        upheavals = {
            2: self._switch_the_mac_off,
            5: lambda: self.github.reinstall(announce=False),
            9: lambda: self.github.rename("pytorch/torch", announce=False),
            13: self._take_the_repository_out,
            17: self._make_it_private_for_a_while,
        }
        for wave in range(WAVES):
            for _ in _share(issues, wave):
                self._open_issue()
            for _ in _share(pulls, wave):
                self._open_pull()
            for _ in _share(crashes, wave):
                self._tick_until_a_crash()
            upheavals.get(wave, self.tick)()
        for pull in self.claims:
            if self._strikes(pull, "asked again"):
                self.github.say(self.claims[pull], f"/repro pr {pull} {self.github.head_of(pull)}")
        self._is_calm = True

    def tick(self, count=1):
        for _ in range(count):
            if self.github.is_granted:
                self._act_as_people()
            self._deliver()
            for app in self.random.sample(self.apps, len(self.apps)):
                self._is_working = True
                try:
                    app.work()
                except Crash:
                    app.restart()
                self._is_working = False
            self.clock.advance(TICK_SECONDS)

    def before_commit(self, _session):
        """Ends the App in place of one of its commits."""
        if self._commits_until_crash is not None and self._is_working:
            self._commits_until_crash -= 1
            if self._commits_until_crash < 0:
                self._commits_until_crash, self.crashes = None, self.crashes + 1
                raise Crash

    def verdicts(self, number):
        return [comment for comment in self.github.bot_comments(number) if "| Build |" in comment]

    def shows_anything(self):
        return any('href="/issues/' in self.apps[0].http.get(page).text for page in ("/", "/queue", "/pulls"))

    def summary(self):
        statuses = Counter(call.status for call in self.github.calls)
        return f"{self.crashes} crashes, {len(self.github.runs)} jobs, answers: {dict(sorted(statuses.items()))}"

    def _tick_until_a_crash(self):
        """Every other one comes just after GitHub has taken a write, which is the worst moment."""
        before = self.crashes
        if before % 2:
            self._crashes_at_a_write = True
        else:
            self._commits_until_crash = self.random.randrange(100)
        while self.crashes == before:
            self.tick()

    def _open_issue(self):
        index = len(self.mishaps) - len(self.claims)
        mishap, report = MISHAPS[index % len(MISHAPS)], leak_report()
        if mishap == "gist limited":
            report = f"{NO_CODE}\nThe code: {self.github.gists.add(CODE)}\n\nPyTorch version: 2.5.1\n"
        report = {"already asked": NO_CODE, "out of scope": NOT_MPS}.get(mishap, report)
        labels = ["fixed"] if mishap == "labelled by a person" else []
        number = self.github.open_issue(report, author=f"reporter{index}", labels=labels)
        self.mishaps[number] = mishap
        if mishap == "already asked":
            self.github.say(number, "Could you share a minimal repro?", author="github-actions[bot]")
        if mishap != "out of scope" and self._chance(0.2):
            self.github.label(number, "module: mps")
        self._strikes(number, "already asked", "out of scope", "always 502")

    def _open_pull(self):
        mishap = PULL_MISHAPS[len(self.claims) % len(PULL_MISHAPS)]
        issue = max(number for number, drawn in self.mishaps.items() if drawn == "retitled")
        claimed = [issue, *range(5001, 5040)] if mishap == "many claims" else [issue]
        pull = open_pull(self.github, "\n".join(f"Fixes #{number}" for number in claimed))
        self.mishaps[pull], self.claims[pull], self._pull_at[self.github.head_of(pull)] = mishap, issue, pull
        self.github.say(pull, f"/repro {self.github.head_of(pull)}")
        self._strikes(pull, "many claims")

    def _switch_the_mac_off(self):
        self._mac_is_on = False
        self._open_issue()
        while not any(run.conclusion == "cancelled" for run in self.github.runs):
            self.tick()
        self._mac_is_on = True

    def _take_the_repository_out(self):
        self.github.grant(False, announce=False)
        self._tick_until_nothing_shows()
        self.github.grant(True, announce=False)

    def _make_it_private_for_a_while(self):
        assert self.shows_anything()
        self.github.make_private(announce=False)
        self._tick_until_nothing_shows()
        self.github.make_private(False, announce=False)

    def _tick_until_nothing_shows(self):
        self.tick(6)  # two rounds
        assert not self.shows_anything()

    def _chance(self, share):
        return not self._is_calm and self.random.random() < share

    def _strikes(self, number, *mishaps):
        """True once for an issue or a pull request that drew one of these."""
        if self.mishaps.get(number) not in mishaps or number in self.struck:
            return False
        self.struck.add(number)
        return True

    def _act_as_people(self):
        github = self.github
        for number in list(self._shut_ticks):
            self._shut_ticks[number] -= 1
            if not self._shut_ticks[number]:
                github.set_state(number, "open")
                del self._shut_ticks[number]
        commands = {"cancel overtakes": ("nightly", "cancel"), "unmute overtakes": ("mute", "unmute")}
        for number in self.mishaps.keys() - self.struck - self.claims.keys():
            if not self.verdicts(number):
                continue
            if self._strikes(number, "retitled"):
                github.change(number, "edited", title="MPS memory leak in nn.Linear", announce=False)
            if self._strikes(number, *commands, "gist limited", "labelled by a person"):
                for command in commands.get(self.mishaps[number], ()):
                    github.say(number, f"/repro {command}")

    def _deliver(self):
        """Delivers each new event up to twice and in any order. A few are lost, for the catch-up to find."""
        new = self.github.events[self._delivered :]
        self._delivered += len(new)
        repeated = [event for event in new for _ in range(self.random.choices((0, 1, 2), (1, 15, 4))[0])]
        self.random.shuffle(repeated)
        for event in repeated:
            self.github.deliver(event, self.random.choice(self.apps).webhook_url)

    def _take(self, run):
        if not self._mac_is_on:
            return None
        wheel = run.job.builds[-1].wheel
        number = self._pull_at[wheel.commit] if wheel else issue_of(run)
        mishap = self.mishaps[number]
        if mishap == "cancel overtakes" and self.verdicts(number):
            return None
        if self._strikes(number, "closed", "locked"):
            self.github.set_state(number, mishap)
            self._shut_ticks[number] = 4
        if self._strikes(number, "deleted", "transferred"):
            self.github.remove(number, mishap, announce=False)
        if self._strikes(number, "no artifact"):
            return {}
        try:
            result = self._mac.result(run.job)
        except ConnectionError:  # the instance lacked the wheel, and GitHub failed on it
            return {"error.txt": "the wheel could not be fetched"}
        if self._strikes(number, "wheel not fetched"):
            missing = replace(result.builds[1], outcome="not_run", version=None, commit=None, memory=None)
            result = result.model_copy(update={"builds": [result.builds[0], missing]})
        return {"result.json": result.model_dump_json()}

    def _fault(self, call):
        if fault := self._fault_of_one(call):
            return fault
        is_write = call.operation in WRITES
        if is_write and self._crashes_at_a_write:
            self._crashes_at_a_write, self._commits_until_crash = False, 0
            return None
        if not self._chance(0.17 if is_write else 0.03):
            return None
        faults = [Fault(502), Fault(502), Fault.web_page()]
        if is_write:
            limit = Fault(self.random.choice([403, 429]), {"Retry-After": 1})
            faults += [Fault(502, after_effect=True), Fault.web_page(after_effect=True), limit]
        return self.random.choice(faults)

    def _fault_of_one(self, call):
        parts = call.path.split("/")
        if call.operation == "issues/get" and self.mishaps.get(int(parts[-1])) == "always 502":
            return Fault(502)
        if call.operation == "pulls/get" and self._strikes(int(parts[-1]), "outage"):
            self.github.fail("actions/list-workflow-runs-for-repo", Fault(502), Fault(404), Fault(403))
        if call.operation == COMMENT and self._strikes(int(parts[-2]), "too quickly"):
            return Fault.too_quickly()
        if call.operation == COMMENT and self._strikes(int(parts[-2]), "comment refused"):
            return Fault(403, message="Resource not accessible by integration")
        if call.operation == "actions/download-artifact":
            owners = {run.id: self._pull_at.get(run.commit) for run in self.github.ci_runs}
            owners |= {run.id: issue_of(run) for run in self.github.runs}
            if self._strikes(owners[int(parts[-2])], "artifact 404", "wheel 404"):
                return Fault(404)
        return None


def _share(total, wave):
    return range(total * wave // WAVES, total * (wave + 1) // WAVES)


def issue_of(run):
    return int(run.inputs["job_id"].split("-")[1])
