"""Made-up results."""

from repro_runner.records.evidence import BuildResult, Curve, Memory
from repro_runner.records.result import Machine, Result
from triagebot.report.spec import ReproSpec

SPEC = ReproSpec(symptom="leak", runnable=True, code="import torch\n")
VERSIONS = {"reported": "2.5.1", "stable": "2.6.0", "nightly": "2.7.0.dev20250125", "mine": "2.7.0a0+git1234abc"}


def build(name, outcome, version=None, rate=800_000, length=1000, **fields):
    rate = rate if outcome == "shows" else 0
    iterations = list(range(0, length + 1, max(length // 100, 1)))
    curve = Curve(line=3, iterations=iterations, counters={"driver": [2**25 + rate * n for n in iterations]})
    memory = Memory(counter="driver" if rate else None, bytes_per_iteration=rate, iterations=length, curve=curve)
    counts = {"shown": 4, "trials": 4} if outcome == "shows" else {"shown": 0, "trials": 5}
    defaults = {"memory": memory if outcome in ("shows", "clear") else None, **counts}
    return BuildResult(name=name, version=version or VERSIONS[name], outcome=outcome, **{**defaults, **fields})


def result(*builds, symptom="leak", macos="15.5", control=None, **outcomes):
    machine = Machine(system=f"macOS {macos}", macos=macos, chip="Apple M2", ram_bytes=2**34, sandbox="Seatbelt")
    rows = [*builds, *(build(name, outcome) for name, outcome in outcomes.items())]
    return Result(job_id="job", symptom=symptom, device="mps", machine=machine, builds=rows, control=control)
