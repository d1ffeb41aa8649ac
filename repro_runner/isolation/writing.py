"""Writes `isolated.py`: at most ten plain statements that show a call's bug."""

import ast
import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from repro_runner.isolation.bug import Bug, Culprit
from repro_runner.isolation.replays import usual_tolerance
from repro_runner.isolation.variations import twin_of
from repro_runner.judge.launching import Launcher
from repro_runner.probe.backends import BACKENDS
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.source import CallSource, literal_source, source_of_call
from repro_runner.probe.main import constant_setting
from repro_runner.records.evidence import IsolatedCall

MOST_STATEMENTS = 10
MOST_ASSIGNMENTS = 6
LEAKED_BYTES = 2**27  # what the loop aims at: plain to see, and harmless
FEWEST_ITERATIONS, MOST_ITERATIONS = 20, 1000
DRAWN_VALUES, STATISTICS_TOLERANCE = 2**14, 0.1  # the statistics of so many values agree to about 0.01


def spellings(culprit: Culprit) -> Iterator[RecordedCall]:
    """Ways to write the call, the plainest first. The last ones are for an op that only the device has."""
    call, within = culprit.call, culprit.within
    is_its_function = within is not None and within.name in call.name
    if within and is_its_function:
        yield within
    if call.namesake:
        yield replace(call, function=call.namesake)
    yield call
    if within and not is_its_function:
        yield within
    if culprit.forward:
        yield culprit.forward


def statistics_of(source: CallSource, call: RecordedCall) -> CallSource:
    """Two devices draw different numbers, so they are compared by centre, spread, and repeats in and between calls."""
    draw = source.expression + "[0]" * call.returns_several
    draws = f"torch.stack([{draw}.clone() for _ in range(2 + {DRAWN_VALUES} // {draw}.numel())]).cpu().double()"
    draws += ".asinh()"  # heavy tails, such as Cauchy's, have no mean or spread as they are
    repeats = [f"draws.{steps}.eq(0).double().mean()" for steps in ("flatten().diff()", "diff(dim=0)")]
    statistics = ", ".join(["draws.mean() / draws.std()", "draws.std().log()", *repeats])
    return replace(source, set_up=[*source.set_up, f"draws = {draws}"], expression=f"torch.stack([{statistics}])")


