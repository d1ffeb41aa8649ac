"""What `triagebot diagnose` runs inside a person's own application. Its source is never read or rewritten."""
