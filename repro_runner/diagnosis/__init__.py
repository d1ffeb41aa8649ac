"""Finds the leak in a person's own application, which runs as it is, with no sandbox."""

from repro_runner.diagnosis.command import PythonCommand, read_command
from repro_runner.diagnosis.session import DiagnosisOptions, diagnose

__all__ = ["DiagnosisOptions", "PythonCommand", "diagnose", "read_command"]
