"""Turns a PyTorch MPS bug report into a repro script, a verdict and a comment."""
