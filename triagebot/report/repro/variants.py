"""Code that needs the first program: a changed setting, a diff, or a snippet that borrows its set-up."""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from triagebot.report.blocks.document import Block
from triagebot.report.blocks.snippet import Snippet
from triagebot.report.patterns import pattern
from triagebot.report.prose.wording import clause_around, inline_code
from triagebot.report.python.lines import indentation
from triagebot.report.python.source import Source, bindings, callee, dotted, names_in
from triagebot.report.repairs.imports import is_importable
from triagebot.report.repro.page import Page, Step, is_idle

_MOST_SPANS = 20  # of a page; compiling is the costly step
_SEARCHED = 20_000  # characters of the first program; it keeps the search for excerpts linear
_CODE_LIKE = pattern(
    r"^(?!PYTORCH_|tensor\(|array\()(?:\w++ ?=[^=]|[\w.]++\([^)]|\w[\w.]*+\(\)\.)", "n = 4096", "tensor([1.])"
)


class FirstProgram:
    """What other code can take from the first program, or change in it."""

    def __init__(self, steps: list[Step]) -> None:
        sources = [step.source for step in steps]
        assignments = [each for source in sources for each in source.tree.body if isinstance(each, ast.Assign)]
        self._variables = {assigned_name(each) for each in assignments} - {""}
        self._defined = {name for step in steps for name in step.defines}
        self._lines = {_squeezed(line) for step in steps for line in step.lines}
        self._text = _squeezed("".join(source.text for source in sources)[:_SEARCHED])
        self._made_by: dict[str, list[str]] = {}
        for each in assignments:
            if callee(each.value) and assigned_name(each):
                self._made_by.setdefault(callee(each.value), []).append(assigned_name(each))

    def is_changed_by(self, step: Step) -> bool:
        """Say whether the step only assigns to the program's variables, or is a diff of its lines."""
        if is_diff(step.snippet.block):
            removed = {_squeezed(text) for mark, text in _diff_lines(step.snippet.block) if mark == "-"} - {""}
            if removed and removed <= self._lines:
                return True
        body = step.source.tree.body
        return bool(body) and all(assigned_name(statement) in self._variables for statement in body)

    def sets_up(self, step: Step) -> bool:
        return bool(step.needs) and self._defined.issuperset(step.needs)

    def holds(self, code: str) -> bool:
        return _squeezed(code) in self._text

    def as_assignment(self, code: str) -> str:
        """Turn `torch.ones(9)` into `x = torch.ones(9)`, if only `x` is made by that function."""
        function = code.partition("(")[0]
        variables = self._made_by.get(function, [])
        if len(variables) == 1 and function.startswith("torch.") and code.count("(") == 1:
            return f"{variables[0]} = {code}"
        return code


def is_diff(block: Block) -> bool:
    if block.language in ("diff", "patch"):
        return True
    return not block.inline and bool(re.search(r"(?m)^- ?[A-Za-z_ ].*+\n\+ ?[A-Za-z_ ]", block.text))


def is_loose(step: Step, first: FirstProgram) -> bool:
    """Say whether a step that reads as code of its own is meant as a change to the first program."""
    block = step.snippet.block
    return is_diff(block) or (block.inline and first.as_assignment(block.text) != block.text)


def loose_steps(page: Page, first: FirstProgram) -> Iterator[Step]:
    """Yield the page's code that means something only beside the first program: diffs, settings and inline code."""
    for snippet in page.snippets:
        block = snippet.block
        if is_diff(block):
            added = textwrap.dedent("\n".join(text for mark, text in _diff_lines(block) if mark == "+"))
            if added.strip():
                yield Step(Snippet(block, Source.of(added)), [])
        elif not snippet.is_code and not block.inline and first.is_changed_by(Step(snippet, [])):
            is_output = not (block.language or "").startswith("py") and bool(page.steps)
            if not is_output and not first.holds(block.text):
                yield Step(snippet, [])
    known = {step.snippet.block.text for step in page.steps if not is_loose(step, first)}
    spans = [(span, sentence) for sentence in page.document.sentences for span in inline_code(sentence)]
    spans = [(span, sentence) for span, sentence in spans if _CODE_LIKE.match(span) and span not in known]
    for span, sentence in spans[:_MOST_SPANS]:
        source = Source.of(first.as_assignment(span))
        if source and not first.holds(span):
            lead = clause_around(sentence, span).replace("\0", "")
            block = Block(span, place=f"{page.document.name}, inline code", lead=lead, inline=True)
            yield Step(Snippet(block, source), [])


