"""The arguments and environment variables with which the reporter saw the bug."""

import ast
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from triagebot.report.drafts import Draft, Page
from triagebot.report.failure import failure_in_output
from triagebot.report.quantities import growth
from triagebot.report.repairs.device import is_device_name
from triagebot.report.shell import Command, exported, read_command
from triagebot.report.source import Source, dotted, keyword, string
from triagebot.report.wording import MPS, Tone, clause_around, inline_code, names_another_device, tone

_TUNING = re.compile(r"(?:PYTORCH|TORCH\w*|MTL|METAL|MPS\w*|OMP|MKL|KMP|VECLIB|OBJC|ATEN|LRU)_\w+|Malloc\w+")
_RESERVED = re.compile(r"(?:LD|DYLD|TRIAGEBOT|REPRO)_\w*|PYTHON\w*|PATH|HOME|TMPDIR")
_IN_PROSE = re.compile(r"\b(?P<name>[A-Z][A-Z0-9]*+(?:_[A-Z0-9]++)++)`? ?= ?[`'\"]?(?P<value>\w++(?:\.\d++)?)")
_TORCHS_ADVICE = re.compile(
    r"temporary fix|disable upper limit|tells you|suggests|\btried\b|\btry\b|\bwithout\b|unless", re.I
)
_PLACEHOLDER = re.compile(r"[{<\[].*[}>\]]|\$\w+|\.\.\.|.*\|.*")
_NOT_THE_REPRO = ("collect_env.py", "setup.py")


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


@dataclass(frozen=True)
class _Run:
    command: Command
    tone: Tone | None
    output: str
    place: str


def read_invocation(draft: Draft, source: Source, title: str, is_mps: bool) -> Invocation:
    runs = [run for run in _runs(draft.page) if run.command.script not in _NOT_THE_REPRO]
    runs = [run for run in runs if not any(map(_PLACEHOLDER.fullmatch, run.command.arguments))]
    title_words = set(re.findall(r"[\w.]+", title.lower()))
    run = max(runs, key=lambda each: _rank(each, title_words, is_mps), default=None)
    invocation = Invocation(output=run.output or None if run else None)
    if source.identifiers & {"argv", "parseargs", "parseknownargs"} or source.modules & {"click", "typer", "fire"}:
        _take_arguments(invocation, run, source, title_words, is_mps)
    _take_environment(invocation, run, draft, source)
    return invocation


def _rank(run: _Run, title_words: set[str], is_mps: bool) -> tuple[float, ...]:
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


def _runs(page: Page) -> Iterator[_Run]:
    for block in page.document.blocks:
        lines = block.text.split("\n")
        commands = [(n, command) for n, line in enumerate(lines) if (command := _command_in(line))]
        for (start, command), (end, _) in zip(commands, [*commands[1:], (len(lines), None)], strict=False):
            remark = lines[start].lstrip("# ").partition(" #")[2] or (
                lines[start - 1] if start and lines[start - 1].startswith("#") else ""
            )
            is_comment = lines[start].lstrip().startswith("#")
            output = "" if is_comment or not command.script else "\n".join(lines[start + 1 : end]).strip("\n")
            yield _Run(command, tone(remark) or (None if is_comment else block.tone), output, block.place)
    for sentence in page.document.sentences:
        for span in (
            inline_code(sentence)[:10]
            or re.findall(r"(?:\b[A-Z_]{4,60}=\S+ )*\bpython3? \S+\.py(?: --?\S+(?: \w+)?)*", sentence)[:10]
        ):
            if command := read_command(span):
                yield _Run(command, tone(clause_around(sentence, span)), "", f"{page.document.name}, a sentence")


def _command_in(line: str) -> Command | None:
    if "python" not in line and ".py" not in line:
        return None
    return read_command(re.sub(r"^\s*+#\s*+(?:[A-Za-z ]{1,30}: *+|[Rr]un (?:with|as) )?", "", line))


def _take_arguments(invocation: Invocation, run: _Run | None, source: Source, words: set[str], is_mps: bool) -> None:
    if run and run.command.arguments:
        arguments, place = run.command.arguments, run.place
        if is_mps and not any(map(MPS.search, arguments)):
            arguments = [re.sub(r"(^|=)(?:cpu|cuda)$", r"\1mps", each) for each in arguments]
    else:
        guessed = [*_argparse_guesses(source, words, is_mps), *_argv_guesses(source, words, is_mps)]
        arguments, place = [each for each in guessed if each], "the title and the code"
        invocation.missing += ["the command-line arguments that the script needs"] if None in guessed else []
    if arguments:
        invocation.arguments, invocation.sources["arguments"] = arguments, place
        invocation.repairs.append(f"Passed the arguments: {shlex.join(arguments)}.")


