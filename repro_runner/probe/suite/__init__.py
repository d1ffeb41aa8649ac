"""Runs PyTorch's own tests and op samples."""