def patched(step: Step, program: list[Step]) -> Step | None:
    """Apply the step's diff to the program.

    Return None unless the program has each line that the diff keeps or removes.
    """
    block, whole = step.snippet.block, joined(program)
    if whole is None or not is_diff(block):
        return None
    remaining = iter(whole.text.split("\n"))
    lines: list[str] = []
    margin = None  # what the diff's indentation lacks, or has too much of; unknown until a line is found
    for mark, text in _diff_lines(block):
        if mark == "+" and margin is None:
            return None
        if mark == "+":
            lines.append(" " * (indentation(text) + (margin or 0)) + text.lstrip())
        elif _squeezed(text) not in ("", "..."):
            for line in remaining:
                if _squeezed(line) == _squeezed(text):
                    break
                lines.append(line)
            else:
                return None
            margin = indentation(line) - indentation(text)
            if mark != "-":
                lines.append(line)
    source = Source.of("\n".join([*lines, *remaining]))
    if source is None:
        return None
    repairs = ["Applied this diff to the first program."]
    return Step(Snippet(replace(block, text=source.text), source, repairs=repairs), step.outputs)


def _diff_lines(block: Block) -> list[tuple[str, str]]:
    """Split a diff into each line's mark and text, without the headers."""
    lines = [line for line in block.text.split("\n") if not line.startswith(("+++", "---", "@@", "diff ", "index "))]
    return [(line[0], line[1:]) if line.startswith(("+", "-", " ")) else (" ", line) for line in lines]


def _squeezed(code: str) -> str:
    """Remove comments and spaces, and make all quotes alike."""
    return re.sub(r"#.*|\s", "", code).replace("'", '"')


def borrowed_set_up(step: Step, earlier: list[Step]) -> list[Step]:
    """Cut the earlier steps down to the statements that the step's names depend on. The latest definition counts."""
    needed = set(step.uses)
    borrowed = []
    for lender in reversed(earlier):
        statements = _take_needed(lender, needed)
        cut = Source.of(_text_of(statements, lender.source))
        if statements and cut:
            block = replace(lender.snippet.block, text=cut.text, lead="", trail="", heading="")
            borrowed.append(Step(Snippet(block, cut), [], lender.beside_mps))
    return borrowed[::-1]


def substituted(step: Step, program: list[Step]) -> Step | None:
    """Put the step's lines in place of the program's own, if the step only assigns to the program's variables."""
    own = step.source
    assigned = {assigned_name(statement): statement for statement in own.tree.body}
    if not assigned or "" in assigned:
        return None
    whole = joined(program)
    originals = {assigned_name(statement): statement for statement in whole.tree.body[::-1]} if whole else {}
    if whole is None or not assigned.keys() <= originals.keys() or assigned.keys() & set(step.uses):
        return None
    source = whole.edited((originals[name], own.segment(statement)) for name, statement in assigned.items())
    if source is None or set(source.undefined) - set(whole.undefined):
        return None
    repair = f"Took the rest of the code from the first program, with this {', '.join(assigned)[:100]}."
    return Step(Snippet(step.snippet.block, source, repairs=[repair]), step.outputs, step.beside_mps)


def joined(program: list[Step]) -> Source | None:
    return Source.of("\n\n".join(each.source.text for each in program if each.snippet.source))


def assigned_name(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name):
        return statement.targets[0].id
    return ""


def _take_needed(lender: Step, needed: set[str]) -> list[ast.stmt]:
    """Take the statements that define the `needed` names, and leave in it those that still earlier code must define."""
    taken = []
    for statement in reversed(lender.source.tree.body):
        bound, mentioned = _bound_names(statement), _mentioned_names(statement)
        if not (bound & needed or _prepares(statement, mentioned & needed, lender)):
            continue
        taken.append(statement)
        if isinstance(statement, ast.Assign | ast.FunctionDef | ast.ClassDef):
            needed -= bound
        needed |= mentioned
    return taken[::-1]


def _prepares(statement: ast.stmt, shared: set[str], lender: Step) -> bool:
    """Say whether the statement changes what is borrowed without binding a name, as `model.eval()` does."""
    touches_a_variable = not all(map(is_importable, shared))
    if isinstance(statement, ast.Assign | ast.AugAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return any(_mentioned_names(target) & shared for target in targets)
    name = callee(statement)
    if not name or name in ("print", "sys.displayhook") or "assert" in name:
        return False
    if is_idle(statement):
        return bool(shared)
    is_last = statement is lender.source.tree.body[-1] and not lender.only_changes_state
    has_failed = lender.failure is not None and lender.failure.statement == lender.source.segment(statement)
    return touches_a_variable and not is_last and not has_failed


def _bound_names(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    imports = [node for node in ast.walk(statement) if isinstance(node, ast.Import | ast.ImportFrom)]
    return names_in(statement, ast.Store) | {name for node in imports for name, _ in bindings(node)}


def _mentioned_names(tree: ast.AST) -> set[str]:
    names = names_in(tree, ast.Load)
    if isinstance(tree, ast.AugAssign):
        names.add(dotted(tree.target))
    if isinstance(tree, ast.FunctionDef | ast.ClassDef):
        names -= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    return names


def _text_of(statements: list[ast.stmt], source: Source) -> str:
    lines = []
    for statement in statements:
        lines += [f"@{source.segment(each)}" for each in getattr(statement, "decorator_list", [])]
        lines.append(source.segment(statement))
    return "\n".join(lines)
