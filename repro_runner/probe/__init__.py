"""The code that runs beside the reporter's program, in the build's own interpreter.

That may be the Python 3.8 of torch 1.12, so these modules import only the standard library, torch and each other.
torch is imported inside functions, once the environment is set.
"""
