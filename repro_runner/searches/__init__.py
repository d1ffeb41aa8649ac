"""Searches over builds and programs.

Each search has one module that is named after its kind: `bisect`, `sweep`, `minimize`, `test` and `isolate`. These run
the trials, and `running` is their entry point. `boundary`, `grid` and `reduction` choose what to try next, with no I/O.
"""
