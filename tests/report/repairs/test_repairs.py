import pytest

from tests.report.material import CODE, fenced, read

START = 'import torch\nx = torch.ones(3, device="mps")\n'


@pytest.mark.parametrize(
    ("written", "repaired"),
    [
        ("print(F.relu(x), np.pi)", "print(F.relu(x), np.pi)"),
        ("for i in tqdm(range(3), desc='é'):  # é\n    x.sin()", "for i in range(3):  # é\n    x.sin()"),
        ("from tqdm import trange\nfor i in trange(1, 3):\n    x.sin()", "for i in range(1, 3):\n    x.sin()"),
        ("import tqdm\nb = tqdm.tqdm(x)\nfor i in b:\n    b.set_description('a')", "b = x\nfor i in b:\n    pass"),
        ("with tqdm(total=3) as b:\n    b.update(1)\n    x.sin()", "with contextlib.nullcontext() as b:\n    x.sin()"),
        ("import matplotlib.pyplot as plt\nplt.imshow(x.sin().cpu())\nplt.show()", "x.sin().cpu()"),
        ("fig, ax = plt.subplots()\nax.plot(x.cpu())\nx.sin()", "x.cpu()\nx.sin()"),
        ("b = tqdm(x)\nfor i in b:\n    b.set_postfix(loss=i.item())", "b = x\nfor i in b:\n    i.item()"),
        ("plt.plot(x @ x)[0].set_label('a')", "x @ x"),
        ("plt.imshow(plt.cm.jet(x.sin()))", "x.sin()"),
        ("from loguru import logger\nlogger.bind(y=x.sin()).info('a')", "x.sin(); print('a')"),
        ("x.sin(); input('more?')", "x.sin(); pass"),
        ("%matplotlib inline\n!pip list\n%time x.sin()", "x.sin()"),
        ("def main():\n    x.sin()", "def main():\n    x.sin()\n\n\nmain()"),
        ("x.sin() == 0", "sys.displayhook(x.sin() == 0)"),
    ],
)
def test_a_repair_changes_only_what_it_must_and_is_recorded(written, repaired):
    spec = read(fenced(START + written))
    assert spec.code.endswith(f"{START}{repaired}\n")
    assert spec.runnable
    assert spec.repairs
    assert spec.packages == []


@pytest.mark.parametrize(
    ("written", "package"),
    [
        ("from tqdm import tqdm\nb = tqdm(total=3)\nwhile b.n < 3:\n    b.update(x.dim())", "tqdm"),
        ("from tqdm.contrib.concurrent import thread_map\nthread_map(lambda i: x.sin(), range(3))", "tqdm"),
        ("import pylab\nfor a in pylab.subplots(2)[1]:\n    y = x.sin()\n    a.plot(y)", "matplotlib"),
    ],
)
def test_a_display_stays_if_the_computation_depends_on_it(written, package):
    spec = read(fenced(START + written))
    assert (spec.code, spec.packages) == (f"{START}{written}\n", [package])


def test_a_function_that_the_program_leaves_unused_is_not_called():
    code = f"def fixed():\n    print(1)\n{CODE}"
    assert read(fenced(code)).code == code


def test_a_missing_import_is_the_one_that_another_block_has():
    control = "import torch as T\nfrom torch import fft as F\nprint(F.fft(T.ones(2)))"
    spec = read(f"Fine:{fenced(control)}Wrong:" + fenced("import torch\nprint(F.fft(torch.ones(2).to('mps')))"))
    assert spec.code.startswith("from torch import fft as F\n")


@pytest.mark.parametrize(
    ("written", "repaired"),
    [
        ("device = 'cpu'  # or mps", 'device = "mps"  # or mps'),
        (
            "device = 'cuda' if torch.cuda.is_available() else 'cpu'",
            "device = 'cuda' if torch.cuda.is_available() else \"mps\"",
        ),
        ("device = torch.device('cuda:0')", 'device = torch.device("mps")'),
        ("device = 'cpu'\nif device == 'mps': pass", "device = \"mps\"\nif device == 'mps': pass"),
        ("pass", 'device = torch.device("mps")\npass'),
    ],
)
def test_the_code_of_an_mps_report_is_put_on_mps(written, repaired):
    use = "print(torch.ones(3, device=device).cumsum(0))\n"
    assert read(fenced(f"import torch\n{written}\n{use}")).code == f"import torch\n{repaired}\n{use}"


def test_the_device_of_a_report_that_is_not_about_mps_is_left_alone():
    code = "import torch\ndevice = 'cpu'\nprint(torch.ones(3, device=device).cumsum(0))\n"
    assert read(fenced(code), "cumsum is wrong").code == code


def test_the_cpu_side_of_a_comparison_stays_on_the_cpu():
    code = "import torch\ndevice = 'cpu'\nprint(torch.ones(1, device=device).sin(), torch.ones(1).to('mps').sin())\n"
    assert read(fenced(code)).code == code


@pytest.mark.parametrize(
    ("words", "environment"),
    [
        ("Run it with `PYTORCH_MPS_FAST_MATH=1`.", {"PYTORCH_MPS_FAST_MATH": "1"}),
        ("It only fails with PYTORCH_MPS_PREFER_METAL=1.", {"PYTORCH_MPS_PREFER_METAL": "1"}),
        (fenced("export PYTORCH_MPS_FAST_MATH=1\npython a.py", "sh"), {"PYTORCH_MPS_FAST_MATH": "1"}),
        ("With PYTORCH_ENABLE_MPS_FALLBACK=1 set it works.", {}),
        ("I tried to set PYTORCH_MPS_HIGH_WATERMARK_RATIO=0.0 too.", {}),
        (f"Workaround:{fenced('PYTORCH_MPS_PREFER_METAL=1 python a.py', '')}", {}),
        (fenced("DYLD_INSERT_LIBRARIES=a PATH=b HF_TOKEN=c python a.py", ""), {}),
    ],
)
def test_only_variables_that_the_repro_needs_are_set(words, environment):
    assert read(f"{fenced(CODE)}\n{words}").environment == environment


def test_a_variable_that_the_code_sets_before_importing_torch_is_set_from_the_start():
    code = f"import os\nos.environ['PYTORCH_ENABLE_MPS_FALLBACK'] = '1'\n{CODE}os.environ['MTL_DEBUG_LAYER'] = '1'"
    assert read(fenced(code)).environment == {"PYTORCH_ENABLE_MPS_FALLBACK": "1"}


def test_required_arguments_that_no_command_gives_come_from_the_title():
    code = (
        "import argparse, torch\np = argparse.ArgumentParser()\np.add_argument('device')\n"
        "p.add_argument('--dtype', required=True, choices=['float32', 'float16'])\na = p.parse_args()\n"
        "print(torch.ones(1, device=a.device, dtype=getattr(torch, a.dtype)))"
    )
    assert read(fenced(code), "float16 is wrong on MPS").arguments == ["mps", "--dtype", "float16"]
