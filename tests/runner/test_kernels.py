import importlib.util
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import pytest

from repro_runner.builds import Build, inspect_interpreter
from repro_runner.judge.conclusion import Conclusion
from repro_runner.kernels import MAX_TABLE_BYTES, TABLE, blamed_op, kernel_in, kernel_of
from repro_runner.records.evidence import BuildResult, Divergence, Kernel
from repro_runner.records.result import Machine, Result
from tests import toy_torch
from triagebot.answer.words.kernels import where_to_look

YAML = """\
- func: gelu.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
  structured: True
  dispatch:
    CPU: gelu_out_cpu
    # MPS: commented_out
    MPS: gelu_out_mps  # a remark

- func: gelu(Tensor self) -> Tensor
  structured_delegate: gelu.out
  dispatch:
    MkldnnCPU: mkldnn_gelu

- func: exp.out(Tensor self) -> Tensor
  dispatch:
    CPU, CUDA, MPS: exp_out
  ufunc_inner_loop:
    MPS: not_a_dispatch_key

- func: max(Tensor self) -> Tensor
  dispatch:
    MPS: max_mps

- func: max.dim(Tensor self, int dim) -> Tensor
  dispatch:
    MPS: max_dim_mps

- func: convolution(Tensor input) -> Tensor
  dispatch:
    CompositeExplicitAutograd: convolution

- func: chunk(Tensor self) -> Tensor[]

- func: sspaddmm(Tensor self) -> Tensor
  dispatch:
    SparseMPS: sspaddmm_sparse_mps

- func: geqrf(Tensor self) -> Tensor
  dispatch:
    CPU: geqrf
    MPS: [a](https://example.test)
"""


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("aten::gelu", ("own", "gelu_out_mps")),
        ("aten::gelu.default", ("own", "gelu_out_mps")),
        ("aten::exp", ("shared", "exp_out")),
        ("aten::max", ("own", "max_mps")),
        ("aten::max.dim", ("own", "max_dim_mps")),
        ("aten::convolution", ("composite", "convolution")),
        ("aten::chunk", ("composite", "chunk")),
        ("aten::geqrf", ("missing", None)),
        ("aten::sspaddmm", None),  # it is not missing if the call was a sparse one
        ("aten::unknown", None),
        ("torch.nn.functional.gelu", None),
    ],
)
def test_the_table_gives_the_devices_function(op, expected):
    kernel = kernel_in(YAML, op, "mps")
    assert (kernel and (kernel.kind, kernel.function)) == expected


def test_torchs_own_table_is_understood():
    table = (Path(importlib.util.find_spec("torchgen").origin).parents[1] / TABLE).read_text()
    assert kernel_in(table, "aten::linear", "mps").function == "_mps_linear"
    assert kernel_in(table, "aten::avg_pool2d_backward", "mps").function == "avg_pool2d_backward_out_mps"


def build_with(folder, name, table):
    python = toy_torch.write_build(folder / name, "2.7.0")
    path = next(python.parents[1].glob("lib/*/site-packages")) / TABLE
    path.parent.mkdir(parents=True)
    path.write_text(table)
    return Build(name, python, "2.7.0", inspect_interpreter(python).read_paths), path


def test_a_table_that_is_too_large_or_lies_outside_the_build_is_not_read(tmp_path):
    build, path = build_with(tmp_path, "stable", YAML)
    assert kernel_of(build, "aten::gelu", "mps")
    path.write_text(YAML + "#" * MAX_TABLE_BYTES)
    assert kernel_of(build, "aten::gelu", "mps") is None
    path.write_text(YAML)
    path.parent.rename(tmp_path / "elsewhere")
    path.parent.symlink_to(tmp_path / "elsewhere")
    assert kernel_of(build, "aten::gelu", "mps") is None


def note_on(rows):
    machine = Machine(system="macOS 15.5", chip="M2", ram_bytes=2**34)
    result = Result(job_id="j", symptom="wrong_result", device="mps", machine=machine, builds=rows)
    return [str(note) for note in where_to_look(result)]


def with_kernels(rows, builds):
    op = blamed_op([Conclusion(row) for row in rows])
    return [
        Conclusion(row, kernel=kernel_of(build, op, "mps")).result() for row, build in zip(rows, builds, strict=True)
    ]


def test_the_note_names_the_function_links_to_its_commit_and_compares_the_builds(tmp_path):
    wrong = Divergence(op="aten::gelu", error="")
    rows = [
        BuildResult(name="stable", version="2.7.0", commit="a" * 40, outcome="shows", divergence=wrong),
        BuildResult(name="nightly", version="2.8.0.dev1", commit="b" * 40, outcome="clear"),
    ]
    stable, _ = build_with(tmp_path, "stable", YAML)
    nightly, path = build_with(tmp_path, "nightly", YAML)
    (note,) = note_on(with_kernels(rows, [stable, nightly]))
    assert "runs the MPS function gelu_out_mps" in note and "the same on nightly" in note
    (query,) = parse_qs(urlparse(note.split()[-1]).query)["q"]
    assert {f"rev:{'a' * 40}", "gelu_out_mps"} <= set(query.split())
    path.write_text(YAML.replace("gelu_out_mps", "gelu_metal"))
    (note,) = note_on(with_kernels(rows, [stable, nightly]))
    assert "differs on nightly, where it runs the MPS function gelu_metal" in note


def test_a_build_that_names_no_commit_gets_no_link():
    kernel = Kernel(op="aten::gelu", kind="own", function="gelu_out_mps")
    (note,) = note_on([BuildResult(name="mine", commit="x](y)", outcome="shows", kernel=kernel)])
    assert "https" not in note
