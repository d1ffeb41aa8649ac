"""Chooses the repro among all the code in a thread, and repairs it into a program or lists what it lacks."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field

from triagebot.report.blocks.failure import before_failure
from triagebot.report.blocks.sessions import displayed, echoed
from triagebot.report.patterns import pattern, phrase
from triagebot.report.python.source import EMPTY, Source, string
from triagebot.report.repairs.calls import call_entry_points, uncomment_failing_line
from triagebot.report.repairs.device import (
    catch_errors_of_references,
    define_device,
    is_raised_by_a_reference,
    replace_cuda_calls,
    switch_to_mps,
)
from triagebot.report.repairs.extras import drop_displays, drop_download_settings, drop_loggers, drop_prompts
from triagebot.report.repairs.imports import Repaired, add_imports, drop_unused_imports
from triagebot.report.repro import needs
from triagebot.report.repro.chains import Chain, chains
from triagebot.report.repro.invocation import Invocation, read_invocation
from triagebot.report.repro.page import Page, Step, Topic, only_declares

_PRINTED_VALUE = pattern(
    r"\b(?:tensor|array|torch\.Size)\(|^\W{0,4}(?:True|False|nan|inf|-?\d[\d.e+-]*+(?:$|[,;] ))",
    "Out[1]: tensor([1, 2])",
    "2 rows of a tensor",
)
# Repairing is the costly step, so only the best few get it.
_CHAINS_TRIED = 4
_PAGES_TRIED = 20
_BETTER_REPRO = phrase(
    r"\b(?:minimal|minimi[sz]ed|smaller|simpler|shorter|reduced|simplified|standalone|self-contained|narrowed)\b"
    r"|\b(?:better|updated|corrected|complete|full) (?:repro|example|script|code)",
    "a smaller repro",
    "a better result",
)


@dataclass
class Program:
    chain: Chain | None = None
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
        return self.chain.steps if self.chain else []

    @property
    def printed(self) -> str:
        """The start of each output that is pasted in or after its blocks."""
        return "\n".join(each.printed[:2000] for step in self.steps[:20] for each in [step.snippet, *step.outputs[:5]])

    @property
    def docstring(self) -> str:
        """The program's docstring, in which some people put their whole report."""
        return "".join(string(node.value) or "" for node in self.code.tree.body[:1] if isinstance(node, ast.Expr))


def repaired(chain: Chain, topic: Topic) -> Program:
    broken = [f"code that compiles ({step.snippet.broken})" for step in chain.steps if step.snippet.broken]
    source, repairs = _joined(chain, topic)
    if not source:
        return Program(chain, missing=broken or ["code that compiles"])
    invocation = read_invocation(chain, source, topic)
    for repair in _repairs_for(chain, topic, invocation.selects_mps):
        source, done = repair(source)
        repairs += done
    last = chain.steps[-1]
    printed = "\n".join(before_failure(each.printed) for each in [last.snippet, *last.outputs[:1]])
    fails_on_the_cpu = last.failure is not None and is_raised_by_a_reference(last.failure, printed, source)
    if fails_on_the_cpu or topic.misses_an_error:
        source, done = catch_errors_of_references(source)
        repairs += done
    missing = [*broken, *needs.missing(source, chain.page.document.text, invocation.arguments), *invocation.missing]
    if not missing and only_declares(source):
        missing.append("the code that calls these definitions")
    repairs = list(dict.fromkeys(repairs + invocation.repairs))
    obstacle = needs.obstacle(source, invocation.arguments)
    return Program(chain, source, repairs, missing, obstacle, invocation, fails_on_the_cpu)


def _repairs_for(chain: Chain, topic: Topic, selects_mps: bool) -> list[Callable[[Source], Repaired]]:
    repairs = [] if _has_failed_as_written(chain) else [uncomment_failing_line]
    repairs += [drop_displays, drop_prompts, drop_loggers, drop_download_settings]
    is_blamed = bool(topic.failure or topic.symptoms) or chain.is_blamed or chain.steps[-1].has_output
    repairs.append(lambda source: call_entry_points(source, chain.page.document.sentences, is_blamed))
    repairs.append(define_device)
    if topic.is_mps and not selects_mps:
        repairs += [replace_cuda_calls, switch_to_mps]
    return [*repairs, lambda source: add_imports(source, chain.page.imports), drop_unused_imports]


def _has_failed_as_written(chain: Chain) -> bool:
    """Say whether the pasted traceback names a line that is not commented out."""
    for step in chain.steps:
        statement = step.failure and step.failure.statement
        if statement:
            return any(statement in source.text and f"# {statement}" not in source.text for source in chain.sources)
    return False


def _joined(chain: Chain, topic: Topic) -> tuple[Source | None, list[str]]:
    texts = [_as_shown(step, step.snippet.source, topic) for step in chain.steps if step.snippet.source]
    repairs = [repair for step in chain.steps for repair in step.snippet.repairs]
    if texts != [source.text for source in chain.sources]:
        repairs.append("Printed the value of a bare expression, as a notebook would.")
    elif len(texts) < 2:
        return next(iter(chain.sources), None), repairs
    if len(texts) > 1:
        repairs.append(f"Joined {len(texts)} blocks into one program.")
    source = Source.of("\n\n".join(texts))
    if source is None:
        return None, repairs
    joined_files = {step.snippet.module for step in chain.steps[:-1]} - {None}
    imports = [(node, "") for node in source.all(ast.ImportFrom) if node.module in joined_files]
    return source.edited(imports) if imports else source, repairs


