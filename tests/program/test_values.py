import pytest

from repro_runner.program.values import Variation, parse_variations, suggest_variations, with_values

LINEAR = """\
import torch

SEED, STEPS = 7, 1000
N, C, W = 4, 8, 500  # a batch
torch.manual_seed(SEED)
shape = (N, C, W)
layer = torch.nn.Linear(W, W)
for step in range(STEPS):
    layer(torch.rand(shape, dtype=torch.float32))
"""


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("C   =  {}  # as written\n", "8", "3"),
        ("C: int = {}\n", "8", "3"),
        ("N, (C, H) = 4, ({}, 8)\n", "8", "3"),
        ("é = '✓'; C = {}\r\nprint(C)\r\n", "-8", "3"),
        ("def main():\n    C = {}\n    C = C * 2\n", "8", "3"),
        ("C = {0}\nrun()\nC = {0}\n", "8", "3"),
        ("C = {}\nlayer(C=1)\n", "8", "3"),
        ("C = {}\n", "int(sys.argv[1])", "3"),
        ("def f(x, C={0}, *, D=8): ...\nf(1)\nf(1, {0})\nf(1, C={0})\nf(1, C)\n", "8", "3"),
        ("class M:\n    def __init__(self, C): ...\nM({})\n", "8", "3"),
        ("def f(*, C={}): ...\n", "8", "3"),
        ("layer(C={0})\nother(C={0})\n", "8", "3"),
        ("for C in {}:\n    run(C)\n", "(1, 2)", "[3]"),
        ("C = H = 8{}  # square\n", "", "; C = 3"),
        ("N, C = shape{}\n", "", "; C = 3"),
        ("N, *rest, C = 1, 2, 3, 4{}\n", "", "; C = 3"),
        ("C = {}\nrun()\n", "(1,\n     2)", "(3\n)"),
    ],
)
def test_only_the_variables_value_changes(template, old, new):
    assert with_values(template.format(old), {"C": "3"}) == template.format(new)


@pytest.mark.parametrize(
    ("template", "old", "new"),
    [
        ("import torch\ndtype = {}\nones(dtype=dtype)\n", "torch.float32", "torch.float16"),
        ("import torch as th\ndtype = {}\n", "th.float32", "th.float16"),
        ("from torch import nn\ndtype = {}\n", "None", '__import__("torch").float16'),
        ("import torch\ndtype = {}\ngetattr(torch, dtype)\n", "'float32'", "'float16'"),
        (
            "import torch\nf(dtype=torch.long)\nf(dtype={0})\nf(dtype=torch.float64)\nf(dtype={0})\n",
            "torch.float32",
            "torch.float16",
        ),
    ],
)
def test_a_dtypes_name_means_torchs_dtype(template, old, new):
    assert with_values(template.format(old), {"dtype": "float16"}) == template.format(new)


def test_several_variables_change_at_once():
    assert with_values(LINEAR, {"N": "100", "W": "2"}) == LINEAR.replace("4, 8, 500", "100, 8, 2")


def test_two_variables_in_one_place_are_refused():
    with pytest.raises(ValueError, match="vary one of them"):
        with_values("x = rand(8)\n", {"x": "1", "size_8": "2"})


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("C=1..4", ("1", "2", "3", "4")),
        (" C = -1..1, 1, 0x10 ", ("-1", "0", "1", "16")),
        ("dtype=float16,torch.float32", ("float16", "float32")),
        ("shape=(2,3),(4, 5)", ("(2, 3)", "(4, 5)")),
        ("C='a,b',\"1..2\",None,True,0.5", ("'a,b'", "'1..2'", "None", "True", "0.5")),
    ],
)
def test_values_are_lists_of_ranges_literals_and_dtypes(text, values):
    assert parse_variations(LINEAR, [text]) == [Variation(text.partition("=")[0].strip(), values)]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["C"], "write NAME=VALUES"),
        (["=1"], "write NAME=VALUES"),
        (["C=" + "(" * 5000], "write NAME=VALUES"),
        (["C=8..1"], "write 1..8"),
        (["C=1..99999999999999"], "over 64 values"),
        (["C=1,,2"], "is not a number"),
        (["C=print(1)"], "is not a number"),
        (["C=1; import os"], "is not a number"),
        (["C=torch.load"], "is not a number"),
        (["C=f'{N}'"], "is not a number"),
        (["C=1", "C=2"], "varied twice"),
        (["K=1"], "no variable K; it has SEED, STEPS, N, C, W, dtype"),
    ],
)
def test_a_bad_variation_says_what_to_write(texts, message):
    with pytest.raises(ValueError, match=message):
        parse_variations(LINEAR, texts)


def test_a_value_cannot_carry_code_or_a_comment_into_the_program():
    assert with_values("C = 8; run()\n", {"C": "3 # x"}) == "C = 3; run()\n"
    with pytest.raises(ValueError, match="is not a number"):
        with_values("C = 8\n", {"C": "print(1)"})


def test_shapes_and_dtypes_are_suggested_but_not_counts_or_seeds():
    suggested = {variation.name: variation.values for variation in suggest_variations(LINEAR)}
    assert list(suggested) == ["N", "C", "W", "dtype"]
    assert {"500", "511", "512", "513"} <= set(suggested["W"])
    assert {"2", "3"} <= set(suggested["C"])


def test_a_program_without_variables_has_its_written_sizes_and_default_dtype_varied():
    program = "import torch\nfor _ in range(32):\n    torch.nn.Linear(32, 32)(torch.rand(4, 32))\n"
    assert [variation.name for variation in suggest_variations(program)] == ["size_32", "size_4", "default_dtype"]
    assert with_values(program, {"size_32": "33", "default_dtype": "float16"}) == (
        "import torch; torch.set_default_dtype(torch.float16)\n"
        "for _ in range(32):\n    torch.nn.Linear(33, 33)(torch.rand(4, 33))\n"
    )


def test_nothing_is_suggested_for_a_program_without_tensors():
    assert suggest_variations("import torch\nprint(torch.__version__)\n") == []


def test_the_sizes_in_a_named_shape_are_varied():
    program = "dims = (4, 256)\nrand(*dims)\n"
    assert [variation.name for variation in suggest_variations(program)] == ["size_256", "size_4"]
    assert with_values(program, {"size_256": "257"}) == "dims = (4, 257)\nrand(*dims)\n"
