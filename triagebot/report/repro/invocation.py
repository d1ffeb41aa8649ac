"""The command, arguments and environment variables with which the reporter saw the bug.

A variable that is only a way round the bug would make every build look healthy, so the report has to ask for it.
"""

import ast
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from triagebot.report.blocks.document import Block, Document
from triagebot.report.blocks.failure import failure_in_output
from triagebot.report.blocks.sessions import PythonCommand, exported, read_command
from triagebot.report.patterns import pattern, phrase
from triagebot.report.prose.quantities import growth
from triagebot.report.prose.wording import MPS, Tone, clause_around, inline_code, names_another_device, tone
from triagebot.report.python.source import Source, dotted, keyword, string
from triagebot.report.repairs.device import is_device_name
from triagebot.report.repro.chains import Chain
from triagebot.report.repro.page import Page, Topic

_PLACEHOLDER = pattern(r"^(?:[{<\[].*[}>\]]|\$\w+|\.\.\.|[^|]*+\|.*)$", "<device>", "--size=3")
_NOT_THE_REPRO = ("collect_env.py", "setup.py")
_OPTIONS_WITHIN = 20_000  # characters of code; it keeps the search linear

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


@dataclass(frozen=True)
class ReportedRun:
    command: PythonCommand
    tone: Tone | None
    output: str
    place: str


def failing_run(page: Page, topic: Topic) -> ReportedRun | None:
    runs = [run for block in page.document.blocks for run in _runs_in_block(block)]
    runs = [run for run in [*runs, *_runs_in_prose(page.document)] if _is_real(run.command)]
    title_words = set(re.findall(r"[\w.]+", topic.title.lower()))
    return max(runs, key=lambda run: _rank(run, title_words, topic.is_mps), default=None)


def blamed_options(document: Document, code: str) -> list[str]:
    """Find an option that a sentence blames and the code declares, as in "pass `--vary` to see the leak"."""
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


def _runs_in_block(block: Block) -> Iterator[ReportedRun]:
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


@dataclass
class Invocation:
    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    output: str | None = None
    """What was pasted under the chosen command."""

    @property
    def selects_mps(self) -> bool:
        return any(MPS.search(word) for word in [*self.arguments, *self.environment.values()])


def read_invocation(chain: Chain, source: Source, topic: Topic) -> Invocation:
    run = failing_run(chain.page, topic)
    invocation = Invocation(output=run.output if run else None)
    if takes_arguments(source):
        _take_arguments(invocation, run, chain.page.document, source, topic)
    for name, value, place in given_variables(chain.page, run, source, topic):
        invocation.environment[name], invocation.sources["environment"] = value, place
    invocation.repairs += [f"Set the environment variable: {k}={v}." for k, v in invocation.environment.items()]
    early = set_before_torch(source)
    if early:
        invocation.environment |= early
        invocation.sources.setdefault("environment", "the code")
    return invocation


def _take_arguments(
    invocation: Invocation, run: ReportedRun | None, document: Document, source: Source, topic: Topic
) -> None:
    is_a_control = run is not None and topic.is_mps and names_another_device(" ".join(run.command.arguments))
    if run and run.command.arguments and not is_a_control:
        arguments, place = run.command.arguments, run.place
    else:
        guessed = guess_arguments(source, topic)
        if guessed is None:
            invocation.missing.append("the command-line arguments that the script needs")
        arguments, place = guessed or [], "the title and the code"
        options = blamed_options(document, source.text)
        if options and options[0] not in arguments:
            arguments, place = [*arguments, *options], f"{document.name}, a sentence"
    if arguments:
        invocation.arguments, invocation.sources["arguments"] = arguments, place
        invocation.repairs.append(f"Passed the arguments: {shlex.join(arguments)}.")


def takes_arguments(source: Source) -> bool:
    return bool(source.identifiers & {"argv", "parseargs", "parseknownargs"} or source.modules & {"click", "typer"})


def guess_arguments(source: Source, topic: Topic) -> list[str] | None:
    """Guess the required arguments from the report's device, its title and their defaults.

    Return None if one is left.
    """
    guessed = [*_for_argparse(source, topic), *_for_argv(source, topic)]
    return None if None in guessed else [each for each in guessed if each]


def _for_argparse(source: Source, topic: Topic) -> Iterator[str | None]:
    for name, call in source.calls:
        if not name.endswith("add_argument") or not call.args:
            continue
        flag = string(call.args[-1]) or ""
        is_positional = not flag.startswith("-") and string(keyword(call, "nargs")) not in ("?", "*")
        choices = _strings(getattr(keyword(call, "choices"), "elts", []))
        if is_positional or getattr(keyword(call, "required"), "value", False):
            if not is_positional:
                yield flag
            default = getattr(keyword(call, "default"), "value", None)  # argparse ignores it, but the writer means it
            is_plain = isinstance(default, int | float | str)
            yield _guess(flag.lstrip("-"), choices, topic) or (str(default) if is_plain else None)
        elif topic.is_mps and flag in ("--mps", "--use-mps", "--use_mps") and keyword(call, "action"):
            yield flag


def _for_argv(source: Source, topic: Topic) -> Iterator[str | None]:
    if _has_defaults(source):
        return
    reads = {node: _position(node) for node in source.all(ast.Subscript) if _is_argv(node.value)}
    names = {}
    for assignment in source.all(ast.Assign):
        for node in ast.walk(assignment.value):
            if isinstance(node, ast.Subscript) and node in reads:
                names[reads[node]] = dotted(assignment.targets[0])
    choices = _strings(each for node in source.all(ast.Compare) for each in node.comparators)
    choices += _strings(key for node in source.all(ast.Dict) for key in node.keys)
    for position in sorted(set(reads.values()) - {0})[:10]:
        yield _guess(names.get(position, ""), choices, topic)


def _strings(nodes: Iterable[ast.expr | None]) -> list[str]:
    return list(filter(None, map(string, nodes)))


def _has_defaults(source: Source) -> bool:
    """Say whether the script can do without arguments: it counts them, and not just to print its usage and exit."""
    counts = {call for name, call in source.calls if name == "len" and call.args and _is_argv(call.args[0])}
    checks = [node for node in source.all(ast.If) if counts.intersection(ast.walk(node.test))]
    insists = any(source.segment(node.body[-1]).startswith(("raise ", "exit(", "sys.exit(")) for node in checks)
    return (bool(counts) and not insists) or "indexerror" in source.identifiers


def _is_argv(node: ast.expr) -> bool:
    return dotted(node).endswith("argv")


def _position(node: ast.Subscript) -> int:
    return node.slice.value if isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, int) else 0


def _guess(name: str, choices: list[str], topic: Topic) -> str | None:
    if is_device_name(name):
        return "mps" if topic.is_mps else "cpu"
    words = set(re.findall(r"\w+", topic.title.lower()))
    return next((choice for choice in choices if choice.lower() in words), None)


def given_variables(page: Page, run: ReportedRun | None, source: Source, topic: Topic) -> Iterator[Variable]:
    """Yield the reporter's variables that tune torch or that the code reads. Later ones take precedence."""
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
    """Find the variables that the code sets before it imports torch, since a trial imports torch earlier."""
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
