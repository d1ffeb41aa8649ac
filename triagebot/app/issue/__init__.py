"""One issue: its rows, its thread, its settings, and which of its programs may run."""
