"""`triagebot minimize`."""

from repro_runner.contract import Minimize
from triagebot.cli import options
from triagebot.cli.search_options import DEFAULTS, BudgetOption, Flags

BUDGET = Minimize().seconds


def minimize(
    report: options.ReportArgument,
    build: options.BuildsOption = None,
    device: options.DeviceOption = None,
    wheels: options.WheelsOption = None,
    out: options.OutOption = None,
    as_json: options.JsonOption = False,
    budget: BudgetOption = BUDGET,
    symptom: options.SymptomOption = None,
    seconds: options.SecondsOption = DEFAULTS.seconds,
    iterations: options.IterationsOption = None,
    max_memory: options.MaxMemoryOption = None,
    stall_seconds: options.StallOption = DEFAULTS.stall_seconds,
    env: options.EnvironmentOption = None,
    sandbox: options.SandboxOption = True,
) -> None:
    """Cut the repro down while it shows the same bug. --out receives minimal.py."""
    from triagebot.cli.searching import search

    limits = seconds, iterations, max_memory, stall_seconds
    search("minimize", report, Flags(build, device, wheels, out, as_json, budget, symptom, *limits, env, sandbox))
