"""The environment variables that a reporter set.

One that is only a way round the bug would make every build look healthy, so the report must ask for it.
"""

import ast
import re
from collections.abc import Iterator

from triagebot.report.blocks.shell import exported
from triagebot.report.prose.wording import any_of, clause_around, tone
from triagebot.report.python.source import Source, dotted, string
from triagebot.report.repro.page import Page
from triagebot.report.repro.runs import ReportedRun
from triagebot.report.repro.topic import Topic

Variable = tuple[str, str, str]
"""A name, its value and its place."""

_TUNING = re.compile(r"(?:PYTORCH|TORCH[A-Z]*|MTL|METAL|MPS|OMP|MKL|KMP|VECLIB|OBJC|ATEN|LRU)_\w+|Malloc\w+", re.ASCII)
_RESERVED = re.compile(r"(?:LD|DYLD|TRIAGEBOT|REPRO)_\w*|PYTHON\w*|PATH|HOME|TMPDIR")
_IN_PROSE = re.compile(r"\b(?P<name>[A-Z][A-Z0-9_]{2,80}+)`? ?(?:=| to) ?[`'\"]?(?P<value>\w++(?:\.\d++)?)", re.ASCII)
_ONLY_ADVICE = any_of(r"temporary fix|disable upper limit|tells you|suggests|\btried\b|\btry\b|\bwithout\b|unless")
_INSTRUCTION = any_of(r"\b(?:run|set|export|start|launch|need|require)")


def given_variables(page: Page, run: ReportedRun | None, source: Source, topic: Topic) -> Iterator[Variable]:
    """Those that tune torch or that the code reads. Later ones take precedence."""
    read = {text for node in source.all(ast.Constant) if (text := string(node))} if "os" in source.loaded else set()
    found = [*_in_prose(page, read), *_exports(page)]
    if run and (run.tone != "works" or read.intersection(run.command.environment)):
        found += [(name, value, run.place) for name, value in run.command.environment.items()]
    error = (topic.failure.message or "") if topic.failure else ""
    for name, value, place in found:
        # What the error itself recommends is the workaround, unless the report is that it does not work.
        is_advice = name in error and name not in topic.title and not (run and name in run.output)
        if (name in read or (_TUNING.fullmatch(name) and not is_advice)) and not _RESERVED.fullmatch(name):
            yield name, value, place


def set_before_torch(source: Source) -> dict[str, str]:
    """torch reads these on import, and a script may import it before the reporter's code does."""
    variables = {}
    for node in source.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and "torch" in source.segment(node):
            break
        target = node.targets[0] if isinstance(node, ast.Assign) else None
        if isinstance(node, ast.Assign) and isinstance(target, ast.Subscript) and dotted(target.value) == "os.environ":
            name, value = string(target.slice) or "", string(node.value)
            if value and value.isprintable() and _TUNING.fullmatch(name):
                variables[name] = value
    return variables


def _exports(page: Page) -> Iterator[Variable]:
    for block in page.document.blocks:
        if block.tone != "works" and not _ONLY_ADVICE.search(block.lead):
            lines = (line for line in block.text.split("\n") if "=" in line and exported(line))
            wanted = (line for line in lines if tone(line.partition("#")[2]) != "works")
            yield from ((name, value, block.place) for line in wanted for name, value in exported(line).items())


def _in_prose(page: Page, read: set[str]) -> Iterator[Variable]:
    for sentence in (each for each in page.document.sentences if ".py" not in each):
        for found in list(_IN_PROSE.finditer(sentence))[:10]:
            said = tone(clause_around(sentence, found[0]))
            asks = (said == "fails" or _INSTRUCTION.search(sentence)) and not _ONLY_ADVICE.search(sentence)
            if said != "works" and (asks or found["name"] in read):
                yield found["name"], found["value"], f"{page.document.name}, a sentence"
