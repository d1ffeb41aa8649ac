"""Checking a pull request: from the command, through the wait for its wheels, to its one comment."""
