"""Job and Result: all that crosses between the bot and a runner.

A Result holds text that a stranger's program printed, so every string and list in it has a size limit.
Both are stored, so a new field needs a default.
"""
