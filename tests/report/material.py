import tomllib
from pathlib import Path

from triagebot.report import parse
from triagebot.report.thread import Thread

REPORTS = Path(__file__).parent.parent / "reports"
SAMPLES = sorted(path.stem for path in REPORTS.glob("*.toml"))
CODE = 'import torch\nx = torch.ones(3, device="mps")\nprint(x.cumsum(0))\n'
TITLE = "cumsum is wrong on MPS"


def fenced(code, language="python"):
    return f"\n```{language}\n{code.strip(chr(10))}\n```\n"


def read(body, title=TITLE, **fields):
    return parse(Thread(title=title, body=body, **fields))


def sample(name):
    title, _, body = (REPORTS / f"{name}.md").read_text().partition("\n")
    return Thread(title=title.removeprefix("# "), body=body)


def labels(name):
    return tomllib.loads((REPORTS / f"{name}.toml").read_text())
