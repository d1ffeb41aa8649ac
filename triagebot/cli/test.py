"""`triagebot test`."""

from repro_runner.contract import DraftTest
from triagebot.cli import options
from triagebot.cli.search_options import DEFAULTS, BudgetOption, Flags

BUDGET = DraftTest().seconds


def test(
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
    """Draft a regression test, and run it on a bad and a good build. --out receives test_regression.py."""
    from triagebot.cli.searching import search

    limits = seconds, iterations, max_memory, stall_seconds
    search("test", report, Flags(build, device, wheels, out, as_json, budget, symptom, *limits, env, sandbox))
