"""Thread to ReproSpec, with no I/O."""
