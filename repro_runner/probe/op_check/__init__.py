"""Checks each op on the device against the CPU and float64."""
