"""The App's tables and their migrations."""
