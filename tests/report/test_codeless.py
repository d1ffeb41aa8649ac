import pytest

from triagebot.report.claims.codeless import without_own_code
from triagebot.report.claims.disabled import disabled_test
from triagebot.report.spec import ReproSpec


def read(title, body="", symptom="wrong_result", **fields):
    return without_own_code(ReproSpec(title=title, symptom=symptom, **{"missing": ["code"], **fields}), body)


@pytest.mark.parametrize(
    ("body", "file", "suite", "name", "keywords"),
    [
        ("Run `pytest test/test_mps.py -k test_cat`.", "test_mps.py", None, "test_cat", ["test_cat"]),
        ("pytest -v -k test_cat test/nn/test_pooling.py", "nn/test_pooling.py", None, "test_cat", ["test_cat"]),
        (
            "pytest test_ops.py -k 'topk and test_out and not cpu'",
            "test_ops.py",
            None,
            "test_out",
            ["topk", "test_out"],
        ),
        ("python test/test_nn.py -k test_a or so", "test_nn.py", None, "test_a", ["test_a"]),
        ("python test/test_nn.py TestNNMPS.test_a_mps_int8", "test_nn.py", "TestNNMPS", "test_a_mps_int8", []),
        ("pytest test/test_mps.py::TestMPS::test_cat", "test_mps.py", "TestMPS", "test_cat", []),
        ("FAILED [0.2s] ../test/test_ops.py::TestCommonMPS::test_b - No", "test_ops.py", "TestCommonMPS", "test_b", []),
        ("FAIL: test_cat (__main__.TestMPS.test_cat)", None, "TestMPS", "test_cat", []),
        ("python test_nn.py\n\nERROR: test_cat (test_nn.TestNN)", "test_nn.py", "TestNN", "test_cat", []),
        ("TestConsistencyMPS.test_output_match_abs fails", None, "TestConsistencyMPS", "test_output_match_abs", []),
        (
            "pytest test_mps.py -k test_c\ntest_mps.py::TestMPS::test_cat PASSED\ntest_mps.py::TestMPS::test_cos F",
            *("test_mps.py", "TestMPS", "test_cos", []),
        ),
    ],
)
def test_a_report_names_a_test(body, file, suite, name, keywords):
    spec = read("It fails on MPS", body)
    assert (spec.test.file, spec.test.suite, spec.test.name, spec.test.keywords) == (file, suite, name, keywords)
    assert (spec.symptom, spec.runnable, spec.test.is_disabled) == ("disabled_test", False, False)


@pytest.mark.parametrize(
    "body",
    ["pytest tests/models/test_bert.py -k test_mps", "FAIL: test_cat (__main__.TestMine)", "pytest test/test_mps.py"],
)
def test_another_projects_test_or_a_whole_file_is_not_run(body):
    assert read("It fails on MPS", body).test is None


@pytest.mark.parametrize(
    ("link", "file"),
    [
        ("http://torch-ci.com/failure/test_modules.py%3A%3ATestModuleMPS%3A%3Atest_a", "test_modules.py"),
        ("https://torch-ci.com/failure/nn%2Ftest_pooling.py%3A%3ATestMPS", "nn/test_pooling.py"),
        ("https://github.com/pytorch/pytorch/blob/main/test/nn/test_pooling.py#L10", "nn/test_pooling.py"),
        ("https://hud.pytorch.org/failure?failureCaptures=%5B%22test_ops.py%3A%3ATestMPS%22%5D", "test_ops.py"),
    ],
)
def test_a_links_own_path_is_no_part_of_the_file(link, file):
    assert disabled_test("DISABLED test_a (__main__.TestMPS)", f"See [this]({link}).").file == file


@pytest.mark.parametrize(
    ("title", "body", "op"),
    [
        ("F.interpolate returns NaN", "", "interpolate"),
        ("[MPS] nn.BatchNorm2d is wrong", "", "batch_norm"),
        ("torch.linalg.norm differs from the CPU", "", "linalg.norm"),
        ("Wrong gradient of MaxPool2d on MPS", "", "max_pool2d"),
        ("[MPS] sum is off for large tensors", "", "sum"),
        ("`Tensor.clamp_` does nothing", "", "clamp_"),
        ("aten::index.Tensor is wrong", "", "aten::index"),
        ("Wrong values on MPS", "I call `torch.cumsum` on the result of `torch.ones`.", "cumsum"),
        ("Wrong values on MPS", "Either `torch.cumsum` or `torch.topk` is wrong.", None),
        ("Wrong values on MPS", "```\nout = model(x).argmax(1)\n```", None),
        ("Gradient is wrong for the mean of all batches", "", None),
        ("torch.compile and torch.load fail on MPS", "", None),
        ("torch.cumsum'); import os #", "", "cumsum"),
    ],
)
def test_a_report_names_an_op(title, body, op):
    spec = read(title, body)
    assert (spec.named_op, spec.is_drafted, spec.runnable) == (op, op is not None, False)


