"""The fixed sentences in which a verdict is told."""
