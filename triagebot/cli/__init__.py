"""The `triagebot` command: `main` declares the subcommands, and the other modules do their work."""
