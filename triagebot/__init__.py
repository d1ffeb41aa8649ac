"""Turns a PyTorch MPS bug report into a repro script, a verdict and a comment."""

from repro_runner.compatibility import keep_former_names

keep_former_names()