def test_the_pasted_error_names_the_op_before_the_title():
    message = "The operator 'aten::_linalg_eigh.eigenvalues' is not currently implemented for the MPS device."
    assert read("torch.pca_lowrank fails", error_message=message).named_op == "aten::_linalg_eigh"


@pytest.mark.parametrize(
    ("body", "hints"),
    [
        ("In fp16 and bf16, with shape (2, 3).", {"dtypes": ["float16", "bfloat16"], "shapes": [[2, 3]], "rank": 2}),
        ("With a 64x128 input.", {"shapes": [[64, 128]], "rank": 2}),
        ("From 2**16 elements on.", {"shapes": [[65537]], "rank": 1}),
        ("With shape (99999999, 99999999).", {}),
        ("It prints tensor([1, 2, 3]).", {}),
        ("For non-contiguous 5D inputs.", {"layout": "non_contiguous", "rank": 5}),
        ("The gradient of `cumsum(x, dim=-1, dtype=t)` is 0.", {"options": {"dim": -1}, "backward": True}),
        ("No more.\n### Versions\nFlags: bf16 fp16", {}),
    ],
)
def test_what_is_said_of_the_call_narrows_the_samples(body, hints):
    assert read("cumsum is wrong", body).op_hints.model_dump(exclude_defaults=True, exclude={"words"}) == hints


def test_nothing_is_drafted_beside_whole_code_or_for_slowness_at_no_stated_size():
    assert read("cumsum is wrong", "pytest test_mps.py -k test_a", runnable=True).model_dump(
        include={"test", "named_op"}
    ) == {"test": None, "named_op": None}
    assert read("cumsum is wrong", obstacle="it downloads a data set", missing=[]).named_op is None
    assert read("cumsum is slow", symptom="slow", slowdown=10).named_op is None
    assert read("cumsum is slow", "With shape (4096, 4096).", symptom="slow", slowdown=10).named_op == "cumsum"


def test_every_failing_test_of_a_report_is_run_or_named():
    lines = ["test_mps.py::TestMPS::test_cat", "test_mps.py::TestMPS::test_gelu", "test_nn.py::TestNNMPS::test_pad"]
    spec = read("Tests fail on MPS", "\n".join(f"FAILED test/{line}" for line in lines))
    assert [test.name for test in [spec.test, *spec.test.further]] == ["test_cat", "test_gelu"]
    assert [case.label for case in spec.omitted_cases] == ["TestNNMPS.test_pad"]


def test_a_keyword_option_keeps_its_alternatives_and_its_exclusions():
    spec = read("Tests fail on MPS", 'pytest test/test_mps.py -k "test_conv and not (slow or big) or test_cat"')
    chosen = [(test.keywords, test.excluded) for test in [spec.test, *spec.test.further]]
    assert chosen == [(["test_conv"], ["slow", "big"]), (["test_cat"], [])]


@pytest.mark.parametrize(
    ("title", "body", "op", "hints"),
    [
        ("tanh wrong on MPS (float32 is fine)", "Only in half precision.", "tanh", {"dtypes": ["float32", "float16"]}),
        ("Unlike relu, leaky_relu is wrong", "`F.leaky_relu` on a slice", "leaky_relu", {"layout": "offset"}),
        ("Wrong results from mean on MPS", "With more than 4 dimensions.", "mean", {"rank": 5}),
        ("cumsum is wrong", "Only above 100k elements.", "cumsum", {"shapes": [[100_001]]}),
    ],
)
def test_other_ways_to_name_an_op_and_its_conditions(title, body, op, hints):
    spec = read(title, body)
    assert (spec.named_op, spec.op_hints.model_dump(include=set(hints))) == (op, hints)
