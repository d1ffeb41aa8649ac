"""Runs a stranger's program where it can do no harm, within limits on time, memory, processes and disk."""

from repro_runner.records.repro import Exit
from repro_runner.sandbox.base import Sandbox
from repro_runner.sandbox.choice import choose_sandbox
from repro_runner.sandbox.command import Command
from repro_runner.sandbox.folders import read_untrusted, scratch_folder
from repro_runner.sandbox.selftest import self_test

__all__ = ["Command", "Exit", "Sandbox", "choose_sandbox", "read_untrusted", "scratch_folder", "self_test"]
