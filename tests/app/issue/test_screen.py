import re

import pytest

from tests.app.material import REPORTS
from triagebot.app.issue.screen import code_hash, objections
from triagebot.report import parse
from triagebot.report.spec import ReproSpec
from triagebot.report.thread import Thread


@pytest.mark.parametrize(
    "code",
    [
        "import os, psutil\nprint(psutil.Process(os.getpid()).memory_info().rss)",
        "import resource\nresource.getrusage(resource.RUSAGE_SELF).ru_maxrss",
        "import argparse, gc, platform, sys, time\nprint(platform.system(), sys.argv, file=sys.stderr)",
        "import os\nos.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'",
        "import torch\nmodel = torch.compile(torch.nn.Linear(1, 1)).eval()\nmodel.load_state_dict({})",
        "class Net(Base):\n    def __init__(self):\n        super().__init__()\nif __name__ == '__main__':\n    Net()",
        "def forward(input):\n    return input + 1",
        "import torch\nops = ['add', 'mul']\nfor op in ops:\n    getattr(torch, op)(1, 2)",
        "from timeit import timeit\ntimeit('x.unique()', number=3, globals=globals())",
        "import timeit\ndef once(): pass\ntimeit.timeit(once)\ntimeit.repeat(lambda: once())",
        "from torch.utils.data import DataLoader\nDataLoader([], num_workers=4)",
        "import inspect\nprint(inspect.signature(print), inspect.currentframe().f_lineno)",
        "import torch\nPATH = 'model.pt'\ntorch.save({}, PATH)\ntorch.load(PATH, map_location='mps')",
        "import io, torch\nb = io.BytesIO()\ntorch.save({}, b)\nb.seek(0)\ntorch.load(b)",
        "import timm\nfrom transformers import AutoModel, pipeline\nAutoModel.from_pretrained('gpt2')",
        "from __future__ import annotations\nfrom torch import *",
    ],
)
def test_an_ordinary_repro_passes(code):
    assert objections(ReproSpec(code=code)) == []


@pytest.mark.parametrize(
    ("code", "objection"),
    [
        ("import socket", "imports socket"),
        ("def f():\n    import subprocess as s", "imports subprocess"),
        ("from urllib.request import urlopen", "imports urllib"),
        ("from . import sibling", "imports"),
        ("from os import system", "imports os.system"),
        ("from os import *", "imports os.*"),
        ("import os as o\no.system('true')", "os.system"),
        ("import os\nalias = os", "uses os"),
        ("import sys\nsys.modules['os']", "sys.modules"),
        ("import platform\nplatform.os.system('true')", ".os"),
        ("open('f')", "open"),
        ("reader = open", "open"),
        ("eval('1')", "eval"),
        ("exec('1')", "exec"),
        ("__import__('os')", "__import__"),
        ("globals()['x']", "globals"),
        ("().__class__.__base__.__subclasses__()", "__subclasses__"),
        ("import torch\ntorch.load('f')", "load"),
        ("import torch\ntorch.hub.list('a/b')", "torch.hub"),
        ("from torch.utils import cpp_extension", "cpp_extension"),
        ("import numpy as np\nnp.zeros(1).tofile('f')", "tofile"),
        ("import psutil\npsutil.Process(1).kill()", "kill"),
        ("import torch\ngetattr(torch, 'hub')", "torch.hub"),
        ("import torch\nfor name in ('add', 'load'):\n    getattr(torch, name)", "load"),
        ("import torch\ngetattr(torch, 'lo' + 'ad')", "computed name"),
        ("import torch\nname = 'lo'\nname += 'ad'\ngetattr(torch, name)", "computed name"),
        ("import timeit\ntimeit.timeit('import socket')", "imports socket"),
        ("import timeit\ntimeit.timeit('op' + 'en(1)')", "computed string"),
        ("DataLoader([], num_workers=400)", "num_workers"),
        ("import torch\ntorch.save(1, '../m.pt')", "save"),
        ("import torch\ntorch.save(1, '/etc/m.pt')", "save"),
        ("import torch\ntorch.save(1, 'einops.py')", "save"),
        ("import torch\ntorch.save(1, name())", "save"),
        ("import torch\nwrite = torch.save", "save"),
        ("import torch\ntorch.load('m.pt', pickle_module=other)", "load"),
        ("import io, torch\ntorch.load(io.BytesIO(b'.'))", "load"),
        ("import io, torch\nb = io.BytesIO(b'.')\ntorch.load(b)", "load"),
        ("import io, torch\nb = io.BytesIO()\nb.write(b'.')\ntorch.load(b)", "load"),
        ("import io, torch\na = b = io.BytesIO()\na.write(b'.')\ntorch.load(b)", "load"),
        ("import numpy\nnumpy.save('m.pt', 1)", "save"),
        ("import inspect\ninspect.getmembers(print)", "getmembers"),
        ("import inspect\ninspect.currentframe().f_globals", "f_globals"),
        ("import inspect\ninspect.signature(f, eval_str=True)", "eval_str"),
        ("AutoModel.from_pretrained('gpt2', trust_remote_code=True)", "trust_remote_code"),
        ("def broken(:", "cannot be read"),
        ("x = " + "(" * 5000, "cannot be read"),
    ],
    ids=lambda text: text[:40],
)
def test_files_network_processes_and_dynamic_code_wait_for_a_maintainer(code, objection):
    assert objection in "; ".join(objections(ReproSpec(code=code)))


def test_a_variable_that_loads_other_code_waits_for_a_maintainer():
    spec = ReproSpec(environment={"PYTORCH_ENABLE_MPS_FALLBACK": "1", "DEVICE": "mps", "DYLD_INSERT_LIBRARIES": "x"})
    assert objections(spec) == ["it sets DYLD_INSERT_LIBRARIES"]


def test_only_the_models_of_listed_publishers_run_unasked():
    spec = ReproSpec(models=["gpt2", "Qwen/Qwen2.5-0.5B", "someone/google", "google-fan/bert"])
    assert objections(spec) == [f"it loads {model}, whose publisher is not listed" for model in spec.models[2:]]


def test_the_runnable_sample_reports_pass_unless_they_reach_outside_or_warn_of_a_hang():
    specs = {}
    for path in REPORTS.glob("*.md"):
        title, _, body = path.read_text().partition("\n")
        specs[path.stem] = parse(Thread(title=title[2:], body=body))
    runnable = {name: spec for name, spec in specs.items() if spec.runnable and spec.in_scope}
    assert len(runnable) > 30
    held = [spec for spec in runnable.values() if objections(spec) and not spec.warns_of_system_hang]
    assert [
        spec.title for spec in held if not re.search(r"\b(open|save|load|subprocess|multiprocessing)\b", spec.code)
    ] == []


def test_the_hash_covers_all_that_is_executed_and_nothing_else():
    changes = [{}, {"code": "1"}, {"arguments": ["-x"]}, {"environment": {"A": "1"}}, {"packages": ["scipy"]}]
    assert len({code_hash(ReproSpec(**change)) for change in changes}) == len(changes)
    assert code_hash(ReproSpec(title="Another title")) == code_hash(ReproSpec())