def _argparse_guesses(source: Source, words: set[str], is_mps: bool) -> Iterator[str | None]:
    """None stands for a required argument that the report does not give."""
    for call in (call for name, call in source.calls if name.endswith("add_argument") and call.args):
        flag = string(call.args[-1]) or ""
        is_required = getattr(keyword(call, "required"), "value", False) or not (
            flag.startswith("-") or keyword(call, "nargs")
        )
        choices = [text for node in getattr(keyword(call, "choices"), "elts", []) if (text := string(node))]
        if is_required:
            yield from [flag] if flag.startswith("-") else []
            yield _guess(flag.lstrip("-"), choices, words, is_mps)
        elif is_mps and re.fullmatch(r"--(?:use[-_])?mps", flag) and string(keyword(call, "action")) == "store_true":
            yield flag


def _argv_guesses(source: Source, words: set[str], is_mps: bool) -> Iterator[str | None]:
    reads = {
        node: node.slice.value
        for node in source.all(ast.Subscript)
        if dotted(node.value).endswith("argv") and isinstance(node.slice, ast.Constant)
    }
    if any(
        name == "len" and call.args and dotted(call.args[0]).endswith("argv") for name, call in source.calls
    ) and not source.identifiers & {"exit", "systemexit"}:
        return
    names = {
        reads[each]: dotted(node.targets[0])
        for node in source.all(ast.Assign)
        for each in ast.walk(node.value)
        if isinstance(each, ast.Subscript) and each in reads
    }
    choices = [text for node in source.all(ast.Compare) for each in node.comparators if (text := string(each))]
    for position in sorted({index for index in reads.values() if isinstance(index, int) and index > 0})[:10]:
        yield _guess(names.get(position, ""), choices, words, is_mps)


def _guess(name: str, choices: list[str], words: set[str], is_mps: bool) -> str | None:
    if is_device_name(name):
        return "mps" if is_mps else "cpu"
    return next((choice for choice in choices if choice.lower() in words), None)


def _take_environment(invocation: Invocation, run: _Run | None, draft: Draft, source: Source) -> None:
    strings = {string(node) for node in source.all(ast.Constant)}
    found = [*_variables_in_prose(draft.page, strings), *_exports(draft.page)]
    if run and (run.tone != "works" or strings.intersection(run.command.environment)):
        found.append((run.command.environment, run.place))
    for variables, place in found:
        for name, value in variables.items():
            if (_TUNING.fullmatch(name) or name in strings) and not _RESERVED.fullmatch(name):
                invocation.environment[name], invocation.sources["environment"] = value, place
    invocation.repairs += [
        f"Set the environment variable: {name}={value}." for name, value in invocation.environment.items()
    ]
    if early := _set_before_torch(source):
        invocation.environment |= early
        invocation.sources.setdefault("environment", "the code")


def _exports(page: Page) -> Iterator[tuple[dict[str, str], str]]:
    for block in page.document.blocks:
        if block.tone != "works" and not _TORCHS_ADVICE.search(block.lead):
            yield from (
                (exported(line), block.place)
                for line in block.text.split("\n")
                if "=" in line and tone(line.partition("#")[2]) != "works"
            )


def _variables_in_prose(page: Page, read_by_code: set[str | None]) -> Iterator[tuple[dict[str, str], str]]:
    """One that is only a way round the bug would make every build look fixed, so the sentence must ask for it."""
    for sentence in page.document.sentences:
        for found in list(_IN_PROSE.finditer(sentence))[:10]:
            said = tone(clause_around(sentence, found[0]))
            asks = said == "fails" or (
                said is None and re.search(r"(?i)\b(?:run|set|export|start|launch|need)", sentence)
            )
            if ".py" not in sentence and (
                (asks and not _TORCHS_ADVICE.search(sentence)) or (found["name"] in read_by_code and said != "works")
            ):
                yield {found["name"]: found["value"]}, f"{page.document.name}, a sentence"


def _set_before_torch(source: Source) -> dict[str, str]:
    """torch reads these on import, and a script may import it before the reporter's code does."""
    variables = {}
    for node in source.tree.body:
        if isinstance(node, ast.Import | ast.ImportFrom) and "torch" in source.segment(node):
            break
        target = node.targets[0] if isinstance(node, ast.Assign) else None
        if isinstance(node, ast.Assign) and isinstance(target, ast.Subscript) and dotted(target.value) == "os.environ":
            name, value = string(target.slice) or "", string(node.value)
            if value is not None and _TUNING.fullmatch(name) and "\0" not in value and value.isascii():
                variables[name] = value
    return variables
