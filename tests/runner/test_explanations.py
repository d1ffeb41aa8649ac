"""`explained` takes a second experiment that removes the symptom, and no real bug beside the mistake."""

import sys

import pytest

from repro_runner.probe.experiments.emptying import Sighting
from repro_runner.probe.memory.containers import named_containers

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
DEVICES = {"error_type": "RuntimeError", "error_message": "Expected all tensors to be on the same device"}
HIDDEN = {"error_type": "RuntimeError", "error_message": "Input and hidden tensors are not at the same device"}


@pytest.mark.parametrize(
    ("call", "claim", "mistake"),
    [
        ("x.numpy()", NUMPY, "numpy_of_device_tensor"),
        pytest.param("numpy.mean(numpy.asarray(x))", NUMPY, "numpy_of_device_tensor", marks=long),
        pytest.param("torch.from_numpy(numpy.ones(3)).to('mps') + x", FLOAT64, "float64", marks=long),
        pytest.param("torch.nn.Linear(3, 1).double().to('mps')(x)", FLOAT64, "float64", marks=long),
        pytest.param("torch.nn.Linear(3, 1).to('mps').to(torch.float64)(x)", FLOAT64, "float64", marks=long),
        pytest.param(
            "torch.set_default_dtype(torch.float64), torch.nn.Linear(3, 1, device='mps')(x)",
            FLOAT64,
            "float64",
            marks=long,
        ),
        pytest.param("torch.nn.MSELoss()(x, torch.zeros(3))", DEVICES, "mixed_devices", marks=long),
        pytest.param(
            "torch.nn.LSTM(3, 4).to('mps')(x[None], (torch.zeros(1, 4),) * 2)", HIDDEN, "mixed_devices", marks=long
        ),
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


FAULTY_LAYER = """
    source = "class Faulty(torch.nn.Module):\\n def forward(self, x): return x + torch.zeros(3)"
    exec(compile(source, torch.nn.modules.linear.__file__, "exec"))
    print(Faulty()(torch.ones(3, device="mps")))
"""


@long
def test_a_tensor_that_torchs_own_layer_leaves_on_the_cpu_is_not_the_reporters_usage(on_nightly):
    assert on_nightly("exception", FAULTY_LAYER, **DEVICES).verdict == "reproducible"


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


@long
def test_a_list_is_named_though_the_whole_program_was_repeated(on_nightly):
    code = """
        class Trainer:
            def __init__(self):
                self.model, self.kept = torch.nn.Sequential(torch.nn.Linear(64, 256), torch.nn.Tanh()).to("mps"), []
                self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.01)
                for layer in self.model:
                    layer.register_forward_hook(lambda layer, inputs, output: self.kept.append(output.detach()))
            def fit(self, steps):
                for step in range(steps):
                    self.model(torch.randn(16, 64, device="mps")).mean().backward()
                    self.optimizer.step()
        Trainer().fit(1000)
    """
    run = on_nightly("leak", code)
    assert (run.verdict, run.nightly.explanation.subject) == ("explained", "self.kept")


@long
def test_a_buffer_that_keeps_its_graph_is_named(on_nightly):
    code = """
        class Center(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.register_buffer("mean", torch.zeros(64))
            def forward(self, x):
                self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
                return x
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), Center()).to("mps")
        for step in range(1000):
            model(torch.randn(32, 64, device="mps"))
    """
    run = on_nightly("leak", code)
    assert (run.verdict, run.nightly.explanation.subject) == ("explained", "model.1.mean")


def test_a_real_leak_beside_the_list_is_reproducible(investigate):
    assert investigate("leak", TOY_HISTORY, nightly="memory.driver += 40_000").verdict == "reproducible"


def test_emptying_keeps_the_shapes_that_depend_on_the_list(investigate):
    code = "keys = []\nfor step in range(1500):\n    keys.append(torch.Tensor(65536))\n    torch.op(len(keys))\n"
    assert investigate("leak", code, nightly="memory.cache[size] = 100_000").verdict == "reproducible"


GENERATING = """
    def cat(tensor):
        return torch.Tensor(tensor.shape[0] + {added})
    tokens = torch.Tensor()
    for step in range(1500):
        torch.op(step)
        tokens = cat(tokens)
"""


@pytest.mark.parametrize(
    ("added", "nightly", "verdict"),
    [
        (8, "pass", "fixed_in_nightly"),
        (8, "memory.lost.append(Tensor(4))", "improved"),
        pytest.param(50_000, "memory.driver += 2**25 * (size in (700, 1300))", "fixed_in_nightly", marks=long),
        pytest.param(5000, "memory.driver += 2**26 * (size in (400, 800, 1200))", "reproducible", marks=long),
        pytest.param(5000, "memory.driver += 2**28 * (size in (700, 1300))", "reproducible", marks=long),
        pytest.param(50_000, "memory.driver += 30_000", "improved", marks=long),
        pytest.param(50_000, "memory.driver += 2**23 * (size % 120 == 0)", "improved", marks=long),
        pytest.param(50_000, "memory.lost.append(b'x' * 10_000)", "improved", marks=long),
        pytest.param(50_000, "memory.lost.append(b'x' * 50_000)", "improved", marks=long),
        pytest.param(50_000, "memory.lost.append(Tensor(512))", "improved", marks=long),
    ],
)
def test_a_tensor_that_the_loop_enlarges_hides_neither_a_fix_nor_a_leak(investigate, added, nightly, verdict):
    run = investigate("leak", GENERATING.format(added=added), stable="memory.cache[size] = 300_000", nightly=nightly)
    assert run.verdict == verdict


@pytest.mark.parametrize(("added", "subject"), [(8, None), (50_000, "tokens")])
def test_a_tensor_that_the_loop_enlarges_is_blamed_only_if_it_gains_much(investigate, added, subject):
    run = investigate("leak", GENERATING.format(added=added), nightly="pass")
    explanation = run.nightly.explanation
    assert (run.verdict, explanation and explanation.subject) == ("explained" if subject else "not_reproduced", subject)


NOW_AND_THEN = """
    def cat(tensor):
        return torch.Tensor(tensor.shape[0] + 500_000) if tensor else torch.Tensor(500_000)
    tokens = None
    for step in range(1500):
        torch.op(step)
        if step % {every} == {every} - 1:
            tokens = cat(tokens)
"""


@pytest.mark.parametrize("every", [5, pytest.param(30, marks=long), pytest.param(100, marks=long)])
def test_a_tensor_that_is_enlarged_only_now_and_then_is_the_programs_doing(investigate, every):
    run = investigate("leak", NOW_AND_THEN.format(every=every), nightly="pass")
    assert (run.verdict, run.nightly.explanation.subject) == ("explained", "tokens")


@pytest.mark.parametrize(
    ("before", "step"),
    [
        ("", "if step % 20 == 19: kept = cat(kept if step > 19 else None)"),
        ("kept = {0: None, 1: None}", "if step % 10 == 9: kept[step % 50 == 49] = cat(kept[step % 50 == 49])"),
        ("kept = Cache()", "kept.extend()"),
        ("kept = Slot(None)", "kept = Slot(cat(kept.keys))"),
        ("kept = [{0: None}, {0: None}]", "extend_each(kept)"),
        ("kept = extender()", "kept()"),
        ("kept, mask = [], None", "kept.append(cat(None, 20_000)); mask = torch.Tensor(8 + min(step, 99))"),
    ],
    ids=[
        "first assigned late",
        "entries that begin in turn",
        "in a method",
        "in a slot of a new object",
        "in a helper",
        "in a closure",
        "beside a small mask",
    ],
)
def test_the_variable_that_holds_the_growth_is_named(investigate, before, step):
    code = f"""
        def cat(tensor, added=200_000):
            return torch.Tensor(added + (tensor.shape[0] if tensor else 0))
        class Cache:
            keys = None
            def extend(self):
                self.keys = cat(self.keys)
        class Slot:
            __slots__ = ("keys",)
            def __init__(self, keys):
                self.keys = keys
        def extend_each(layers):
            for layer in layers:
                layer[0] = cat(layer[0])
        def extender(keys=None):
            def extend():
                nonlocal keys
                keys = cat(keys)
            return extend
        {before}
        for step in range(1500):
            torch.op()
            {step}
    """
    run = investigate("leak", code, nightly="pass")
    assert (run.verdict, run.nightly.explanation.subject) == ("explained", "kept")


@pytest.mark.parametrize("every", [1, 10])
def test_a_buffer_that_torch_itself_enlarges_is_a_leak(investigate, every):
    code = """
        class Model:
            def __init__(self):
                self.buffer = torch.Tensor(1000)
            def train(self):
                self.training = True
        model = Model()
        for step in range(1500):
            model.step = step
            torch.op(model)
    """
    fault = f"if calls % {every} == 0: size.buffer = Tensor(size.buffer.shape[0] + {20_000 * every})"
    assert investigate("leak", code, stable="memory.driver += 300_000", nightly=fault).verdict == "improved"


def test_a_storage_that_grows_under_one_shape_is_not_the_programs_doing(investigate):
    code = """
        class Output(torch.Tensor):
            extra = 0
            def untyped_storage(self):
                return torch.Namespace(data_ptr=lambda: id(self), nbytes=lambda: self.extra)
        out = Output()
        for step in range(1500):
            torch.op(out)
    """
    fault = "size.extra += 50_000; memory.allocated += 50_000"
    assert investigate("leak", code, nightly=fault).verdict == "reproducible"


def test_a_bounded_cache_whose_keys_recur_has_stopped_filling(investigate):
    code = """
        import functools
        encode = functools.lru_cache(maxsize=2048)(lambda key: torch.op() or torch.Tensor(4096))
        for request in range(1500):
            encode(request)
    """
    assert investigate("leak", code, nightly="pass").verdict == "not_reproduced"


def test_a_bounded_cache_does_not_hide_a_larger_one_of_torchs(investigate):
    code = """
        import functools
        mask = functools.lru_cache(maxsize=2048)(torch.Tensor)
        for length in range(300):
            mask(length)
            torch.op(length)
    """
    run = investigate("leak", code, stable="memory.driver += 300_000", nightly="memory.cache[size] = 300_000")
    assert run.verdict == "reproducible"


def test_a_list_that_holds_too_little_for_the_growth_explains_nothing(investigate):
    code = TOY_HISTORY.replace("allocated += 100_000", "driver += 100_000").replace("allocated -=", "driver -=")
    assert investigate("leak", code, nightly="pass").verdict == "reproducible"


@long
@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        (TOY_HISTORY.replace(".append(Kept())", ' = log["losses"] + [Kept()]'), "explained"),
        (TOY_HISTORY + '    log["losses"][100]\n', "explained"),
        (TOY_HISTORY + '        log["losses"][step]\n', "explained"),
        (
            TOY_HISTORY + '    log["losses"][100]\n    for _ in range(1500):\n        torch.memory.allocated += 9999\n',
            "reproducible",
        ),
    ],
    ids=["rebound", "needed after the loop", "needed in the loop", "a real leak after it is needed"],
)
def test_emptying_explains_only_loops_that_it_saw_through(investigate, code, verdict):
    assert investigate("leak", code, nightly="pass").verdict == verdict


def test_nested_and_private_containers_are_found_but_not_inherited_ones():
    class Base:
        __module__ = "torch.nn"

        def __init__(self):
            self._hooks = {}

    class Net(Base):
        __module__ = "__main__"

        def __init__(self):
            super().__init__()
            self._hooks.clear()
            self._cache, self.log = [], {"loss": [], "owner": self}

    net = Net()
    net._attached_by_torch = []
    names = {name for name, _ in named_containers(sys._getframe()) if name.startswith("net")}
    assert names == {"net._cache", "net.log", "net.log['loss']"}


def test_a_rebound_list_is_followed_only_if_it_holds_the_old_entries():
    old = [object()]
    sighting = Sighting(id(old), 0, 1, old[-1])
    assert sighting.goes_on_in([*old, object()])
    assert not sighting.goes_on_in([object(), object()])
