"""Runs a repro script on builds of torch, in a sandbox. Holds no credentials."""
