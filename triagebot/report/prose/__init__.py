"""What can be read from a report's sentences."""
