"""Decides which trial comes next, and what the trials show."""
