"""What isolated.py looks like, for calls that were recorded on the CPU."""

import ast
from dataclasses import replace

import pytest
import torch

from repro_runner.isolation.culprit import CallLeak, Culprit
from repro_runner.isolation.writing.isolated import Spelling, isolated_call, spellings
from repro_runner.isolation.writing.wrapping import wrapped
from repro_runner.probe import backends
from repro_runner.probe.calls.capture import CallCapture
from repro_runner.probe.calls.data import NotRecordable
from repro_runner.probe.interception import intercepting_functions
from repro_runner.records.evidence import Divergence
from tests.isolation.material import bug_of, call_of, tensor

GELU = call_of("gelu", tensor(4, 8))


@pytest.fixture
def recorded(monkeypatch):
    """Runs some work, and returns its call of the function with that name."""
    monkeypatch.setattr(backends, "_running", [backends.CPU])

    def record(name, work):
        calls = {}

        def note(function, args, kwargs):
            if function.__name__ == name:
                calls[name] = CallCapture(function, args, kwargs).in_full(saves_all=False)
            return function(*args, **kwargs)

        with intercepting_functions(note):
            work()
        return calls[name]

    return record


def test_a_layers_call_is_written_as_the_layer_and_else_with_plain_names(recorded):
    lstm, x = torch.nn.LSTM(8, 16, batch_first=True), torch.randn(2, 5, 8)
    culprit = Culprit(recorded("lstm", lambda: lstm(x))).on_random_values()
    as_layer, as_function, *_ = (
        isolated_call(bug_of("crash", device="cpu"), culprit, spelling) for spelling in spellings(culprit)
    )
    assert "layer = torch.nn.LSTM(8, 16, batch_first=True).to(device)" in as_layer.set_up
    assert as_function.expression == (
        "torch.lstm(x, (hx_0, hx_1), [params_0, params_1, params_2, params_3], "
        "has_biases=True, num_layers=1, dropout=0.0, train=True, bidirectional=False, batch_first=True)"
    )
    for call in (as_layer, as_function):
        exec(call.program, {})


def test_a_call_with_many_inputs_keeps_to_ten_statements_and_to_lines_that_can_be_read(recorded):
    lstm, x = torch.nn.LSTM(256, 256, batch_first=True), torch.randn(16, 10, 256)
    culprit = Culprit(recorded("lstm", lambda: lstm(x)), leak=CallLeak("driver", 8e5, wait="empty_cache"))
    culprit = culprit.on_random_values()
    program = isolated_call(bug_of("leak"), culprit, Spelling(culprit.call.with_named_flags())).program
    assert sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(program))) <= 10
    assert max(map(len, program.splitlines())) <= 100 and "\nparams_0, params_1, params_2, params_3 = (\n" in program


@pytest.mark.parametrize("shape", ["a, b = ({}, 1)", "f(g({}), 1)[0]", "x[{}, 1]", "return f({}, k='), (')", "f({})"])
def test_wrapping_changes_no_statements_meaning(shape):
    statement = shape.format(list(range(40)))
    assert "\n" in wrapped(statement) and ast.dump(ast.parse(wrapped(statement))) == ast.dump(ast.parse(statement))


def test_a_function_that_a_model_calls_itself_has_no_layer(recorded):
    class Model(torch.nn.Module):
        def forward(self, input):
            return torch.tanh(input)

    assert recorded("tanh", lambda: torch.nn.Sequential(Model())(torch.ones(3))).layer is None


@pytest.mark.parametrize("forged", [{"layer": "Linear(__import__('os'))"}, {"parameters": ["x = 1; y"]}])
def test_a_forged_layer_or_name_is_refused(forged):
    with pytest.raises(NotRecordable):
        replace(GELU, **forged)


@pytest.mark.parametrize(("wait", "lines"), [(None, []), ("synchronize", ["    torch.mps.synchronize()"])])
def test_a_leaks_loop_waits_only_if_the_program_did(wait, lines):
    culprit = Culprit(GELU, leak=CallLeak("driver", 400_000, wait=wait))
    assert isolated_call(bug_of("leak"), culprit, Spelling(GELU)).program.splitlines()[5:] == [
        "for step in range(300):",
        "    torch.ops.aten.gelu.default(x)",
        *lines,
        "    print(step, torch.mps.driver_allocated_memory())",
    ]


WRONG = {"symptom": "wrong_result", "divergence": Divergence(op="aten::gelu", error="")}


@pytest.mark.parametrize(
    ("bug", "measured", "last_line"),
    [
        (WRONG, {}, 'torch.testing.assert_close(run("mps"), run("cpu"), rtol=0.001, atol=0.001, '),
        (WRONG, {"is_accepted": True}, "    print(torch.ops.aten.gelu.default(x))"),
        ({**WRONG, "device": "cpu"}, {"expected": ([1.0], [1])}, "torch.testing.assert_close(result, expected, "),
        ({"symptom": "slow"}, {"slowdown": 100}, "assert seconds < 10 * baseline"),
        (
            {"symptom": "leak", "device": "cpu"},
            {"leak": CallLeak("process", 9, raises=True)},
            "    print(step, resource",
        ),
    ],
)
def test_each_symptom_has_a_program_that_ends_in_its_check(bug, measured, last_line):
    program = isolated_call(bug_of(**bug), Culprit(GELU, **measured), Spelling(GELU)).program
    compile(program, "isolated.py", "exec")
    assert program.splitlines()[-1].startswith(last_line)
