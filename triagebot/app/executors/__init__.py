"""Executors take a Job to a machine and bring the Result back."""
