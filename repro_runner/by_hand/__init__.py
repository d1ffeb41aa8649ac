"""What `python repro.py` does in a person's hands: trials on their own torch, judged by the runner's examiners.

`repro_runner.carrying` copies this code, and the rules that it calls, into the script. So all of that has to run on
Python 3.8 with the standard library alone, apart from numpy for memory curves.
"""
