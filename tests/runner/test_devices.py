"""A second GPU, on a toy torch. `test_on_cuda.py` does the same on a real one."""

import ast
import re
import sysconfig
from pathlib import Path
from typing import get_args

import pytest

from repro_runner.probe.backends import BACKENDS, REPORTED_BACKEND
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.sandbox import Command, scratch_folder
from repro_runner.sandbox.bubblewrap import Bubblewrap
from tests import toy_torch

ROOT = Path(__file__).parents[2]
LOOP = """
    device = "mps" if torch.backends.mps.is_available() else "cpu"
    for _ in range(100_000):
        torch.op(device=device)
        torch.mps.empty_cache()
"""
WITH_CUDA = """
cuda = Namespace(
    is_available=lambda: True,
    synchronize=_synchronize,
    empty_cache=memory.cache.clear,
    memory_allocated=lambda: memory.allocated,
    memory_reserved=lambda: memory.driver,
)
del mps, _C
_C = Namespace()


def op(size=1, device="cuda"):
    assert device != "mps" and (device == "cpu" or os.environ["NVIDIA_TF32_OVERRIDE"] == "0")
    if device == "cuda":
        memory.driver = max(memory.driver, 2**23)
        fault(size)
"""


def cuda_build(folder, version, fault="pass"):
    python = toy_torch.write_build(folder, version, fault, has_gpu=False)
    with Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}), "torch.py").open("a") as source:
        source.write(WITH_CUDA)
    return python


def test_the_contract_and_the_records_name_the_same_devices():
    assert set(get_args(Device)) == set(BACKENDS)
    assert REPORTED_BACKEND.name == DEFAULT_DEVICE


@pytest.mark.parametrize("backend", [one for one in BACKENDS.values() if one.is_gpu], ids=lambda one: one.name)
def test_a_gpus_record_has_every_part(backend):
    assert backend.availability and backend.synchronizing and backend.emptying_cache
    assert set(backend.counters) == set(backend.public_counters) == {"allocated", "driver"}
    assert backend.generator is not BACKENDS["cpu"].generator
    assert backend.out_of_memory != BACKENDS["cpu"].out_of_memory and re.compile(backend.out_of_memory)


def test_only_the_records_and_the_parser_compare_with_a_gpus_name():
    gpus, found = {name for name, backend in BACKENDS.items() if backend.is_gpu}, []
    for path in [*ROOT.glob("repro_runner/**/*.py"), *ROOT.glob("triagebot/**/*.py")]:
        if path.is_relative_to(ROOT / "triagebot" / "report") or not any(gpu in path.read_text() for gpu in gpus):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            parts = ast.walk(node) if isinstance(node, ast.Compare | ast.MatchValue) else []
            if any(isinstance(part, ast.Constant) and part.value in gpus for part in parts):
                found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert found == []


def test_an_mps_program_is_moved_to_cuda_and_judged_by_its_counters(investigate_on, tmp_path):
    builds = {
        "stable": cuda_build(tmp_path / "stable", "2.6.0", "memory.driver += 500_000"),
        "nightly": cuda_build(tmp_path / "nightly", "2.7.0.dev20250125"),
    }
    run = investigate_on("leak", LOOP, builds, device="cuda", limits={"seconds": 2})
    assert (run.verdict, run.stable.memory.counter, run.control.outcome) == ("fixed_in_nightly", "driver", "clear")
    assert run.stable.memory.bytes_per_iteration == pytest.approx(500_000, rel=0.05)


def test_a_build_without_the_device_reaches_no_verdict(investigate):
    run = investigate("exception", "torch.op()", device="cuda", stable="pass", error_type="RuntimeError")
    assert (run.verdict, run.stable.reason) == ("cannot_run", "this build sees no CUDA device")


def test_a_program_that_never_uses_the_device_clears_nothing(investigate_on, tmp_path):
    builds = {"stable": cuda_build(tmp_path / "stable", "2.6.0")}
    run = investigate_on("exception", "torch.op(device='cpu')", builds, device="cuda", error_type="RuntimeError")
    assert (run.verdict, run.stable.reason) == ("cannot_run", "the code never used the CUDA device")


def test_the_linux_sandbox_admits_the_files_that_a_record_names_and_no_others(simulator, tmp_path):
    for name in ("gpu0", "other"):
        (tmp_path / name).touch()
    with scratch_folder() as folder:
        command = Command(["/bin/ls", str(tmp_path)], folder, [], {}, 30, 2**30)
        assert Bubblewrap([f"{tmp_path}/gpu*"]).run(command).stdout.split() == ["gpu0"]
        assert Bubblewrap().run(command).stdout == ""
