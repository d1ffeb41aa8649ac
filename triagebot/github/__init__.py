"""All that knows GitHub's API."""
