import subprocess
import sys
import textwrap

import pytest

from tests.report.material import CODE, fenced, read, sample
from triagebot.report import parse

LINES = CODE.splitlines()
FORMS = {
    "no label": fenced(CODE, ""),
    "a wrong label": fenced(CODE, "bash"),
    "tildes": f"~~~\n{CODE}~~~",
    "four backticks": f"````\n{CODE}````",
    "unclosed": f"```python\n{CODE}\nThat is all that I have.",
    "closed by the form": f"```python\n{CODE}\n### Versions\n\n```\ntorch 2.5.0\n```",
    "fences on the code's lines": f"See: ```{CODE.strip()}```",
    "a fence after prose": f"See this: ```python\n{CODE}```",
    "indented": f"See:\n\n{textwrap.indent(CODE, '    ')}\nThanks.",
    "unfenced": f"My code is\n{CODE}and it is wrong",
    "single backticks": f"`{CODE.strip()}`",
    "in a list": f"1. Run\n{textwrap.indent(fenced(CODE), '   ')}",
    "quoted": textwrap.indent(fenced(CODE), "> "),
    "in details": f"<details><summary>code</summary>{fenced(CODE)}</details>",
    "in pre": f"<pre><code>{CODE.replace(chr(34), '&quot;')}</code></pre>",
    "a heredoc": fenced(f"python - <<'EOF'\n{CODE}EOF", "sh"),
    "a file made by cat": fenced(f"cat > a.py <<EOF\n{CODE}EOF\npython a.py", "sh"),
    "python -c": fenced(f"$ python -c '{CODE}'", "console"),
    "a REPL": fenced("\n".join(f">>> {line}" for line in LINES), "pycon"),
    "IPython": fenced("\n\n".join(f"In [{n}]: {line}" for n, line in enumerate(LINES, 1)), ""),
    "numbered lines": fenced("\n".join(f"{n} {line}" for n, line in enumerate(LINES, 1))),
    "typographic quotes": fenced(CODE.replace('"mps"', "\u201cmps\u201d")),
    "no-break spaces": fenced(CODE.replace(" ", "\xa0")),
    "CRLF": fenced(CODE).replace("\n", "\r\n"),
    "pasted output": fenced(f"{CODE}tensor([1., 0., 0.], device='mps:0')"),
    "a pasted traceback": fenced(
        f'{CODE}Traceback (most recent call last):\n  File "a.py", line 3\n    f(x)\nOSError: no'
    ),
    "a hidden template": f"<!-- for example:{fenced('import torch; torch.zeros(1).to(chr(1))')}-->{fenced(CODE)}",
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_program_is_read_however_it_is_pasted(form):
    spec = read(FORMS[form])
    assert (spec.code, spec.runnable) == (CODE, True)


def test_code_that_needs_no_repair_is_kept_to_the_letter():
    code = 'import torch  # é\n\n\nx   = torch.ones( 3,\n\tdevice = "mps" ) ;print(x)\n'
    spec = read(fenced(code))
    assert (spec.code, spec.repairs) == (code, [])


def test_a_transcript_prints_what_the_session_showed():
    session = (
        ">>> import math\n>>> def show(x):\n...     print(x)\n...\n>>> show(1)\n1\n>>> 'a', math.pi > 3\n('a', True)"
    )
    spec = read(fenced(f"{session}\n>>> mth\nNameError: name 'mth' is not defined\n>>> [2]\n[2]"), "Wrong")
    printed = subprocess.run([sys.executable, "-c", spec.code], capture_output=True, text=True, check=True).stdout
    assert printed == spec.output + "\n" == "1\n('a', True)\n[2]\n"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("lead", ["This works:", "Workaround:", "No error with a copy:", "For comparison:"])
def test_a_control_is_passed_over_wherever_it_stands(lead, order):
    parts = [f"{lead}{fenced(CODE.replace('x.cumsum', 'x.clone().cumsum'))}", f"And with a view:{fenced(CODE)}"]
    assert read("\n".join(parts[::order])).code == CODE


def test_a_sentence_between_two_blocks_is_shared_out_between_them():
    control = CODE.replace("3", "2")
    assert read(f"{fenced(control)}is fine, but{fenced(CODE)}").code == CODE
    assert read(f"{fenced(CODE)}fails, while{fenced(control)}works.").code == CODE


def test_praise_of_the_cpu_does_not_make_the_repro_a_control():
    assert read(f"MPS is off, while the CPU is fine.{fenced(CODE)}It is in{fenced('self.sum(y)')}").code == CODE


def test_a_control_cell_is_left_out_of_a_notebook():
    code = parse(sample("leak-linear-notebook-cells")).code
    assert "torch.rand(64, 5, 256, 256)" in code
    assert "torch.ones(64, 2, 256, 256)" not in code


def test_blocks_that_are_needed_together_are_joined():
    blocks = ["import torch\ntensor = torch.ones(2)", "b = torch.ones(2, device='mps')", "print(b + tensor.to('mps'))"]
    assert read("then".join(map(fenced, blocks))).code == "\n\n".join(blocks) + "\n"


def test_a_definition_further_down_is_moved_up():
    main, helper = "import torch\nprint(twice(torch.ones(1).to('mps')))", "def twice(x):\n    return x * 2"
    assert read(f"{fenced(main)}where{fenced(helper)}").code == f"{helper}\n\n{main}\n"


def test_a_line_that_is_quoted_from_the_program_does_not_run_twice():
    assert read(f"{fenced(CODE)}The wrong line is{fenced(LINES[-1])}").code == CODE


def test_another_bug_in_a_variant_does_not_displace_the_titled_one():
    variant = fenced(CODE.replace("(0)", "(0, dtype=torch.half)")) + fenced("TypeError: no half on MPS", "")
    spec = read(f"{fenced(CODE)}{fenced('tensor([1., 0., 0.])', '')}I also saw{variant}")
    assert (spec.code, spec.symptom, spec.error_type) == (CODE, "wrong_result", None)


@pytest.mark.parametrize(
    ("code", "missing"),
    [
        ("import torch\nmodel(batch.to('mps'))", "the definition of model, batch"),
        ("import torch\nx = ...\nprint(x.to('mps'))", "the code that ... stands for"),
        ("import torch\nfrom utils import f\nf(torch.ones(1).to('mps'))", "the module utils"),
        ("import numpy as np, torch\ntorch.tensor(np.load('x.npy')).to('mps')", "the file x.npy"),
        ("import torch\ndef f(x):\n    return x.to('mps')", "the code that calls these definitions"),
        (
            "import sys, torch\ntorch.ones(int(sys.argv[1])).to('mps')",
            "the command-line arguments that the script needs",
        ),
        ("import torch\nprint(torch.backends.mps.is_available())", "code that reproduces the problem"),
        ("import torch\nx = torch.ones(1).to('mps'\nprint(x)", "code that compiles ('(' was never closed)"),
    ],
)
def test_an_incomplete_report_names_exactly_what_is_missing(code, missing):
    spec = read(fenced(code))
    assert (spec.runnable, spec.missing) == (False, [missing])


def test_packages_are_distributions_that_the_code_uses():
    imports = "import cv2, os, numpy, torch\nimport pandas\nfrom PIL import Image\n"
    assert read(fenced(f"{imports}print(cv2, Image, torch.ones(1).to('mps'))")).packages == ["opencv-python", "pillow"]
