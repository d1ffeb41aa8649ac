"""The arguments and environment variables with which the reporter saw the bug."""

import re
import shlex
from dataclasses import dataclass, field

from triagebot.report.blocks.document import Document
from triagebot.report.prose.wording import MPS
from triagebot.report.python.source import Source
from triagebot.report.repro.arguments import guess_arguments, takes_arguments
from triagebot.report.repro.drafts import Draft
from triagebot.report.repro.environment import given_variables, set_before_torch
from triagebot.report.repro.runs import ReportedRun, blamed_options, failing_run
from triagebot.report.repro.topic import Topic


@dataclass
class Invocation:
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    output: str | None = None
    """What was pasted under the chosen command."""

    @property
    def selects_mps(self) -> bool:
        return any(MPS.search(word) for word in [*self.arguments, *self.environment.values()])


def read_invocation(draft: Draft, source: Source, topic: Topic) -> Invocation:
    run = failing_run(draft.page, topic)
    invocation = Invocation(output=run.output if run else None)
    if takes_arguments(source):
        _take_arguments(invocation, run, draft.page.document, source, topic)
    for name, value, place in given_variables(draft.page, run, source, topic):
        invocation.environment[name], invocation.sources["environment"] = value, place
    invocation.repairs += [f"Set the environment variable: {k}={v}." for k, v in invocation.environment.items()]
    early = set_before_torch(source)
    if early:
        invocation.environment |= early
        invocation.sources.setdefault("environment", "the code")
    return invocation


def _take_arguments(
    invocation: Invocation, run: ReportedRun | None, document: Document, source: Source, topic: Topic
) -> None:
    if run and run.command.arguments:
        arguments, place = run.command.arguments, run.place
        has_no_mps = topic.is_mps and not any(map(MPS.search, arguments))
        if has_no_mps and _on_mps(arguments) != arguments:  # only the control's command was given
            arguments, invocation.output = _on_mps(arguments), None
    else:
        guessed = guess_arguments(source, topic)
        if guessed is None:
            invocation.missing.append("the command-line arguments that the script needs")
        arguments, place = guessed or [], "the title and the code"
        options = blamed_options(document, source.text)
        if options and options[0] not in arguments:
            arguments, place = [*arguments, *options], f"{document.name}, a sentence"
    if arguments:
        invocation.arguments, invocation.sources["arguments"] = arguments, place
        invocation.repairs.append(f"Passed the arguments: {shlex.join(arguments)}.")


def _on_mps(arguments: list[str]) -> list[str]:
    return [re.sub(r"(^|=)(?:cpu|cuda)$", r"\1mps", each) for each in arguments]
