"""Changes to the first program that people give in a sentence, as a bare setting or as a diff."""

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
from triagebot.report.python.source import Source, callee
from triagebot.report.repro.page import Page, Step
from triagebot.report.repro.setups import assigned_name, joined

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
        """The step only assigns to its variables, or is a diff of its lines."""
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
        """`torch.ones(9)` is meant for `x`, if only `x` is made by that function."""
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
    """It reads as code of its own, but is meant as a change to the first program."""
    block = step.snippet.block
    return is_diff(block) or (block.inline and first.as_assignment(block.text) != block.text)


def loose_steps(page: Page, first: FirstProgram) -> Iterator[Step]:
    """The page's code that is none of its steps, because it means something only beside the first program."""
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
    """The program with the step's diff applied, if it has each line that the diff keeps or removes."""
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
    """Each line's mark and text, without the headers."""
    lines = [line for line in block.text.split("\n") if not line.startswith(("+++", "---", "@@", "diff ", "index "))]
    return [(line[0], line[1:]) if line.startswith(("+", "-", " ")) else (" ", line) for line in lines]


def _squeezed(code: str) -> str:
    """Without comments, spaces and the choice of quotes."""
    return re.sub(r"#.*|\s", "", code).replace("'", '"')
