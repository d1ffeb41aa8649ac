"""A search's finding in words, JSON and pictures, with no I/O."""
