"""A stand-in for an Actions runner: it executes the steps of .github/workflows/repro.yml on this machine."""

import base64
import gzip
import io
import os
import re
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

WORKFLOW_FILE = Path(__file__).parents[2] / ".github" / "workflows" / "repro.yml"
EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
STEP_SECONDS = 600


@dataclass
class Run:
    title: str
    labels: str
    """As JSON."""
    conclusion: str = "success"
    artifacts: dict[str, bytes] = field(default_factory=dict)
    """Each a zip file, as GitHub serves it."""
    log: str = ""

    def files(self, artifact="result"):
        with zipfile.ZipFile(io.BytesIO(self.artifacts[artifact])) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def load_workflow():
    workflow = yaml.safe_load(WORKFLOW_FILE.read_text())
    workflow["on"] = workflow.pop(True)  # YAML 1.1 reads `on` as a boolean
    return workflow


def inputs_for(job):
    return {"job_id": job.id, "job": base64.b64encode(gzip.compress(job.model_dump_json().encode())).decode()}


def run_workflow(inputs, folder, environment=None):
    """Runs one dispatch in the new folder `folder`. `environment` is added to the runner machine's own."""
    workflow = load_workflow()
    (job,) = workflow["jobs"].values()
    temp = Path(folder) / "temp"
    temp.mkdir(parents=True)
    context = {"runner.temp": str(temp), **_inputs(workflow, inputs)}
    machine = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "RUNNER_TEMP": str(temp),
        "TRIAGEBOT_LOCK_FILE": str(Path(folder) / "lock"),
        **(environment or {}),
    }
    run = Run(_expand(workflow["run-name"], context), context["inputs.runner"])
    for step in job["steps"]:
        outcome = _execute(step, context, machine, run) if _is_due(step, context, run) else "skipped"
        context[f"steps.{step.get('id')}.outcome"] = outcome
        run.conclusion = "failure" if outcome == "failure" else run.conclusion
    return run


def _inputs(workflow, given):
    declared = workflow["on"]["workflow_dispatch"]["inputs"]
    assert given.keys() <= declared.keys(), "GitHub refuses an input that is not declared"
    return {f"inputs.{name}": given[name] if name in given else spec["default"] for name, spec in declared.items()}


def _expand(text, context):
    return EXPRESSION.sub(lambda found: context[found[1]], text)


def _is_due(step, context, run):
    """Knows only the conditions that the workflow uses, and raises on any other."""
    failed = run.conclusion == "failure"
    truths = {"success()": not failed, "failure()": failed, "always()": True, "!cancelled()": True}

    def holds(term):
        name, equals, value = term.partition(" == ")
        return context[name] == value.strip("'") if equals else truths[term]

    return all(map(holds, EXPRESSION.sub(r"\1", step.get("if", "success()")).split(" && ")))


def _execute(step, context, machine, run):
    if "uses" in step:
        assert step["uses"].startswith("actions/upload-artifact@")
        return _upload(step["with"]["name"], Path(_expand(step["with"]["path"], context)), run)
    ended = subprocess.run(
        ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", _expand(step["run"], context)],
        cwd=Path(context["runner.temp"]).parent,
        env=machine | {name: _expand(value, context) for name, value in step.get("env", {}).items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=STEP_SECONDS,
    )
    run.log += f"## {step['name']}\n{ended.stdout.decode(errors='replace')}"
    return "failure" if ended.returncode else "success"


def _upload(name, folder, run):
    files = sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("."))
    if not files:
        return "failure"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in files:
            archive.write(path, path.relative_to(folder))
    run.artifacts[name] = buffer.getvalue()
    return "success"
