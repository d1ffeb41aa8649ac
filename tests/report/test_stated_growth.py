"""How much a report says is lost. A leak that is far smaller is not the reported one."""

import pytest

from tests.report.material import fenced, read
from triagebot.sources import load_spec

MB = 2**20
REPORT = """# MPS memory leak

{words}

```python
import torch
x = torch.ones(8, device="mps")
for step in range(1000):
    x.relu()
```
"""


@pytest.mark.parametrize(
    ("words", "per_step", "total"),
    [
        ("Memory grows by about 450 MB during one generation.", None, 450 * MB),
        ("Memory climbs from 40 MB to 3 GB.", None, 3072 * MB),
        ("Our real job leaks 30 GB. This script leaks 20 MB.", None, 20 * MB),
        ("Memory grows by 5 MB per step, and rises to 5 GB.", 5 * MB, None),
        ("Memory grows by 500 MB in 1,000 steps.", MB / 2, None),
        ("Memory grows by 50 MB per epoch.", 50 * MB, 50 * MB),
        ("Memory grows by 200 MB an hour.", None, None),
        ("Memory leaks on my Mac, which has 16 GB.", None, None),
    ],
)
def test_a_size_is_read_for_a_step_or_for_the_whole_program(tmp_path, words, per_step, total):
    path = tmp_path / "report.md"
    path.write_text(REPORT.format(words=words))
    spec = load_spec(str(path))
    assert (spec.bytes_per_iteration, spec.grown_bytes) == (per_step, total)


@pytest.mark.parametrize(("statement", "total"), [("torch.ones(2, device='mps')", 2**30), ("trainer.fit()", None)])
def test_the_programs_own_out_of_memory_error_says_how_much_it_gained_at_least(statement, total):
    code = "import torch\nfor _ in range(1000):\n    torch.ones(2, device='mps')"
    error = "MPS backend out of memory (MPS allocated: 1.00 GB, other allocations: 9.00 GB, max allowed: 10.00 GB)."
    frame = f'  File "a.py", line 3, in <module>\n    {statement}'
    log = f"Traceback (most recent call last):\n{frame}\nRuntimeError: {error}"
    assert read(fenced(code) + fenced(log, ""), "MPS runs out of memory").grown_bytes == total
