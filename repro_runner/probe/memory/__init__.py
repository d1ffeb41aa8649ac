"""Samples memory in the program's loops."""
