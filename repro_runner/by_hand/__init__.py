"""What `python repro.py` does in a person's hands: trials on their own torch, through the runner's own loop.

A standalone script carries these modules, so they need only Python 3.8 and its standard library.
"""
