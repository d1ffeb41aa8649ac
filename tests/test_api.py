import re
import subprocess
import sys
from pathlib import Path

import pytest

import triagebot
from tests import toy_torch

ROOT = Path(__file__).parents[1]
REPORT = """# MPS memory leak in a loop

```python
import torch
for _ in range(100_000):
    torch.op(device="mps")
```
"""


def test_every_public_name_exists_and_is_documented():
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text()))
    assert [name for name in triagebot.__all__ if not getattr(triagebot, name) or name not in documented] == []


def test_a_report_is_read_run_and_judged(tmp_path):
    (tmp_path / "issue.md").write_text(REPORT)
    old = toy_torch.write_build(tmp_path / "old", "2.5.1", "memory.driver += 500_000")
    new = toy_torch.write_build(tmp_path / "new", "2.6.0")
    spec, steps = triagebot.read_report(tmp_path / "issue.md"), []
    options = triagebot.RunOptions(
        builds=[f"old={old}", f"new={new}"], limits=triagebot.Limits(seconds=2), progress=steps.append
    )

    answer = triagebot.run_report(spec, options)
    answer.save(tmp_path / "out")

    assert answer.verdict.kind == answer.summary()["verdict"] == "fixed_in_stable"
    assert steps and (tmp_path / "out" / "comment.md").read_text() == answer.comment()
    assert (tmp_path / "out" / "repro.py").read_text() == triagebot.render_script(spec)
    assert triagebot.judge_curve(tmp_path / "out" / "curve-old.csv").kind == "leak"


def test_bad_input_raises_the_declared_error(tmp_path):
    with pytest.raises(triagebot.BadInput, match="nowhere"):
        triagebot.read_report(tmp_path / "nowhere.md")


def test_the_command_starts_without_the_slow_libraries():
    program = "import sys, triagebot.cli.main; print(*{'numpy', 'httpx', 'sqlalchemy', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