def _as_shown(step: Step, source: Source, topic: Topic) -> str:
    """Make code from a prompt or a notebook print the values that it showed there.

    In code with no print, these are the bare expressions that have a value as their comment, and the last one if there
    is output or the title speaks of wrong values that no op check will see. A last expression that has no effect
    is always one.
    """
    top_level = set(source.tree.body)
    bare = [(node, remark) for node, remark in source.remarks if node in top_level and isinstance(node, ast.Expr)]
    if "print" not in source.loaded:
        source = displayed(source, [node for node, remark in bare if _PRINTED_VALUE.search(remark)])
    last = source.tree.body[-1] if source.tree.body else None
    is_pointless = isinstance(last, ast.Expr) and isinstance(last.value, ast.Name | ast.Compare | ast.Attribute)
    has_output = any(before_failure(each.printed) for each in [step.snippet, *step.outputs[:1]])
    is_about_values = topic.symptoms == {"wrong_result"} and not step.shows_something and not topic.is_mps
    was_shown = (has_output or is_about_values) and "print" not in source.loaded
    return echoed(source.text) if is_pointless or was_shown else source.text


def choose_program(pages: list[Page], topic: Topic) -> Program:
    """Use the body's program.

    Prefer a comment's or a file's if the body's cannot run, or if it is called a better repro.
    """
    first = _best_on(pages[0], topic)
    others = [page for page in pages[1:] if page.steps]
    offered = [page for page in others if _offers_better(page, pages[0], topic)]
    asked = None
    if not first.runnable:
        offered, asked = offered + others, pages[0].document.author
    programs = [_best_on(page, topic) for page in list(dict.fromkeys(offered))[:_PAGES_TRIED]]
    for program in programs:
        if program.runnable and program.chain and _is_a_repro(program.chain, topic, asked):
            return program
    for program in programs:
        if not first.chain and program.chain and program.chain.page.document.is_file:
            return program
    return first


def _offers_better(page: Page, first: Page, topic: Topic) -> bool:
    """Say whether a page offers a better repro. Someone else's has to name what the title does."""
    if not _BETTER_REPRO.search(page.document.prose[:2000]):
        return False
    is_on_topic = any(topic.words & step.source.identifiers for step in page.steps)
    return is_on_topic or page.document.author == first.document.author


def _is_a_repro(chain: Chain, topic: Topic, asked: str | None) -> bool:
    """Say whether a comment's code is a repro, and no workaround or question.

    MPS code from the `asked` reporter is one.
    """
    is_the_answer = asked is not None and chain.page.document.author == asked and chain.uses_mps
    if chain.page.document.is_file or (is_the_answer and not chain.is_control):
        return True
    is_offered = _BETTER_REPRO.search(chain.page.document.prose[:2000])
    is_on_topic = is_offered or chain.is_blamed or _blame(chain, topic) or _covered(chain, topic)
    return not chain.is_control and (chain.uses_mps or chain.imports_torch) and bool(is_on_topic)


def _best_on(page: Page, topic: Topic) -> Program:
    candidates = [chain for chain in chains(page, topic) if chain.does_work]
    if not candidates:
        return Program(missing=["code that reproduces the problem"])
    ranked = sorted(candidates, key=lambda chain: _rank(chain, topic), reverse=True)
    best, *others = ranked[:_CHAINS_TRIED]
    first = repaired(best, topic)
    if first.runnable:
        return first
    for chain in others:
        if _is_whole(chain, topic) and not chain.is_control:
            program = repaired(chain, topic)
            if program.runnable:
                return program
    return first


def _is_whole(chain: Chain, topic: Topic) -> bool:
    """Say whether the chain is meant to run.

    A line that illustrates a point often resolves too, once torch is imported.
    """
    is_meant_to_run = chain.imports_torch or chain.uses_mps or not topic.is_mps
    return chain.resolves and is_meant_to_run and not chain.is_only_set_up


def _covered(chain: Chain, topic: Topic) -> set[str]:
    return {word for source in chain.sources for word in topic.words & source.identifiers}


def _rank(chain: Chain, topic: Topic) -> tuple[int, ...]:
    """Rank a chain as the repro. Earlier keys decide first, and of equals the first in the document wins."""
    is_a_block = not chain.steps[0].snippet.block.inline
    return (
        _is_whole(chain, topic) and not chain.is_control,
        is_a_block and (chain.uses_mps or not topic.is_mps),
        not topic.is_done_right_in(chain.steps[-1]),
        _blame(chain, topic),
        len(_covered(chain, topic)),
    )


def _blame(chain: Chain, topic: Topic) -> int:
    """Grade the best evidence that this is the code that fails."""
    statement = topic.failure.statement if topic.failure and topic.fits(topic.failure) else None
    if statement and chain.holds(statement):
        return 3
    if any(topic.fits(step.failure) for step in chain.steps):
        return 2
    return chain.is_blamed and not chain.steps[-1].fails_too
