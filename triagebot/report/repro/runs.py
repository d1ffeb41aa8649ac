"""The commands with which a reporter started their script, and which of them showed the bug."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from triagebot.report.blocks.document import Block, Document
from triagebot.report.blocks.failure import failure_in_output
from triagebot.report.blocks.shell import PythonCommand, read_command
from triagebot.report.patterns import pattern
from triagebot.report.prose.quantities import growth
from triagebot.report.prose.wording import MPS, Tone, clause_around, inline_code, names_another_device, tone
from triagebot.report.repro.page import Page
from triagebot.report.repro.topic import Topic

_PLACEHOLDER = pattern(r"^(?:[{<\[].*[}>\]]|\$\w+|\.\.\.|[^|]*+\|.*)$", "<device>", "--size=3")
_NOT_THE_REPRO = ("collect_env.py", "setup.py")
_OPTIONS_WITHIN = 20_000  # characters of code; it keeps the search linear


@dataclass(frozen=True)
class ReportedRun:
    command: PythonCommand
    tone: Tone | None
    output: str
    place: str


def failing_run(page: Page, topic: Topic) -> ReportedRun | None:
    blocks = page.document.blocks
    runs = [
        run for block, after in zip(blocks, [*blocks[1:], None], strict=False) for run in _runs_in_block(block, after)
    ]
    runs = [run for run in [*runs, *_runs_in_prose(page.document)] if _is_real(run.command)]
    title_words = set(re.findall(r"[\w.]+", topic.title.lower()))
    return max(runs, key=lambda run: _rank(run, title_words, topic.is_mps), default=None)


def blamed_options(document: Document, code: str) -> list[str]:
    """As in "pass `--vary` to see the leak", if the code declares that option."""
    for sentence in document.sentences:
        for span in inline_code(sentence)[:10]:
            option = re.fullmatch(r"(--[\w-]{1,40})(?:[ =][\w.]{1,40})?", span)
            is_blamed = option and tone(clause_around(sentence, span)) == "fails" and not names_another_device(span)
            if option and is_blamed and option[1] in code[:_OPTIONS_WITHIN]:
                return span.split()
    return []


def _is_real(command: PythonCommand) -> bool:
    return command.script not in _NOT_THE_REPRO and not any(map(_PLACEHOLDER.fullmatch, command.arguments))


def _rank(run: ReportedRun, title_words: set[str], is_mps: bool) -> tuple[float, ...]:
    words = " ".join([*run.command.arguments, *run.command.environment.values()])
    return (
        not (is_mps and names_another_device(words)),
        failure_in_output(run.output) is not None,
        run.tone != "works",
        is_mps and bool(MPS.search(words)),
        run.tone == "fails",
        len(title_words.intersection(re.findall(r"[\w.]+", words.lower()))),
        growth(run.output),
    )


def _runs_in_block(block: Block, after: Block | None) -> Iterator[ReportedRun]:
    lines = block.text.replace("\\\n", " ").split("\n")
    commands = [(number, command) for number, command in enumerate(map(_command_in, lines)) if command]
    is_code = "import " in block.text
    for (start, command), end in zip(commands, [*(n for n, _ in commands[1:]), len(lines)], strict=False):
        above = lines[start - 1] if start and lines[start - 1].startswith("#") else ""
        said = tone(lines[start].lstrip("# ").partition(" #")[2] or above)
        if lines[start].lstrip().startswith("#") or (command.script and is_code):  # a usage note
            yield ReportedRun(command, said, "", block.place)
            continue
        output = "\n".join(lines[start + 1 : end]).strip("\n") if command.script else ""
        is_output_next = after and len(after.lead) < 20 and "import " not in after.text and ".py " not in after.text
        if len(lines) == 1 and after and is_output_next:
            output = after.text
        yield ReportedRun(command, said or block.tone, "" if output.startswith("#") else output, block.place)


def _runs_in_prose(document: Document) -> Iterator[ReportedRun]:
    for sentence in document.sentences:
        for span in inline_code(sentence)[:10]:
            command = read_command(span)
            if command:
                yield ReportedRun(command, tone(clause_around(sentence, span)), "", f"{document.name}, a sentence")


def _command_in(line: str) -> PythonCommand | None:
    if "python" not in line and ".py" not in line:
        return None
    return read_command(line) or read_command(line.lstrip("# ").rpartition(": ")[2])  # "# usage: python a.py"