class ProgramWriter:
    def __init__(self, bug: Bug, culprit: Culprit, launcher: Launcher) -> None:
        self._bug, self._culprit, self._device = bug, culprit, launcher.device
        self._variables = _torch_variables(launcher)

    def isolated_call(self, spelling: RecordedCall) -> IsolatedCall:
        """The inputs share statements where they would otherwise make the program too long."""
        for assignments in range(MOST_ASSIGNMENTS, 0, -1):
            source = source_of_call(spelling, assignments)
            if self._culprit.is_random:
                source = statistics_of(source, spelling)
            program = self._program(source, spelling, assignments)
            if sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(program))) <= MOST_STATEMENTS:
                break
        call = self._culprit.call
        return IsolatedCall(
            op=call.op,
            overload=call.function.rpartition(".")[2] if call.is_op else None,
            inputs=[tensor.describe() for tensor in spelling.tensors[:16]],
            set_up=source.set_up,
            expression=source.expression,
            program=program,
            files={name: base64.b64encode(data).decode() for name, data in source.files.items()},
            tolerance=self._tolerance() if self._bug.kind in ("wrong", "wrong_on_the_cpu") else None,
            bytes_per_call=self._culprit.bytes_per_call or None,
            leaks_its_inputs=self._culprit.on_new_inputs,
        )

    def _program(self, source: CallSource, spelling: RecordedCall, assignments: int) -> str:
        modules = {"os"} if self._variables else set()
        if self._bug.kind == "leak":
            body = self._loop(source)
            modules |= {"contextlib"} if self._culprit.raises else set()
            modules |= {"resource"} if self._bug.counter == "process" else set()
        elif self._bug.kind == "slow":
            twin = twin_of(spelling, BACKENDS[self._device].is_gpu)
            body = self._race(source, source_of_call(twin, assignments))
            modules |= {"timeit"}
        elif self._bug.kind == "wrong" and not self._culprit.is_accepted:
            body = self._comparison(source)
        else:
            body = [f'device = "{self._device}"', *source.set_up, *self._single_call(source, spelling)]
            modules |= {"unittest"} if self._culprit.is_accepted else set()
        head = [f"import {', '.join(sorted(modules))}"] if modules else []
        if self._variables:
            head.append(f"os.environ.update({self._variables!r})")
        return "\n".join([*head, "import torch", "", *body, ""])

    def _single_call(self, source: CallSource, spelling: RecordedCall) -> list[str]:
        if self._culprit.is_accepted:
            return ["with unittest.TestCase().assertRaises(Exception):", f"    print({source.expression})"]
        if self._culprit.expected is None:
            return [f"print({source.expression})"]  # printing waits for the GPU
        values, shape = self._culprit.expected
        rounded = [float(f"{value:.6g}") for value in values]
        return [
            f"result = {source.expression}{'[0]' if spelling.returns_several else ''}",
            f"expected = torch.tensor({literal_source(rounded, tuple(shape))})",
            self._assertion("result, expected", "check_dtype"),
        ]

    def _comparison(self, source: CallSource) -> list[str]:
        function = ["def run(device):", *_indented([*source.set_up, f"return {source.expression}"])]
        return ["", *function, "", "", self._assertion(f'run("{self._device}"), run("cpu")', "check_device")]

    def _race(self, source: CallSource, twin: CallSource) -> list[str]:
        def timed(name: str, device: str, each: CallSource) -> list[str]:
            call = each.expression if device == "cpu" else f"({each.expression}, torch.{device}.synchronize())"
            inputs = [line for line in each.set_up if "manual_seed" not in line]
            return [f'device = "{device}"', *inputs, f"{name} = min(timeit.repeat(lambda: {call}, number=1))", ""]

        assertion = f"assert seconds < {self._culprit.least_slowdown:.0f} * baseline, (seconds, baseline)"
        return [*timed("seconds", self._device, source), *timed("baseline", "cpu", twin), assertion]

    def _assertion(self, sides: str, unchecked: str) -> str:
        options = f"rtol={self._tolerance():g}, atol={self._tolerance():g}, equal_nan=True, {unchecked}=False"
        return f"torch.testing.assert_close({sides}, {options})"

    def _tolerance(self) -> float:
        """Wide enough for a GPU's rounding, unless the error is smaller than that."""
        if self._culprit.is_random:
            return STATISTICS_TOLERANCE
        usual, error = usual_tolerance(self._culprit.call), self._culprit.relative_error
        return min(usual, float(f"{error / 10:.0e}")) if error else usual

    def _loop(self, source: CallSource) -> list[str]:
        iterations = min(max(LEAKED_BYTES / max(self._culprit.bytes_per_call, 1), FEWEST_ITERATIONS), MOST_ITERATIONS)
        call = [source.expression]
        if self._culprit.raises:
            call = ["with contextlib.suppress(Exception):", *_indented(call)]
        before, inside = ([], source.set_up) if self._culprit.on_new_inputs else (source.set_up, [])
        public_counter = BACKENDS[self._device].public_counters.get(self._bug.counter)
        reading = (
            f"torch.{public_counter}()" if public_counter else "resource.getrusage(resource.RUSAGE_SELF).ru_maxrss"
        )
        body = _indented([*inside, *call, f"print(step, {reading})"])
        return [f'device = "{self._device}"', *before, f"for step in range({int(float(f'{iterations:.1g}'))}):", *body]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _torch_variables(launcher: Launcher) -> dict[str, str]:
    """Those of the report's and the maintainer's variables that torch reads, since the bug may need them."""
    job = launcher.context.job
    variables = {**job.environment, **job.report_environment}
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(launcher.program).body:
            variables |= constant_setting(statement)
    return {name: value for name, value in variables.items() if name.startswith(("PYTORCH_", "TORCH_"))}
