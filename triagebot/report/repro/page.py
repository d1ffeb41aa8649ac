"""A document's blocks as steps: each block of code, with the output that follows it."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from triagebot.report.blocks.document import Document
from triagebot.report.blocks.failure import PastedFailure, failure_in_output
from triagebot.report.blocks.snippet import Snippet, read_snippet
from triagebot.report.prose.wording import Tone, clauses, names_another_device, says_it_fails_too, tone
from triagebot.report.python.source import Source, dotted
from triagebot.report.repairs.device import uses_cuda, uses_mps
from triagebot.report.repairs.imports import is_importable, usual_import

_IDLE_CALLS = {"print", "displayhook", "device", "is_available", "is_built", "manual_seed", "set_default_device"}


def is_idle(call: ast.Call) -> bool:
    name = dotted(call.func)
    return name.rpartition(".")[2] in _IDLE_CALLS or name.startswith(("platform.", "os."))


def only_declares(source: Source) -> bool:
    """Whether it holds only imports, definitions and settings."""
    rest = (node for node in source.tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return all(is_idle(each) for node in rest for each in ast.walk(node) if isinstance(each, ast.Call))


@dataclass(eq=False)
class Step:
    snippet: Snippet
    outputs: list[Snippet]
    beside_mps: bool = False
    """Some code in the same document uses MPS."""

    @cached_property
    def uses_mps(self) -> bool:
        return self.snippet.source is not None and uses_mps(self.snippet.source)

    @cached_property
    def only_declares(self) -> bool:
        return self.snippet.source is None or only_declares(self.snippet.source)

    @cached_property
    def is_elsewhere(self) -> bool:
        """It shows what another device does, for comparison."""
        source, is_said = self.snippet.source, names_another_device(self.snippet.block.lead)
        is_shown = source is not None and (is_said or uses_cuda(source))
        return self.beside_mps and is_shown and not self.uses_mps

    @cached_property
    def tone(self) -> Tone | None:
        block = self.snippet.block
        healthy = [clause for clause in clauses(block.lead) + clauses(block.trail) if tone(clause) == "works"]
        if self.uses_mps and healthy and all(map(names_another_device, healthy)):
            return None  # "the CPU is fine" is not about code that runs on MPS
        opening = block.text.partition("\n")[0]
        return block.tone or (tone(opening) if opening.startswith("#") else None)

    def is_aside(self, output: Snippet) -> bool:
        """Whether that output is from a run that is not the buggy one."""
        lead = output.block.lead
        is_healthy = output.block.tone == "works" or output.block.is_wished_for
        return is_healthy or (self.beside_mps and names_another_device(clauses(lead)[-1]))

    @cached_property
    def failure(self) -> PastedFailure | None:
        """The first that is pasted in it, or after it as the output of the buggy run."""
        if self.is_elsewhere:
            return None
        for snippet in [self.snippet, *self.outputs]:
            failure = failure_in_output(snippet.printed)
            if failure and (snippet is self.snippet or not self.is_aside(snippet)):
                return failure
        return None

    @cached_property
    def is_control(self) -> bool:
        return (self.tone == "works" and not self.failure) or (self.is_elsewhere and self.tone != "fails")

    @cached_property
    def fails_too(self) -> bool:
        """Its writer gives it as one more failure: "this is also wrong", "it still happens here"."""
        block = self.snippet.block
        return any(map(says_it_fails_too, [block.lead, block.trail]))

    @property
    def has_output(self) -> bool:
        return bool(self.outputs or self.snippet.output)

    @cached_property
    def shows_something(self) -> bool:
        """It has output, or it prints, checks or loops. A step that does none of these only prepares."""
        source = self.snippet.source
        if self.has_output or source is None:
            return self.has_output
        if any(isinstance(node, ast.Assert | ast.For | ast.While) for node in source.tree.body):
            return True
        return any(name == "print" or "assert" in name or "displayhook" in name for name, _ in source.calls)

    @cached_property
    def operations(self) -> set[str]:
        """The functions and methods that it calls through a dot, in the form of `Source.identifiers`."""
        calls = self.snippet.source.calls if self.snippet.source else []
        return {name.rpartition(".")[2].lower().replace("_", "") for name, _ in calls if "." in name}

    @cached_property
    def lines(self) -> set[str]:
        """Without comments and indentation."""
        return {line.partition("#")[0].strip() for line in self.snippet.block.text.split("\n")} - {"", "..."}

    @cached_property
    def needs(self) -> list[str]:
        source = self.snippet.source
        return [name for name in self.uses if source and not is_importable(name) and not usual_import(name, source)]

    @cached_property
    def uses(self) -> list[str]:
        """Its needs, and names such as `tensor`, which may be another block's variable or a missing import."""
        return self.snippet.source.undefined if self.snippet.source else []

    @cached_property
    def defines(self) -> set[str]:
        source = self.snippet.source
        return source.defined - {name for name in source.imports if is_importable(name)} if source else set()

    @cached_property
    def only_changes_state(self) -> bool:
        """It only calls methods, as `model.eval()` does. Later blocks depend on it, though no name says so."""
        body = self.snippet.source.tree.body if self.snippet.source else []
        for statement in body:
            if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
                return False
            owner, dot, _ = dotted(statement.value.func).partition(".")
            if not dot or owner not in self.needs:
                return False
        return not self.outputs

    @cached_property
    def remarks_a_failure(self) -> bool:
        return bool(re.search(r"# {0,4}(?:raises |-> )?[A-Z]\w{1,40}Error\b", self.snippet.block.text))

    @property
    def modules(self) -> set[str]:
        return self.snippet.source.modules if self.snippet.source else set()


@dataclass(eq=False)
class Page:
    """A document with its blocks read."""

    document: Document
    snippets: list[Snippet]
    steps: list[Step]


def read_page(document: Document) -> Page:
    snippets = [read_snippet(block) for block in document.blocks if not block.is_environment]
    has_mps = any(each.source and each.is_code and uses_mps(each.source) for each in snippets)
    steps: list[Step] = []
    for snippet in snippets:
        if snippet.is_code:
            steps.append(Step(snippet, [], has_mps))
        elif steps and not snippet.block.inline:
            steps[-1].outputs.append(snippet)
    return Page(document, snippets, steps)
