"""Drawn leak programs with known answers: no false "fixed", "improved" or "explained", and real fixes are fixed.

`LEAK_DRAWS=300 pytest -m long tests/runner/test_leak_properties.py` draws more. `LEAK_SEED` moves the first seed.
"""

import os
import random
import textwrap
from dataclasses import dataclass

import pytest

from tests import toy_torch
from triagebot.verdict import FIXED

DRAWS, FIRST_SEED = int(os.environ.get("LEAK_DRAWS", "12")), int(os.environ.get("LEAK_SEED", "0"))
KINDS = ("fixed", "one of two", "fixed", "moved", "fixed", "kept")

# The program calls op 1 in its main loop, and op 2 somewhere that is easier to miss.
MAIN_LOOPS = {
    "long": "for step in range(100_000):\n{body}",
    "own length": "for step in range(4000):\n{body}",
    "endless": "step = -1\nwhile True:\n    step += 1\n{body}",
    "epochs": "step = -1\nfor epoch in range(8):\n  for batch in range(500):\n    step += 1\n{body}",
    "function": "def train(step):\n{body}\nfor turn in range(50_000):\n    train(turn)",
}
IN_THE_LOOP = {
    "each step": "torch.op(2)",
    "late": "if step >= {late}:\n    torch.op(2)",
    "late by a flag": "is_warm = step > {late}\nif is_warm:\n    torch.op(2)",
    "late by an expression": "value = torch.op(2) if step > {late} else None",
    "late with no if": "step > {late} and torch.op(2)",
    "late by a phase": "for _ in range(min(step // {late}, 1)):\n    torch.op(2)",
    "late by a stage": "torch.op([0, 0, 0, 2][min(3 * step // {late}, 3)])",
    "at each evaluation": "if step % {period} == {period} - 1:\n    for _ in range(10):\n        torch.op(2)",
}
BEFORE_THE_LOOP = {
    "comprehension": "made = [torch.op(2) for _ in range(300)]",
    "sum": "total = sum(1 if torch.op(2) is None else 0 for _ in range(300))",
    "set-up": "data = []\nfor _ in range(300):\n    data.append((torch.op(2), torch.Tensor(2048)))\n"
    "for row in data:\n    torch.op(0)",
    "thread": "import threading\ndef work():\n    for _ in range(300):\n        torch.op(2)\n"
    "worker = threading.Thread(target=work)\nworker.start()\nworker.join()",
    "pool": "from concurrent.futures import ThreadPoolExecutor\nwith ThreadPoolExecutor(2) as pool:\n"
    "    list(pool.map(lambda _: torch.op(2), range(300)))",
    "constructor": "class Data:\n    def __init__(self):\n        self.rows = []\n        for _ in range(300):\n"
    "            self.rows.append((torch.op(2), torch.Tensor(2048, 'cpu')))\ndata = Data()",
    "generator": "def rows():\n    for _ in range(300):\n        yield torch.op(2)\nmade = list(rows())",
    "short loop": "for _ in range(40):\n    torch.op(2)",
}
LEAKS = {
    "allocated": "memory.allocated += {}",
    "driver": "memory.driver += {}",
    "process": "memory.lost.append(b'x' * {})",
}


@dataclass
class Draw:
    kind: str
    code: str
    builds: dict
    """Each build's fault, and the seconds that a call takes on it."""
    forbidden: tuple


def fault(*leaks):
    """Each leak is an op's number, a counter and the bytes for each call."""
    return "\n".join(f"if size == {op}: {LEAKS[counter].format(size)}" for op, counter, size in leaks) or "pass"


def draw(seed):
    chance, kind = random.Random(seed), KINDS[seed % len(KINDS)]
    place = chance.choice([*IN_THE_LOOP, *BEFORE_THE_LOOP])
    timing = {"late": chance.choice([300, 1200, 2500]), "period": chance.choice([100, 450, 900])}
    before, body = BEFORE_THE_LOOP.get(place, ""), "torch.op(1)\n" + IN_THE_LOOP.get(place, "").format(**timing)
    if kind == "kept":
        before, body = f"history = []\n{before}", f"history.append(torch.Tensor(4096))\n{body}"
    loop = MAIN_LOOPS[chance.choice(list(MAIN_LOOPS))].format(body=textwrap.indent(body, "    "))
    counter, other = chance.sample(list(LEAKS), 2)
    first = (1, counter, chance.choice([10_000, 20_000]))
    second = (2, chance.choice(list(LEAKS)), 200_000 if place == "at each evaluation" else 30_000)
    seconds = chance.choice([0.01, 0.02])
    slower = seconds * chance.choice([1, 1, 3])
    if kind == "fixed":
        stable, nightly, forbidden = fault(*chance.choice([[first], [second], [first, second]])), fault(), ()
    elif kind == "one of two":
        stable, nightly, forbidden = fault(first, second), fault(second), FIXED
    elif kind == "moved":  # most of it goes, and as much comes on another counter or from a later step
        remainder = [(1, counter, first[2] // 10), (2 if "late" in place else 1, other, first[2])]
        stable, nightly, forbidden = fault(first), fault(*remainder), (*FIXED, "improved")
    else:
        stable, nightly, forbidden = fault(second), fault(second), (*FIXED, "improved")
    builds = {"stable": (stable, seconds), "nightly": (nightly, slower)}
    return Draw(kind, f"{before}\n{loop}\n", builds, (*forbidden, "explained"))


@pytest.mark.long
def test_drawn_programs_get_no_false_verdict_and_real_fixes_are_fixed(investigate_on, tmp_path):
    versions, false, fixes = {"stable": "2.6.0", "nightly": "2.7.0.dev20250125"}, {}, {}
    for seed in range(FIRST_SEED, FIRST_SEED + DRAWS):
        drawn = draw(seed)
        pythons = {
            name: toy_torch.write_build(tmp_path / f"{name}-{seed}", versions[name], body, op_seconds=seconds)
            for name, (body, seconds) in drawn.builds.items()
        }
        run = investigate_on("leak", drawn.code, pythons, limits={"seconds": 60})
        story = (run.verdict, run.stable.outcome, run.stable.reason, run.nightly.outcome, run.nightly.reason, drawn)
        if run.verdict in drawn.forbidden:
            false[seed] = story
        if drawn.kind == "fixed":
            fixes[seed] = story
    missed = {seed: story for seed, story in fixes.items() if story[0] not in FIXED}
    print(f"{DRAWS} draws: {len(false)} false, and {len(missed)} of {len(fixes)} real fixes missed", false, missed)
    assert not false
    assert len(missed) <= 0.05 * len(fixes), missed
