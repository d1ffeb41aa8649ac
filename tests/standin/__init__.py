"""A stateful stand-in for GitHub, on loopback or in-process. It tests our logic, never GitHub's."""

from tests.standin.actions import RUNNERS
from tests.standin.github import SECRET, GitHub, private_key
from tests.standin.installation import APP_ID, RUNNER_APP_ID
from tests.standin.issues import REPOSITORY
from tests.standin.server import Fault

__all__ = ["APP_ID", "REPOSITORY", "RUNNERS", "RUNNER_APP_ID", "SECRET", "Fault", "GitHub", "private_key"]
