"""Rewrites of the reporter's program. It is parsed here, and never run."""
