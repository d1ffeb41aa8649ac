"""Compares errors and printed output with the report's."""
