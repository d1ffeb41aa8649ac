import ctypes
import sys

import pytest

from repro_runner.probe.counters import RusageInfo

THIS_TORCH = {"stable": sys.executable}
PATIENT = {"seconds": 60}


def test_the_probes_struct_has_the_layout_of_rusage_info_v0():
    assert (ctypes.sizeof(RusageInfo), RusageInfo.resident_size.offset, RusageInfo.phys_footprint.offset) == (
        96,
        64,
        72,
    )


@pytest.mark.mac
@pytest.mark.metal
def test_tensors_kept_on_the_real_gpu_show_on_all_three_counters(investigate_on):
    code = "kept = []\nfor _ in range(2000):\n    kept.append(torch.ones(2**16, device='mps'))\n"
    memory = investigate_on("leak", code, THIS_TORCH, limits=PATIENT).stable.memory
    assert memory.bytes_per_iteration == pytest.approx(2**18, rel=0.05)
    assert all(values[-1] - values[0] > 2**28 for values in memory.curve.counters.values())


@pytest.mark.mac
@pytest.mark.metal
def test_a_healthy_loop_on_the_real_gpu_is_clear(investigate_on):
    code = "x = torch.ones(256, device='mps')\nfor _ in range(2000):\n    (x * 2).sum().item()\n"
    assert investigate_on("leak", code, THIS_TORCH, limits=PATIENT).stable.outcome == "clear"


@pytest.mark.mac
@pytest.mark.metal
def test_a_training_step_on_the_real_gpu_is_checked_and_agrees_with_the_cpu(investigate_on):
    code = """
        layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.MaxPool2d(2), torch.nn.Flatten(), torch.nn.Linear(36, 5)]
        torch.nn.Sequential(*layers).to("mps")(torch.randn(2, 3, 8, 8).to("mps")).sum().backward()
    """
    run = investigate_on("wrong_result", code, THIS_TORCH, limits=PATIENT, subjects=["linear"])
    assert run.stable.outcome == "clear"
