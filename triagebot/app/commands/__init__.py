"""The `/repro` commands."""
