"""A document's blocks as steps, each with the output that follows it, and the topic by which the repro is told."""

import ast
from dataclasses import dataclass, field
from functools import cached_property

from triagebot.report.blocks.document import Document
from triagebot.report.blocks.failure import PastedFailure, failure_in_output
from triagebot.report.blocks.snippet import Snippet, read_snippet
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.cues import hinted_in, misses_an_error, named_in
from triagebot.report.prose.wording import Tone, clauses, names_another_device, says_it_fails_too, tone, words
from triagebot.report.python.source import EMPTY, Source, callee
from triagebot.report.repairs.device import uses_cuda, uses_mps
from triagebot.report.repairs.imports import import_statements, is_importable, usual_import

PRINTERS = ("print", "sys.displayhook")
MARKS_AN_ERROR = phrase(
    r"#\W{0,8}(?:(?:this|it) (?:line )?)?(?:will )?(?:raises?|throws?|errors?|exception|\w{1,40}Error)\b",
    "f(x)  # error: no kernel",
    "f(x)  # no error",
)
_EQUALITY = pattern(r"==|close\(|equal\(", "torch.allclose(a, b)", "a.isnan()")
_IDLE_CALLS = {"print", "displayhook", "device", "is_available", "is_built", "manual_seed", "set_default_device"}


def is_idle(call: ast.AST) -> bool:
    name = callee(call)
    return name.rpartition(".")[2] in _IDLE_CALLS or name.startswith(("platform.", "os."))


def only_declares(source: Source) -> bool:
    """Say whether the code holds only imports, definitions and settings."""
    rest = (node for node in source.tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef))
    return all(is_idle(each) for node in rest for each in ast.walk(node) if isinstance(each, ast.Call))


@dataclass(eq=False)
class Step:
    snippet: Snippet
    outputs: list[Snippet]
    beside_mps: bool = False
    """Some code in the same document uses MPS."""

    @property
    def source(self) -> Source:
        """Empty where nothing in the block compiles."""
        return self.snippet.source or EMPTY

    @cached_property
    def uses_mps(self) -> bool:
        return uses_mps(self.source)

    @cached_property
    def only_declares(self) -> bool:
        return only_declares(self.source)

    @cached_property
    def is_elsewhere(self) -> bool:
        """Whether it shows what another device does, for comparison."""
        if not self.beside_mps or self.uses_mps or not self.snippet.source:
            return False
        return names_another_device(self.snippet.block.lead) or uses_cuda(self.source)

    @cached_property
    def tone(self) -> Tone | None:
        block = self.snippet.block
        healthy = [clause for clause in clauses(block.lead) + clauses(block.trail) if tone(clause) == "works"]
        if self.uses_mps and healthy and all(map(names_another_device, healthy)):
            return None  # "the CPU is fine" is not about code that runs on MPS
        opening = block.text.partition("\n")[0]
        return block.tone or (tone(opening) if opening.startswith("#") else None)

    def is_aside(self, output: Snippet) -> bool:
        """Say whether that output is from a run that is not the buggy one."""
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
        if self.tone == "fails" or self.failure:
            return False
        return self.tone == "works" or self.is_elsewhere or self._passes_its_comparisons

    @property
    def _passes_its_comparisons(self) -> bool:
        """Say whether it only prints whether values are equal, and the report gives True for each."""
        prints = [(node, remark) for node, remark in self.source.remarks if callee(node) in PRINTERS]
        if not prints or self.fails_too or not all(_EQUALITY.search(self.source.segment(node)) for node, _ in prints):
            return False
        shown = [remark for _, remark in prints if remark] or [
            each.printed for each in [self.snippet, *self.outputs[:1]]
        ]
        text = "\n".join(shown)
        return "True" in text and "False" not in text and tone(text) != "fails"

    @cached_property
    def fails_too(self) -> bool:
        """Whether its writer gives it as one more failure, as in "this is also wrong"."""
        block = self.snippet.block
        return any(map(says_it_fails_too, [block.lead, block.trail]))

    @property
    def has_output(self) -> bool:
        return bool(self.outputs or self.snippet.output)

    @cached_property
    def shows_something(self) -> bool:
        """Whether it has output, or prints, checks or loops. A step that does none of these only prepares."""
        if self.has_output or any(isinstance(node, ast.Assert | ast.For | ast.While) for node in self.source.tree.body):
            return True
        return any(name == "print" or "assert" in name for name in self.source.called)

    @cached_property
    def operations(self) -> set[str]:
        """The functions and methods that it calls through a dot, in the form of `Source.identifiers`."""
        return {name.rpartition(".")[2].lower().replace("_", "") for name in self.source.called if "." in name}

    @cached_property
    def lines(self) -> set[str]:
        """Without comments and indentation."""
        return {line.partition("#")[0].strip() for line in self.snippet.block.text.split("\n")} - {"", "..."}

    @cached_property
    def needs(self) -> list[str]:
        return [name for name in self.uses if not is_importable(name) and not usual_import(name, self.source)]

    @cached_property
    def uses(self) -> list[str]:
        """Its needs, and names such as `tensor`, which may be another block's variable or a missing import."""
        return self.source.undefined

    @cached_property
    def defines(self) -> set[str]:
        return self.source.defined - {name for name in self.source.imports if is_importable(name)}

    @cached_property
    def only_changes_state(self) -> bool:
        """Whether it only calls methods, as `model.eval()` does. Later blocks depend on it, though no name says so."""
        for statement in self.source.tree.body:
            owner, dot, _ = callee(statement).partition(".")
            if not dot or owner not in self.needs:
                return False
        return not self.outputs

    @cached_property
    def remarks_a_failure(self) -> bool:
        return bool(MARKS_AN_ERROR.search(self.snippet.block.text))

    @property
    def modules(self) -> set[str]:
        return self.source.modules


@dataclass(eq=False)
class Page:
    """A document with its blocks read."""

    document: Document
    snippets: list[Snippet]
    steps: list[Step]

    @cached_property
    def imports(self) -> dict[str, str]:
        """For each name that any of its blocks imports, the statement."""
        return {name: text for step in self.steps for name, text in import_statements(step.source).items()}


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


@dataclass(frozen=True)
class Topic:
    title: str
    is_mps: bool
    failure: PastedFailure | None
    """The first that the body shows."""
    sentences: list[str] = field(default_factory=list)
    """Of the body."""

    @cached_property
    def words(self) -> frozenset[str]:
        return words(self.title)

    @cached_property
    def symptoms(self) -> set[str]:
        title = self.title[:1000]
        return {*named_in(title), *{"exception"}.intersection(hinted_in(title))}

    @cached_property
    def misses_an_error(self) -> bool:
        return misses_an_error([self.title[:1000], *self.sentences])

    def is_done_right_in(self, step: Step) -> bool:
        """Say whether the code only shows a call that does raise, where the bug is that another does not."""
        return (step.failure is not None or step.remarks_a_failure) and not step.uses_mps and self.misses_an_error

    def fits(self, failure: PastedFailure | None) -> bool:
        """Say whether a failure fits the title. An exception does not fit one about values, memory or time alone."""
        if failure is None:
            return False
        return not self.symptoms or bool(self.symptoms & {failure.symptom, "exception", "crash", "unsupported_op"})
