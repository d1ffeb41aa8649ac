"""Choosing the repro among a thread's drafts, and repairing it."""

import ast
import re
from dataclasses import dataclass, field

from triagebot.report import needs
from triagebot.report.drafts import Draft, Page, drafts, is_idle
from triagebot.report.invocation import Invocation, read_invocation
from triagebot.report.repairs.device import define_device, switch_to_mps
from triagebot.report.repairs.displays import drop_plots, drop_progress_bars, drop_prompts
from triagebot.report.repairs.entry import call_entry_points
from triagebot.report.repairs.imports import Repaired, add_imports, drop_unused_imports, import_statements
from triagebot.report.source import Source
from triagebot.report.transcript import echoed

_DRAFTS_TRIED = 4  # repairing is the costly step, so only the best few of a document get it
_PAGES_TRIED = 20
_BETTER_REPRO = re.compile(
    r"\b(?:minimal|minimi[sz]ed|smaller|simpler|shorter|reduced|simplified|standalone|self-contained|narrowed|better)\b",
    re.I,
)


@dataclass(frozen=True)
class Topic:
    """What the report is about, by which its repro is told from its other code."""

    title: str
    is_mps: bool
    words: frozenset[str]
    failing_statement: str | None


@dataclass
class Program:
    draft: Draft | None = None
    source: Source | None = None
    repairs: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    obstacle: str | None = None
    invocation: Invocation = field(default_factory=Invocation)

    @property
    def runnable(self) -> bool:
        return self.source is not None and not self.missing and not self.obstacle


def choose_program(pages: list[Page], topic: Topic) -> Program:
    """The first page's, unless another has one that runs where that does not, or that its writer calls smaller."""
    first = _best_on(pages[0], topic)
    others = [
        page for page in pages[1:] if page.steps and (not first.runnable or _offers_better(page, pages[0], topic))
    ]
    others.sort(key=lambda page: not _offers_better(page, pages[0], topic))
    programs = [_best_on(page, topic) for page in others[:_PAGES_TRIED]]
    usable = [each for each in programs if each.runnable and each.draft and _is_on_topic(each.draft, topic)]
    if usable:
        return usable[0]
    files = (each for each in programs if each.draft and each.draft.page.document.is_file)
    return first if first.draft else next(files, first)


def _offers_better(page: Page, first: Page, topic: Topic) -> bool:
    is_reporter = page.document.author == first.document.author
    offers = (step for step in page.steps if _BETTER_REPRO.search(page.document.prose[:2000]) and not step.is_control)
    return any(
        is_reporter or (step.snippet.source and topic.words & step.snippet.source.identifiers) for step in offers
    )


def _is_on_topic(draft: Draft, topic: Topic) -> bool:
    """A comment's code may be a workaround, or a hint that happens to run."""
    if draft.page.document.is_file:
        return True
    return not all(step.is_control for step in draft.steps) and (draft.uses_mps or draft.imports_torch)


def _best_on(page: Page, topic: Topic) -> Program:
    ranked = sorted(
        (each for each in drafts(page) if each.does_work), key=lambda each: _rank(each, topic), reverse=True
    )
    if not ranked:
        return Program(missing=["code that reproduces the problem"])
    first = _repaired(ranked[0], topic)
    if first.runnable:
        return first
    rivals = (each for each in ranked[1:_DRAFTS_TRIED] if each.resolves and _is_plausible(each, topic))
    return next((program for each in rivals if (program := _repaired(each, topic)).runnable), first)


def _is_plausible(draft: Draft, topic: Topic) -> bool:
    is_whole = draft.imports_torch or (draft.uses_mps if topic.is_mps else len(draft.text.split("\n")) > 1)
    return is_whole and not all(step.is_control for step in draft.steps) and not _is_only_set_up(draft)


def _is_only_set_up(draft: Draft) -> bool:
    """Whether the failure comes in a later block, which carries on from this one with names that nothing defines."""
    return draft.resolves and draft.continued_by is not None and not any(step.failure for step in draft.steps)


def _rank(draft: Draft, topic: Topic) -> tuple[int, ...]:
    covered = {word for source in draft.sources for word in topic.words & source.identifiers}
    return (
        draft.resolves and _is_plausible(draft, topic),
        not all(step.is_control for step in draft.steps),
        not draft.steps[0].snippet.block.inline,
        not _is_only_set_up(draft),
        draft.uses_mps or not topic.is_mps,
        bool(topic.failing_statement) and (topic.failing_statement or "") in draft.text,
        any(step.failure for step in draft.steps),
        any(step.snippet.tone == "fails" for step in draft.steps),
        len(covered),
        draft.imports_torch,
        0 if draft.resolves else len(draft.text),
    )


def _repaired(draft: Draft, topic: Topic) -> Program:
    broken = [f"code that compiles ({step.snippet.broken})" for step in draft.steps if step.snippet.broken]
    source, repairs = _joined(draft)
    if not source:
        return Program(draft, missing=broken or ["code that compiles"])
    elsewhere = {
        name: statement
        for step in draft.page.steps
        if step.snippet.source
        for name, statement in import_statements(step.snippet.source).items()
    }
    invocation = read_invocation(draft, source, topic.title, topic.is_mps)
    steps = [
        lambda each: add_imports(each, elsewhere),
        drop_plots,
        drop_progress_bars,
        drop_prompts,
        call_entry_points,
        _show_result,
    ]
    if topic.is_mps:
        steps += [define_device] if invocation.selects_mps else [define_device, switch_to_mps]
    for repair in [*steps, lambda each: add_imports(each, elsewhere), drop_unused_imports]:
        source, done = repair(source)
        repairs += done
    repairs = [
        each
        for each in repairs
        if not (each.startswith("Added the missing import") and each.split(": ", 1)[1][:-1] not in source.text)
    ]
    missing = [*broken, *needs.missing(source), *invocation.missing]
    if not missing and not _runs_anything(source):
        missing.append("the code that calls these definitions")
    return Program(
        draft, source, list(dict.fromkeys(repairs + invocation.repairs)), missing, needs.obstacle(source), invocation
    )


def _joined(draft: Draft) -> tuple[Source | None, list[str]]:
    repairs = [repair for step in draft.steps for repair in step.snippet.repairs]
    if len(draft.sources) < 2:
        return next(iter(draft.sources), None), repairs
    source = Source.of("\n\n".join(each.text for each in draft.sources))
    files = {step.snippet.module for step in draft.steps[:-1]}
    imports = [node for node in source.all(ast.ImportFrom) if node.module in files] if source else []
    source = source.edited((node, "") for node in imports) if source and imports else source
    return source, [*repairs, f"Joined {len(draft.sources)} blocks into one program."]


def _show_result(source: Source) -> Repaired:
    """Code from a notebook ends in a bare `x == y`, which a script would not print."""
    last = source.tree.body[-1] if source.tree.body else None
    is_silent = isinstance(last, ast.Expr) and not isinstance(last.value, ast.Call | ast.Constant)
    shown = Source.of(echoed(source.text)) if is_silent else None
    return (shown, ["Printed the last expression, as a notebook would."]) if shown else (source, [])


def _runs_anything(source: Source) -> bool:
    rest = (node for node in source.tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return any(isinstance(each, ast.Call) and not is_idle(each) for node in rest for each in ast.walk(node))
