"""The files that a run's page offers, beside a job's script and logs."""

from contextlib import suppress

from repro_runner.records.evidence import IsolatedCall
from repro_runner.records.findings import Drafted, Isolated
from repro_runner.records.result import Result
from triagebot.answer.searches.definition import saved_inputs
from triagebot.answer.searches.finding import finding_answer
from triagebot.answer.searches.isolate import FILE
from triagebot.errors import BadInput, TriageError
from triagebot.report.spec import ReproSpec
from triagebot.script import program_of
from triagebot.store.tables import Run


def spec_by_hand(run: Run) -> ReproSpec | None:
    """Gives what the script that judges itself is made from, or None if the run has no program."""
    if not run.executions:
        return None
    spec = run.spec
    if run.kind == "pull_tests":  # only the job names them
        spec = spec.model_copy(update={"test": run.executions[0].job.claim.test})
    try:
        program_of(spec)
    except BadInput:
        return None
    return spec if spec.symptom else None


def isolated_call(program: Result) -> IsolatedCall | None:
    calls = [build.isolated for build in program.builds if build.isolated]
    return calls[-1] if calls else None


def files_of(spec: ReproSpec, program: Result) -> dict[str, bytes]:
    """Gives what a search or an isolation wrote for one of a job's programs, with the inputs that it reads."""
    finding, call = program.finding, isolated_call(program)
    code: dict[str, str] = {}
    inputs: dict[str, str] = {}
    if finding:
        code = {listing.file: listing.code for listing in finding_answer(spec, program).listings if listing.file}
        if isinstance(finding, Drafted):
            inputs = finding.files
        elif isinstance(finding, Isolated) and finding.call:
            inputs = finding.call.files
    elif call:
        code, inputs = {FILE: call.program}, call.files
    files = {name: text.encode() for name, text in code.items()}
    with suppress(TriageError):  # the runner sent damaged inputs, which must not take the page down
        files |= saved_inputs(inputs)
    return files
