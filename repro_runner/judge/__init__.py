"""Decides which trial comes next, and what the trials show.

A standalone script carries these modules, so they need only Python 3.8, and numpy for memory curves.
"""
