"""From a build's name to an interpreter with that torch."""

from repro_runner.builds.index import Download
from repro_runner.builds.interpreter import Interpreter, inspect_interpreter
from repro_runner.builds.memray import MemrayStore
from repro_runner.builds.packages import ALLOWED_PACKAGES
from repro_runner.builds.store import BuildStore
from repro_runner.records.repro import Build
from repro_runner.variables import default_folder

__all__ = [
    "ALLOWED_PACKAGES",
    "Build",
    "BuildStore",
    "Download",
    "Interpreter",
    "MemrayStore",
    "default_folder",
    "inspect_interpreter",
]
