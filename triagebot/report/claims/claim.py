"""The fields of a Claim: what the report says happens."""

from dataclasses import dataclass
from typing import Any

from repro_runner.judge.memory_errors import EXHAUSTED
from repro_runner.records.base import Symptom
from triagebot.report.blocks.failure import signal_in
from triagebot.report.claims import expectations, quotes
from triagebot.report.claims.symptom import ENDS_THE_PROGRAM, Shown
from triagebot.report.prose import quantities
from triagebot.report.prose.cues import SYSTEM_HANG, blames_input, wants_error, wants_result
from triagebot.report.prose.wording import clauses, read_subjects
from triagebot.report.repro import needs
from triagebot.report.repro.models import hub_use
from triagebot.report.repro.program import Program
from triagebot.report.spec import ReportedCase

_WORDS = "the title and the prose"


class Findings:
    """A spec's fields, each with where it came from."""

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.sources: dict[str, str] = {}

    def note(self, field: str, value: object, place: str) -> None:
        """Record a field's value and its place, unless the field has a value already."""
        if value and field not in self.fields:
            self.fields[field], self.sources[field] = value, place

    def of_a_case(self) -> dict[str, Any]:
        return {name: value for name, value in self.fields.items() if name in ReportedCase.model_fields}


@dataclass(frozen=True)
class Evidence:
    said: list[str]
    """The title, then the sentences of the body and of the comment that has the code."""
    program: Program
    shown: Shown | None
    torch: str | None
    misses_an_error: bool


def _read_program(program: Program, findings: Findings) -> None:
    if program.chain and program.source:
        places = "; ".join(step.snippet.block.place for step in program.chain.steps[:20])
        findings.note("code", program.source.text.lstrip("\n").rstrip() + "\n", places)
        findings.note("packages", needs.packages(program.source, program.chain.page.document.text), "the code")
        findings.note("models", hub_use(program.source, program.invocation.arguments).ids, "the code")
        findings.note("obstacle", program.obstacle, "the code")
    for field, place in program.invocation.sources.items():
        findings.note(field, getattr(program.invocation, field), place)


def read_claim(evidence: Evidence, symptom: Symptom | None) -> Findings:
    """Read the program, and what the report claims of it if it has this symptom."""
    said, program, findings = evidence.said, evidence.program, Findings()
    _read_program(program, findings)
    _read_failure(evidence, symptom, findings)
    findings.note("subjects", read_subjects(said, program.code), _WORDS)
    findings.note("wants_error", _asks_for_an_error(evidence), _WORDS)
    findings.note("wants_result", wants_result(said), _WORDS)
    findings.note("blames_input", symptom in ENDS_THE_PROGRAM and blames_input(said, program.code.text), _WORDS)
    findings.note("warns_of_system_hang", any(map(SYSTEM_HANG.search, said)), _WORDS)
    if program.chain and not program.missing:
        output, place = expectations.pasted_output(program, evidence.torch, every_block=symptom == "slow")
        findings.note("output", output if output != findings.fields.get("error_message") else None, place)
        findings.note(
            "expected", expectations.expected_values(program.chain, evidence.torch), program.chain.page.document.name
        )
    if program.runnable and symptom in ("wrong_result", *ENDS_THE_PROGRAM):
        _read_quotes(evidence, symptom, findings)
    if symptom == "slow":
        findings.note("slowdown", quantities.slowdown(said), _WORDS)
    if symptom == "leak":
        _read_growth(evidence, findings)
    return findings


def _read_quotes(evidence: Evidence, symptom: Symptom | None, findings: Findings) -> None:
    """Note the passages in which a run may find what the parser has missed."""
    shown, program = evidence.shown, evidence.program
    if symptom == "wrong_result" and quotes.exits_with_0_on_the_bug(evidence.said, program.code):
        findings.fields["exit_status"], findings.sources["exit_status"] = 0, _WORDS
    is_about_values = "silently" in evidence.said[0].lower() and not findings.fields.get("wants_error")
    if evidence.misses_an_error and not is_about_values:
        return  # an error that such a report quotes is the one that it wishes for
    if symptom == "wrong_result" and expectations.gives_two_runs(program, evidence.torch):
        return
    if shown and shown.failure.is_crash:
        # So is one beside a crash, but nobody wishes for a failed assertion.
        pasted = [line for passage in quotes.passages([], program, evidence.torch) for line in passage.split("\n")]
        findings.note("quotes", [line for line in pasted if "INTERNAL ASSERT" in line], "the report")
        return
    is_pasted = shown is not None and shown.is_pasted and not shown.is_another_programs
    findings.note("quotes", quotes.passages([] if is_pasted else evidence.said, program, evidence.torch), "the report")
    if symptom == "wrong_result":
        findings.note("healthy_quotes", quotes.healthy_passages(evidence.said, program), "the report")
    if not is_pasted:
        findings.note("failing_statement", quotes.marked_statement(program.code), "a comment in the code")


def _asks_for_an_error(evidence: Evidence) -> bool:
    """Say whether the reporter wants the call refused. "This should throw:" above their own error is no such wish."""
    chain, said = evidence.program.chain, evidence.said
    if chain is None:
        return wants_error(said)
    if evidence.shown and evidence.shown.failure.symptom == "exception":
        outputs = [each for step in chain.steps for each in step.outputs if not step.is_aside(each)]
        leads = {each.block.lead for each in outputs if each.block.lead.endswith(":")}
        said = [sentence for sentence in said if sentence not in leads or len(clauses(sentence)) > 1]
    return wants_error(said) or expectations.expects_a_pasted_error(chain)


def _read_failure(evidence: Evidence, symptom: Symptom | None, findings: Findings) -> None:
    shown = evidence.shown
    if shown and shown.failure.symptom == symptom:
        findings.note("failing_statement", shown.failure.statement, shown.place)
        if symptom != "hang":  # the reporter's Ctrl-C is not the bug
            findings.note("error_type", shown.failure.error_type, shown.place)
            findings.note("error_message", shown.failure.message, shown.place)
            findings.note("signal", shown.failure.signal, shown.place)
    if symptom == "crash":
        findings.note("signal", signal_in("\n".join(evidence.said)), _WORDS)
    if symptom == "unsupported_op":
        findings.note("error_type", "NotImplementedError", _WORDS)


def _read_growth(evidence: Evidence, findings: Findings) -> None:
    said, shown = evidence.said, evidence.shown
    if shown:
        findings.note("out_of_memory", shown.failure.is_out_of_memory, shown.place)
        findings.note("counter", quantities.exhausted_counter(shown.failure.message or ""), shown.place)
    findings.note("out_of_memory", any(map(EXHAUSTED.search, said)), _WORDS)
    findings.note("counter", quantities.growing_counter(said), _WORDS)
    findings.note("counter", quantities.only_counter(evidence.program.code.text), "the code")
    findings.note("bytes_per_iteration", quantities.stated_rate(said), _WORDS)
    output = findings.fields.get("output", "")
    findings.note("bytes_per_iteration", quantities.printed_rate(output), "the output")
    findings.note("bytes_per_iteration", quantities.rate_over_steps(said), _WORDS)
    rate = findings.fields.get("bytes_per_iteration")
    findings.note("grown_bytes", quantities.stated_total(said, output, rate), _WORDS)
    is_its_own = shown and shown.is_pasted and not shown.is_another_programs
    if shown and is_its_own and not rate and (shown.failure.statement or "") in evidence.program.code.text:
        findings.note("grown_bytes", quantities.exhausted_bytes(shown.failure.message or ""), shown.place)
