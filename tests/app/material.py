"""Reports, and a Mac that makes its Results up."""

from pathlib import Path

from repro_runner.records.evidence import BuildResult, Memory
from repro_runner.records.result import CaseResult, Machine, Result

REPORTS = Path(__file__).parents[1] / "reports"
LSTM = (REPORTS / "leak-lstm-main-guard.md").read_text()
NO_CODE = "# MPS memory leak in Linear\n\nMemory grows on every call of my model and is never released.\n"
NOT_MPS = (REPORTS / "other-nvidia-multi-process-service.md").read_text()
CODE = """import torch

layer = torch.nn.Linear(8, 8).to("mps")
for step in range(5000):
    layer(torch.randn(4, 8, device="mps"))
"""
STILL_LEAKS = f"It still leaks with a larger layer:\n\n```python\n{CODE.replace('8', '512')}```\n"
STABLE, NIGHTLY = "2.6.0", "2.7.0.dev20250120"


def leak_report(code=CODE, prose="Memory grows on every iteration and is never released."):
    return f"# MPS memory leak in Linear\n\n{prose}\n\n```python\n{code}```\n\nPyTorch version: 2.5.1\n"


class Mac:
    """Leaks on every version but those in `outcomes`, and further cases on all but those in `case_outcomes`."""

    def __init__(self, chip="Apple M2", macos="15.5"):
        self.channels, self.outcomes = {"stable": STABLE, "nightly": NIGHTLY}, {}
        self.case_outcomes = {}
        self.machine = Machine(system=f"macOS {macos}", macos=macos, chip=chip, ram_bytes=2**34, sandbox="Seatbelt")

    def publish_nightly(self, version, outcome):
        self.channels["nightly"], self.outcomes[version] = version, outcome

    def have_everywhere(self, outcome):
        self.outcomes = dict.fromkeys(["2.5.1", *self.channels.values()], outcome)

    def result(self, job):
        builds = [self._build(request, self.outcomes) for request in job.builds]
        of_cases = [self._build(request, self.case_outcomes) for request in job.builds]
        cases = [CaseResult(label=case.label, symptom=case.symptom, builds=of_cases) for case in job.cases]
        fields = {"job_id": job.id, "symptom": job.symptom, "device": job.device, "machine": self.machine}
        return Result(**fields, builds=builds, cases=cases)

    def __call__(self, run):
        return {"result.json": self.result(run.job).model_dump_json(), "logs/stable-1.log": "1/100000 done\n"}

    def _build(self, request, outcomes):
        version = self.channels.get(request.version, request.version)
        outcome = outcomes.get(version, "shows")
        leak = Memory(counter="driver", bytes_per_iteration=8e5, interval=(7e5, 9e5), iterations=200)
        memory = {"shows": leak, "clear": Memory(interval=(0, 5), noise_floor=10, iterations=2000)}.get(outcome)
        shown = 2 * (outcome == "shows")
        return BuildResult(name=request.name, version=version, outcome=outcome, shown=shown, trials=2, memory=memory)


def headline(comment):
    return comment.partition("\n")[0].lower()
