"""The code that runs beside the reporter's program, inside the script.

The script templates inline these modules into one file, which has to run on the Python 3.8 of torch 1.12.
So they import only the standard library, torch and each other (by `from ... import`), and no two of them
define the same top-level name. torch is imported inside functions, once the environment is set.
"""
