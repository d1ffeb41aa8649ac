"""The judges on a real GPU, for anyone with an NVIDIA card: `scripts/test -m cuda`."""

import sys

import pytest

pytestmark = [pytest.mark.cuda, pytest.mark.sandboxed]

THIS_TORCH = {"stable": sys.executable}


@pytest.fixture
def on_cuda(investigate_on):
    return lambda symptom, code: investigate_on(symptom, code, THIS_TORCH, device="cuda", limits={"seconds": 60})


def test_tensors_kept_on_the_gpu_are_found_at_their_rate(on_cuda):
    memory = on_cuda(
        "leak", "kept = []\nfor _ in range(2000):\n    kept.append(torch.ones(2**16, device='mps'))\n"
    ).stable.memory
    assert (memory.counter, memory.bytes_per_iteration) == ("allocated", pytest.approx(2**18, rel=0.05))


def test_a_healthy_loop_is_clear(on_cuda):
    code = "x = torch.ones(256, device='cuda')\nfor _ in range(2000):\n    (x * 2).sum().item()\n"
    assert on_cuda("leak", code).stable.outcome == "clear"


def test_a_training_step_is_checked_and_agrees_with_the_cpu(on_cuda):
    code = """
        layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.MaxPool2d(2), torch.nn.Flatten(), torch.nn.Linear(36, 5)]
        torch.nn.Sequential(*layers).to("mps")(torch.randn(2, 3, 8, 8).to("mps")).sum().backward()
    """
    assert on_cuda("wrong_result", code).stable.outcome == "clear"


def test_a_product_in_reduced_precision_is_called_wrong(investigate_on):
    import torch

    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs a GPU with TF32")
    code = """
        torch.backends.cuda.matmul.allow_tf32 = True
        torch.randn(512, 512, device="cuda") @ torch.randn(512, 512, device="cuda")
    """
    run = investigate_on("wrong_result", code, THIS_TORCH, device="cuda", environment={"NVIDIA_TF32_OVERRIDE": "1"})
    assert run.stable.outcome != "clear" and run.stable.divergence.op == "aten::mm"
