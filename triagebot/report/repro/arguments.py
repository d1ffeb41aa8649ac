"""The arguments that a script needs, where the report shows no command."""

import ast
import re
from collections.abc import Iterable, Iterator

from triagebot.report.python.source import Source, dotted, keyword, string
from triagebot.report.repairs.device import is_device_name
from triagebot.report.repro.topic import Topic


def takes_arguments(source: Source) -> bool:
    return bool(source.identifiers & {"argv", "parseargs", "parseknownargs"} or source.modules & {"click", "typer"})


def guess_arguments(source: Source, topic: Topic) -> list[str] | None:
    """A device is the report's, and a choice is the one that the title names. None if that leaves one open."""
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
    """It counts its arguments, and not just to print its usage and exit."""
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
