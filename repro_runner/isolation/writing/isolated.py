"""Writes `isolated.py`: at most ten plain statements that show a call's bug."""

import ast
import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from repro_runner.isolation.culprit import Culprit
from repro_runner.isolation.variations import with_random_values
from repro_runner.isolation.writing import rendered
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.source import MOST_ASSIGNMENTS, CallSource, source_of_call, source_of_layer
from repro_runner.probe.main import constant_setting
from repro_runner.records.evidence import IsolatedCall
from repro_runner.records.job import AnyJob

if TYPE_CHECKING:
    from repro_runner.isolation.bugs import Bug

MOST_STATEMENTS = 10
DRAWN_VALUES, STATISTICS_TOLERANCE = 2**14, 0.1  # the statistics of so many values agree to about 0.01


@dataclass(frozen=True)
class Spelling:
    """One way to write a call."""

    call: RecordedCall
    as_its_layer: bool = False
    assignments: int = MOST_ASSIGNMENTS
    """The inputs beyond this many share a statement."""

    def source(self) -> CallSource:
        return source_of_layer(self.call) if self.as_its_layer else source_of_call(self.call, self.assignments)


def spellings(culprit: Culprit) -> Iterator[Spelling]:
    """Offers ways to write the call, the plainest first. The last ones are for an op that only the device has."""
    call, within = culprit.call, culprit.within
    function = within or call
    # A layer brings weights and options of its own, so only its input may change with the step.
    steps_its_input = bool(function.tensors and function.tensors[0].growing) and not any(
        tensor.growing for tensor in function.tensors[1:]
    )
    if function.layer and function == with_random_values(function) and (steps_its_input or not function.is_stepped):
        yield Spelling(function, as_its_layer=True)
    is_its_function = within is not None and within.name in call.name
    calls = [within] if is_its_function else []
    if call.namesake:
        calls.append(replace(call, function=call.namesake))
    calls += [call, None if is_its_function else within, culprit.forward]
    for each in filter(None, calls):
        named = each.with_named_flags()
        yield Spelling(named)
        if named != each and not each.is_op:  # a function's names are guessed from its op's
            yield Spelling(each)


def statistics_of(source: CallSource, call: RecordedCall) -> CallSource:
    """Two devices draw different numbers, so they are compared by centre, spread, and repeats in and between calls."""
    draw = source.expression + "[0]" * call.returns_several
    draws = f"torch.stack([{draw}.clone() for _ in range(2 + {DRAWN_VALUES} // {draw}.numel())]).cpu().double()"
    draws += ".asinh()"  # heavy tails, such as Cauchy's, have no mean or spread as they are
    repeats = [f"draws.{steps}.eq(0).double().mean()" for steps in ("flatten().diff()", "diff(dim=0)")]
    statistics = ", ".join(["draws.mean() / draws.std()", "draws.std().log()", *repeats])
    return replace(source, set_up=[*source.set_up, f"draws = {draws}"], expression=f"torch.stack([{statistics}])")


def isolated_call(bug: "Bug", culprit: Culprit, spelling: Spelling) -> IsolatedCall:
    """Writes the call and its program. The inputs share statements where the program would otherwise be too long."""
    for assignments in range(MOST_ASSIGNMENTS, 0, -1):
        call = _written(bug, culprit, replace(spelling, assignments=assignments))
        if sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(call.program))) <= MOST_STATEMENTS:
            break
    return call


def _written(bug: "Bug", culprit: Culprit, spelling: Spelling) -> IsolatedCall:
    source = spelling.source()
    if culprit.is_random:
        source = statistics_of(source, spelling.call)
    call = IsolatedCall(
        op=culprit.call.op,
        overload=culprit.call.function.rpartition(".")[2] if culprit.call.is_op else None,
        inputs=[tensor.describe() for tensor in spelling.call.tensors[:16]],
        set_up=source.set_up,
        expression=source.expression,
        program="",
        files={name: base64.b64encode(data).decode() for name, data in source.files.items()},
    )
    call = bug.completed(call, culprit)
    form, values = bug.isolated_program(culprit, spelling)
    common = {"form": form, "call": call, "device": bug.job.device, "variables": _torch_variables(bug.job)}
    return replace(call, program=rendered("isolated", {**common, **values}))


def saved_inputs(call: IsolatedCall) -> dict[str, bytes]:
    return {name: base64.b64decode(text) for name, text in call.files.items()}


def _torch_variables(job: AnyJob) -> dict[str, str]:
    """Returns those of the report's and the maintainer's variables that torch reads, since the bug may need them."""
    variables = {**job.environment, **job.report_environment}
    with suppress(SyntaxError, ValueError):
        for statement in ast.parse(job.program).body:
            variables |= constant_setting(statement)
    return {name: value for name, value in variables.items() if name.startswith(("PYTORCH_", "TORCH_"))}
