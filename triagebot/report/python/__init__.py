"""A stranger's Python, recognised and parsed but never run."""
