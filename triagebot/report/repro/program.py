"""A draft, repaired into a program that runs, or else the list of what it lacks."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from triagebot.report.blocks.failure import before_failure
from triagebot.report.blocks.transcript import echoed
from triagebot.report.python.source import EMPTY, Source, string
from triagebot.report.repairs.comments import uncomment_failing_line
from triagebot.report.repairs.device import define_device, replace_cuda_calls, switch_to_mps
from triagebot.report.repairs.displays import drop_plots, drop_profilers, drop_progress_bars, drop_prompts
from triagebot.report.repairs.downloads import drop_download_settings
from triagebot.report.repairs.entry import call_entry_points
from triagebot.report.repairs.imports import Repaired, add_imports, drop_unused_imports
from triagebot.report.repairs.loggers import drop_loggers
from triagebot.report.repairs.references import catch_errors_of_references, is_raised_by_a_reference
from triagebot.report.repro import needs
from triagebot.report.repro.drafts import Draft
from triagebot.report.repro.invocation import Invocation, read_invocation
from triagebot.report.repro.page import Step, only_declares
from triagebot.report.repro.topic import Topic


@dataclass
class Program:
    draft: Draft | None = None
    source: Source | None = None
    repairs: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    obstacle: str | None = None
    invocation: Invocation = field(default_factory=Invocation)
    fails_on_the_cpu: bool = False
    """Its traceback is from the CPU, for a call that MPS had let through."""

    @property
    def runnable(self) -> bool:
        return self.source is not None and not self.missing and not self.obstacle

    @property
    def code(self) -> Source:
        """Empty where there is none that compiles."""
        return self.source or EMPTY

    @property
    def steps(self) -> list[Step]:
        return self.draft.steps if self.draft else []

    @property
    def printed(self) -> str:
        """The start of each output that is pasted in or after its blocks."""
        return "\n".join(each.printed[:2000] for step in self.steps[:20] for each in [step.snippet, *step.outputs[:5]])

    @property
    def docstring(self) -> str:
        """People put their whole report there."""
        return "".join(string(node.value) or "" for node in self.code.tree.body[:1] if isinstance(node, ast.Expr))


def repaired(draft: Draft, topic: Topic) -> Program:
    broken = [f"code that compiles ({step.snippet.broken})" for step in draft.steps if step.snippet.broken]
    source, repairs = _joined(draft)
    if not source:
        return Program(draft, missing=broken or ["code that compiles"])
    invocation = read_invocation(draft, source, topic)
    for repair in _repairs_for(draft, topic, invocation.selects_mps):
        source, done = repair(source)
        repairs += done
    last = draft.steps[-1]
    printed = "\n".join(before_failure(each.printed) for each in [last.snippet, *last.outputs[:1]])
    fails_on_the_cpu = last.failure is not None and is_raised_by_a_reference(last.failure, printed, source)
    if fails_on_the_cpu or topic.misses_an_error:
        source, done = catch_errors_of_references(source)
        repairs += done
    missing = [*broken, *needs.missing(source, draft.page.document.text, invocation.arguments), *invocation.missing]
    if not missing and only_declares(source):
        missing.append("the code that calls these definitions")
    repairs = list(dict.fromkeys(repairs + invocation.repairs))
    obstacle = needs.obstacle(source, invocation.arguments)
    return Program(draft, source, repairs, missing, obstacle, invocation, fails_on_the_cpu)


def _repairs_for(draft: Draft, topic: Topic, selects_mps: bool) -> list[Callable[[Source], Repaired]]:
    repairs = [] if _has_failed_as_written(draft) else [uncomment_failing_line]
    repairs += [drop_plots, drop_progress_bars, drop_profilers, drop_prompts, drop_loggers, drop_download_settings]
    is_blamed = bool(topic.failure or topic.symptoms) or draft.is_blamed or draft.steps[-1].has_output
    repairs.append(lambda source: call_entry_points(source, draft.page.document.sentences, is_blamed))
    if topic.is_mps:
        repairs.append(define_device)
    if topic.is_mps and not selects_mps:
        repairs += [replace_cuda_calls, switch_to_mps]
    return [*repairs, lambda source: add_imports(source, draft.page.imports), drop_unused_imports]


def _has_failed_as_written(draft: Draft) -> bool:
    """Its traceback names a line that runs."""
    for step in draft.steps:
        statement = step.failure and step.failure.statement
        if statement:
            return any(statement in source.text and f"# {statement}" not in source.text for source in draft.sources)
    return False


def _joined(draft: Draft) -> tuple[Source | None, list[str]]:
    texts = [_as_shown(step, step.snippet.source) for step in draft.steps if step.snippet.source]
    repairs = [repair for step in draft.steps for repair in step.snippet.repairs]
    if texts != [source.text for source in draft.sources]:
        repairs.append("Printed the value of a block's last expression, as a notebook would.")
    elif len(texts) < 2:
        return next(iter(draft.sources), None), repairs
    if len(texts) > 1:
        repairs.append(f"Joined {len(texts)} blocks into one program.")
    source = Source.of("\n\n".join(texts))
    if source is None:
        return None, repairs
    joined_files = {step.snippet.module for step in draft.steps[:-1]} - {None}
    imports = [(node, "") for node in source.all(ast.ImportFrom) if node.module in joined_files]
    return source.edited(imports) if imports else source, repairs


def _as_shown(step: Step, source: Source) -> str:
    """Code from a notebook ends in a bare `x == y`, or has output and no print."""
    last = source.tree.body[-1] if source.tree.body else None
    is_pointless = isinstance(last, ast.Expr) and isinstance(last.value, ast.Name | ast.Compare | ast.Attribute)
    has_output = any(before_failure(each.printed) for each in [step.snippet, *step.outputs[:1]])
    return echoed(source.text) if is_pointless or (has_output and "print" not in source.loaded) else source.text
