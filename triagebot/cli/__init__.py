"""The `triagebot` command: one module for each subcommand."""
