from contextlib import ExitStack, closing

import pytest
from sqlalchemy import select

from tests.app.material import Mac, leak_report
from tests.standin import RUNNERS, GitHub
from tests.standin.gists import Gists
from tests.standin.served import HURRIED, Served, eventually
from triagebot.store.tables import Issue, Run

ACTIONS = {**HURRIED, "runner_repository": RUNNERS}


class World:
    """A served App and its GitHub. Each action returns once the App has done all that it led to."""

    def __init__(self, app):
        self.app, self.github, self.mac = app, app.github, Mac()
        self.github.runner, self._earlier_runs = self.mac, len(self.github.runs)

    def open(self, report=None, **options):
        number = self.github.open_issue(report or leak_report(), **options)
        self.app.settle()
        return number

    def say(self, number, body, **options):
        """Returns the bot's new comments."""
        before = len(self.github.bot_comments(number))
        self.last_comment = self.github.say(number, body, **options)
        return self.comments(number)[before:]

    def comments(self, number):
        self.app.settle()
        return self.github.bot_comments(number)

    def comment_arrives(self, number, count=1):
        """For what the App does in a later round, which `settle` does not wait for."""
        eventually(lambda: len(self.github.bot_comments(number)) >= count, seconds=60)
        return self.comments(number)

    def issue(self, number):
        (row,) = self.app.rows(select(Issue).filter_by(number=number))
        return row

    def configure(self, text):
        self.github.files[".github/triagebot.yml"] = text

    def runs(self, number):
        return self.app.rows(select(Run).join(Issue).where(Issue.number == number).order_by(Run.id))

    @property
    def dispatched(self):
        return self.github.runs[self._earlier_runs :]


def started(github, folder, *arguments, **settings):
    """An App with runners can be reached by them, unless the test says `public_url=None`."""
    app = Served(github, folder, *arguments, **settings)
    if settings.get("runner_repository") and "public_url" not in settings:
        app.environment["TRIAGEBOT_PUBLIC_URL"] = app.url
    return app.start()


@pytest.fixture(scope="package")
def shared_app(tmp_path_factory):
    with closing(GitHub()) as github, closing(started(github, tmp_path_factory.mktemp("app"), **ACTIONS)) as app:
        github.webhook_url = app.webhook_url
        yield app


@pytest.fixture
def world(shared_app):
    """One App serves most tests, each on issues of its own, because a start takes seconds."""
    yield World(shared_app)
    github = shared_app.github
    github.reset()
    github.runner = Mac()
    shared_app.settle()
    violations, github.violations = github.violations, []
    assert violations == []


@pytest.fixture
def github():
    with closing(GitHub()) as github:
        yield github
    assert github.violations == []


@pytest.fixture
def gists(tmp_path):
    with closing(Gists(tmp_path)) as gists:
        yield gists


@pytest.fixture
def serve(github, tmp_path):
    """Starts an App of the test's own, which receives the webhook."""
    with ExitStack() as stack:

        def serve(*arguments, name="app", **settings):
            app = stack.enter_context(closing(started(github, tmp_path / name, *arguments, **settings)))
            github.webhook_url = app.webhook_url
            return app

        yield serve
