"""Searches over builds and programs.

`boundary`, `grid` and `reduction` choose what to try next, with no I/O. `bisect`, `sweep`, `minimize` and `draft`
run the trials, and `running` is their entry point.
"""
