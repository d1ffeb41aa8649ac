"""Imports torch ahead of a trial, waits for the trial's flags, and then becomes `python repro.py FLAGS`.

This file is copied and run by itself. Its one argument is the variables to set before the import, as JSON.
"""

from __future__ import annotations

import gc
import json
import os
import sys
import time
from pathlib import Path
from types import ModuleType

FLAGS_FILE, SCRIPT_FILE = "flags.json", "repro.py"
POLL_SECONDS = 0.01


def stand_by() -> None:
    os.environ.update(json.loads(sys.argv[1]))
    gc.disable()  # as in the script, for a quicker import
    __import__("torch")
    gc.freeze()
    gc.enable()
    while not Path(FLAGS_FILE).exists():
        time.sleep(POLL_SECONDS)
    sys.argv = [SCRIPT_FILE, *json.loads(Path(FLAGS_FILE).read_text("utf-8"))]
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = SCRIPT_FILE
    exec(compile(Path(SCRIPT_FILE).read_bytes(), SCRIPT_FILE, "exec", dont_inherit=True), vars(script))


if __name__ == "__main__":
    stand_by()
