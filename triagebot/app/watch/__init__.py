"""Watching: reruns confirmed bugs when builds or machines change, and follows the commits that claim to fix them."""
