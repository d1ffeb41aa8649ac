"""ReproSpec to one standalone file: a head that is about the report, and below it the modules that the head needs."""

import re
from dataclasses import fields
from importlib.metadata import version

from repro_runner.judge.examiner import probe_of
from repro_runner.probe.plan import CANNOT_TELL
from repro_runner.probe.standby import PACKAGE
from repro_runner.records.base import DEFAULT_DEVICE, Device
from repro_runner.records.claims import Claim
from triagebot.report.spec import ReproSpec
from triagebot.script.programs import claim_of, packages_of, program_of, symptom_of, what_runs
from triagebot.script.rendering import render

__all__ = ["claim_of", "packages_of", "program_of", "render_head", "render_script", "symptom_of", "what_runs"]

# An indented import is for annotations only.
_OWN_IMPORT = re.compile(r"^from (repro_runner[\w.]*) import", re.MULTILINE)


def render_script(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    """Returns the script that runs alone, and says whether the bug shows."""
    wanted = _OWN_IMPORT.findall(program_of(spec)) if spec.test or spec.is_drafted else []
    wanted += ["repro_runner.by_hand.judging", f"repro_runner.judge.symptoms.{symptom_of(spec)}"]
    return _script(spec, device, _modules_for(wanted))


def render_head(spec: ReproSpec, device: Device = DEFAULT_DEVICE) -> str:
    """Returns the script without its modules. It does the same wherever `repro-runner` is on the PATH."""
    return _script(spec, device, {})


def _script(spec: ReproSpec, device: Device, modules: dict[str, str]) -> str:
    program, symptom, claim, unclaimed = program_of(spec), symptom_of(spec), claim_of(spec), Claim()
    names = [each.name for each in fields(Claim) if getattr(claim, each.name) != getattr(unclaimed, each.name)]
    return render(
        symptom,
        spec=what_runs(spec),
        program=program,
        device=device,
        watcher=probe_of(symptom),
        claim={name: getattr(claim, name) for name in names},
        modules=modules,
        version=version("triagebot"),
        cannot_tell=CANNOT_TELL,
    )


def _modules_for(wanted: list[str]) -> dict[str, str]:
    """Returns the source of these modules, of their packages and of all that they import, by path."""
    sources: dict[str, str] = {}
    pending = list(wanted)
    while pending:
        name = pending.pop()
        path = name.replace(".", "/")
        path += "/__init__.py" if (PACKAGE.parent / path).is_dir() else ".py"
        if path not in sources:
            sources[path] = (PACKAGE.parent / path).read_text("utf-8")
            pending += [*_OWN_IMPORT.findall(sources[path]), name.rpartition(".")[0] or name]
    return dict(sorted(sources.items()))
