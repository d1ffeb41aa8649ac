"""The bot's side of each search, with no I/O.

A search has one module here, named after its kind, which holds its `SearchDefinition`. The other modules are shared.
"""
