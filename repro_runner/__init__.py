"""Runs a repro script on builds of torch, in a sandbox. Holds no credentials."""

from repro_runner.compatibility import keep_former_names

keep_former_names()
