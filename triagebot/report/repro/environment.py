"""The environment variables that a reporter set.

One that is only a way round the bug would make every build look healthy, so the report must ask for it.
"""

import ast
from collections.abc import Iterator

from triagebot.report.blocks.shell import exported
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.wording import clause_around, tone
from triagebot.report.python.source import Source, dotted, string
from triagebot.report.repro.page import Page
from triagebot.report.repro.runs import ReportedRun
from triagebot.report.repro.topic import Topic

Variable = tuple[str, str, str]
"""A name, its value and its place."""

_TUNING = pattern(
    r"(?a)^(?:(?:PYTORCH|TORCH[A-Z]*|MTL|METAL|MPS|OMP|MKL|KMP|VECLIB|OBJC|ATEN|LRU)_|Malloc)\w+$",
    "PYTORCH_ENABLE_MPS_FALLBACK",
    "HF_TOKEN",
)
_RESERVED = pattern(r"^(?:(?:LD|DYLD|TRIAGEBOT|REPRO)_\w*|PYTHON\w*|PATH|HOME|TMPDIR)$", "PYTHONPATH", "DATA_PATH")
_IN_PROSE = pattern(
    r"(?a)\b(?P<name>[A-Z][A-Z0-9_]{2,80}+)`? ?(?:=| to) ?[`'\"]?(?P<value>\w++(?:\.\d++)?)", "`MTL_A` to 1", "n=1"
)
_ONLY_ADVICE = phrase(
    r"temporary fix|disable upper limit|tells you|suggests|\btried\b|\btry\b|\bwithout\b|unless",
    "I tried A=1",
    "I run with A=1",
)
_INSTRUCTION = phrase(r"\b(?:run|set|export|start|launch|need|require)", "Run it with A=1", "A=1 is the default")


def given_variables(page: Page, run: ReportedRun | None, source: Source, topic: Topic) -> Iterator[Variable]:
    """Those that tune torch or that the code reads. Later ones take precedence."""
    constants = source.all(ast.Constant) if "os" in source.loaded else []
    read = set(filter(None, map(string, constants)))
    found = [*_variables_in_prose(page, read), *_exports(page)]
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
            for line in block.text.split("\n"):
                variables = exported(line) if "=" in line else {}
                if variables and tone(line.partition("#")[2]) != "works":
                    yield from ((name, value, block.place) for name, value in variables.items())


def _variables_in_prose(page: Page, read: set[str]) -> Iterator[Variable]:
    for sentence in (each for each in page.document.sentences if ".py" not in each):
        for found in list(_IN_PROSE.finditer(sentence))[:10]:
            said = tone(clause_around(sentence, found[0]))
            asks = (said == "fails" or _INSTRUCTION.search(sentence)) and not _ONLY_ADVICE.search(sentence)
            if said != "works" and (asks or found["name"] in read):
                yield found["name"], found["value"], f"{page.document.name}, a sentence"
