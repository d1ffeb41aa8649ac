"""Scripts that the runner writes from its own probe: for a thread's further cases, the op check and experiments."""

import ast
from dataclasses import dataclass, field
from functools import lru_cache

from repro_runner.contract import Symptom
from repro_runner.inlining import inline_probe


@dataclass(frozen=True)
class Probe:
    """A watcher, and the module of `repro_runner.probe` that defines it."""

    module: str
    watcher: str


PLAIN = Probe("watcher", "Watcher")
OP_CHECK = Probe("shadow", "ShadowWatcher")
SYMPTOM_PROBES: dict[Symptom, Probe] = {
    "leak": Probe("memory", "MemoryWatcher"),
    "wrong_result": OP_CHECK,
    "exception": PLAIN,
    "crash": PLAIN,
    "unsupported_op": PLAIN,
    "hang": Probe("stalls", "StallWatcher"),
    "slow": Probe("clocks", "ClockWatcher"),
    "disabled_test": Probe("suite", "SuiteWatcher"),
}
# For a script that judges itself. They are named, not imported, since the bot that writes it runs no trial.
SYMPTOM_EXAMINERS: dict[Symptom, str] = {
    "leak": "repro_runner.symptoms.leak.examiner:LeakExaminer",
    "wrong_result": "repro_runner.symptoms.wrong_result:WrongResultExaminer",
    "exception": "repro_runner.symptoms.exception:ExceptionExaminer",
    "crash": "repro_runner.symptoms.crash:CrashExaminer",
    "unsupported_op": "repro_runner.symptoms.unsupported_op:UnsupportedOpExaminer",
    "hang": "repro_runner.symptoms.hang:HangExaminer",
    "slow": "repro_runner.symptoms.slow:SlowExaminer",
    "disabled_test": "repro_runner.symptoms.unit_test:UnitTestExaminer",
}


@dataclass(frozen=True)
class ProgramSettings:
    """The arguments and variables with which a report starts its program."""

    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@lru_cache(maxsize=8)
def settings_in(script: str) -> ProgramSettings:
    """Every script states them as the literals ARGUMENTS and ENVIRONMENT."""
    literals = {}
    for statement in ast.parse(script).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) in ("ARGUMENTS", "ENVIRONMENT"):
            literals[ast.unparse(statement.targets[0]).lower()] = ast.literal_eval(statement.value)
    return ProgramSettings(**literals)


def write_script(probe: Probe, settings: ProgramSettings) -> str:
    """It holds no program and names no device, since a trial passes both by their flags."""
    return "\n".join(
        [
            "from __future__ import annotations",
            f"ARGUMENTS = {settings.arguments!r}",
            f"ENVIRONMENT = {settings.environment!r}",
            inline_probe("main", probe.module),
            'if __name__ == "__main__":',
            f'    sys.exit(main("", {probe.watcher}, "cpu", ARGUMENTS, ENVIRONMENT))',
            "",
        ]
    )
