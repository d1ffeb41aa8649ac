"""The flags of every command that runs a report, declared once."""

import functools
import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from repro_runner.records.repro import Limits
from repro_runner.terminal import say
from triagebot.cli import options
from triagebot.errors import BadInput

if TYPE_CHECKING:
    from triagebot.usecases.options import RunOptions

DEFAULTS = Limits()


@dataclass(frozen=True)
class RunFlags:
    build: options.BuildsOption = None
    device: options.DeviceOption = None
    wheels: options.WheelsOption = None
    out: options.OutOption = None
    as_json: options.JsonOption = False
    seconds: options.SecondsOption = DEFAULTS.seconds
    iterations: options.IterationsOption = None
    max_memory: options.MaxMemoryOption = None
    stall_seconds: options.StallOption = DEFAULTS.stall_seconds
    env: options.EnvironmentOption = None
    sandbox: options.SandboxOption = True

    def run_options(self) -> "RunOptions":
        from triagebot.usecases.options import RunOptions

        return RunOptions(
            builds=self.build or (),
            device=self.device,
            limits=limits_of(self.seconds, self.iterations, self.max_memory, self.stall_seconds),
            environment=options.variables(self.env or []),
            wheels=self.wheels,
            sandbox=self.sandbox,
            out=self.out,
            progress=say,
        )


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2), flush=True)


def limits_of(seconds: float, iterations: int | None, max_memory: str | None, stall_seconds: float) -> Limits:
    ceiling = options.byte_count(max_memory) if max_memory else None
    if not math.isfinite(seconds + stall_seconds):
        raise BadInput("A number of seconds has to be finite.")
    return Limits(seconds=seconds, iterations=iterations, memory_bytes=ceiling, stall_seconds=stall_seconds)


def with_run_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of RunFlags in place of the command's parameter `flags`, and gathers them again."""
    shared = inspect.signature(RunFlags).parameters
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        parameters += shared.values() if parameter.name == "flags" else [parameter]
    signature = inspect.Signature(parameters)

    @functools.wraps(command)
    def gathering(*arguments: object, **named: object) -> None:
        given = signature.bind(*arguments, **named).arguments
        flags = RunFlags(**{name: given.pop(name) for name in shared if name in given})
        command(flags=flags, **given)

    vars(gathering)["__signature__"] = signature
    gathering.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathering
