"""Searches over builds and programs. They choose what to try next; their caller runs the trials."""
