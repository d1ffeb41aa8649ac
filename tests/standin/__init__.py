"""A stateful stand-in for GitHub, over real HTTP on loopback. It tests our logic, never GitHub's."""

from tests.standin.github import APP_ID, REPOSITORY, RUNNERS, SECRET, GitHub, private_key
from tests.standin.server import Fault

__all__ = ["APP_ID", "REPOSITORY", "RUNNERS", "SECRET", "Fault", "GitHub", "private_key"]
