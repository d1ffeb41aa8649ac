"""What the product does for a person: the command line and `import triagebot` are two ways in to these."""
