"""`explained` takes a second experiment that removes the symptom, and no real bug beside the mistake."""

import pytest

ONCE = {"trials": 1, "seconds": 60}
ONE_SEED = """
    def run(device):
        torch.manual_seed(0)
        x = torch.randn(4, 8, device=device)
        return torch.nn.Linear(8, 2).to(device)(x).cpu()
    assert torch.allclose(run("mps"), run("cpu"))
"""
BIT_FOR_BIT = """
    a = torch.rand(32, 32)
    print("Equal:", torch.equal(a @ a, (a.to("mps") @ a.to("mps")).cpu()))
"""
HALF = """
    a = torch.rand(64, 64).half()
    assert torch.allclose((a.to("mps") @ a.to("mps")).cpu().float(), a.float() @ a.float())
"""
SEEDED_ONCE = """
    torch.manual_seed(0)
    assert torch.equal(torch.rand(5), torch.rand(5, device="mps").cpu())
"""
long = pytest.mark.long


@pytest.fixture
def on_nightly(investigate_on, simulated_build):
    def run(symptom, code, *faults, **claim):
        limits = {"seconds": 12} if symptom == "leak" else ONCE
        return investigate_on(
            symptom, code, {"nightly": simulated_build("2.7.0.dev1", *faults)}, limits=limits, **claim
        )

    return run


@pytest.mark.parametrize(("code", "line"), [(ONE_SEED, 5), pytest.param(SEEDED_ONCE, 4, marks=long)])
def test_one_seed_on_two_devices_is_explained_at_the_line_that_draws(on_nightly, code, line):
    run = on_nightly("wrong_result", code)
    explanation = run.nightly.explanation
    assert (run.verdict, explanation.kind, explanation.line) == ("explained", "random_numbers", line)


@long
def test_a_real_bug_beside_the_seed_is_reproducible(on_nightly):
    assert on_nightly("wrong_result", ONE_SEED, "addmm:wrong:1").verdict == "reproducible"


@long
@pytest.mark.parametrize(
    ("code", "claim"),
    [
        (BIT_FOR_BIT, {"output": "Equal: False"}),
        (HALF, {}),
    ],
    ids=["bit for bit", "half against float32"],
)
def test_a_comparison_that_allows_no_rounding_is_explained(on_nightly, code, claim):
    run = on_nightly("wrong_result", code, "mm:scaled:0.0000002", **claim)
    assert (run.verdict, run.nightly.explanation.kind) == ("explained", "rounding")


@long
def test_a_check_that_fails_for_another_reason_is_not_explained(on_nightly):
    code = "torch.testing.assert_close(torch.rand(4, device='mps').cpu(), torch.rand(4) + 1)\n"
    assert on_nightly("wrong_result", code).verdict == "reproducible"


NUMPY = {"error_type": "TypeError", "error_message": "can't convert mps:0 device type tensor to numpy."}
FLOAT64 = {"error_type": "TypeError", "error_message": "Cannot convert a MPS Tensor to float64 dtype"}


@pytest.mark.parametrize(
    ("call", "claim", "mistake"),
    [
        ("x.numpy()", NUMPY, "numpy_of_device_tensor"),
        pytest.param("numpy.mean(numpy.asarray(x))", NUMPY, "numpy_of_device_tensor", marks=long),
        pytest.param("torch.from_numpy(numpy.ones(3)).to('mps') + x", FLOAT64, "float64", marks=long),
        pytest.param("torch.nn.Linear(3, 1).double().to('mps')(x)", FLOAT64, "float64", marks=long),
    ],
)
def test_a_call_that_torch_refuses_by_design_is_explained(on_nightly, call, claim, mistake):
    run = on_nightly("exception", f"import numpy\nx = torch.ones(3, device='mps') * 2\nprint({call})\n", **claim)
    assert (run.verdict, run.nightly.explanation.mistake, run.nightly.explanation.line) == ("explained", mistake, 4)


@long
@pytest.mark.parametrize(
    ("code", "fault", "claim"),
    [
        ("print(torch.ones(3, device='mps').exp().numpy())", "exp:wrong:1", NUMPY),
        (
            "torch.ones(3, device='mps').exp()",
            "exp:raise=Cannot convert a MPS Tensor to float64 dtype as the MPS framework doesn't support float64.",
            {"error_message": FLOAT64["error_message"]},
        ),
    ],
    ids=["a wrong value beside it", "torch's own float64"],
)
def test_what_is_torchs_doing_is_not_the_reporters_usage(on_nightly, code, fault, claim):
    assert on_nightly("exception", code, fault, **claim).verdict == "reproducible"


TOY_HISTORY = """
    class Kept:
        def __init__(self):
            torch.op()
            torch.memory.allocated += 100_000
        def __del__(self):
            torch.memory.allocated -= 100_000
    log = {"losses": []}
    for step in range(1500):
        log["losses"].append(Kept())
        newest = log["losses"][-1]
"""


def test_a_list_that_holds_the_growth_is_named(investigate):
    run = investigate("leak", TOY_HISTORY, nightly="pass")
    explanation = run.nightly.explanation
    assert (run.verdict, explanation.subject, explanation.line) == ("explained", "log['losses']", 10)


def test_a_real_leak_beside_the_list_is_reproducible(investigate):
    assert investigate("leak", TOY_HISTORY, nightly="memory.driver += 40_000").verdict == "reproducible"
