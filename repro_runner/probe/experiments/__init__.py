"""Runs the program with one of its own possible mistakes taken out."""
