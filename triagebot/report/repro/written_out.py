"""The strings that an expression can be, where the program writes them out somewhere."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from triagebot.report.python.source import Source, dotted, keyword, string

Strings = list[str] | None
"""None where the value is computed."""

_MOST_STRINGS = 32
_MOST_STEPS = 2000  # a stranger's names may be defined by one another in ways that multiply
_DEEPEST = 20
_LONGEST = 300


class WrittenOut:
    """Follows constants, loops, parameters, attributes, f-strings and options, without telling scopes apart."""

    def __init__(self, source: Source, arguments: Sequence[str] = ()) -> None:
        self._source, self._arguments = source, arguments
        self._steps = 0

    def strings(self, node: ast.expr | None, following: tuple[str, ...] = ()) -> Strings:
        self._steps += 1
        if node is None or self._steps > _MOST_STEPS or len(following) > _DEEPEST:
            return None
        if isinstance(node, ast.Constant):
            text = string(node)
            return [] if text is None else [text[:_LONGEST]]
        if isinstance(node, ast.Name | ast.Attribute):
            name = _last_name(node)
            if name in following:  # as in `self.name = name`
                return []
            return self._union(self._values.get(name, []), (*following, name)) or None
        if isinstance(node, ast.JoinedStr):
            parts = [part.value if isinstance(part, ast.FormattedValue) else part for part in node.values]
            return self._joined(parts, following)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self._joined([node.left, node.right], following)
        return self._union(self._choices(node), (*following, ""))

    def is_an_object(self, node: ast.expr) -> bool:
        """Whether it is what some call returns, such as a model that is loaded already."""
        values = self._values.get(_last_name(node), []) if isinstance(node, ast.Name | ast.Attribute) else [node]
        return any(isinstance(value, ast.Call) and self.strings(value) is None for value in values)

    def _choices(self, node: ast.expr) -> list[ast.expr]:
        """The expressions of which this one takes one."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return node.elts
        if isinstance(node, ast.IfExp):
            if "argv" in ast.unparse(node.test) and not self._arguments:
                return [node.orelse]
            return [node.body, node.orelse]
        if isinstance(node, ast.Call) and dotted(node.func).endswith(("getenv", "environ.get")):
            return node.args[1:]
        if isinstance(node, ast.Subscript):
            return self._items(node)
        return []

    def _items(self, node: ast.Subscript) -> list[ast.expr]:
        key = getattr(node.slice, "value", None)
        if dotted(node.value).endswith("argv") and isinstance(key, int):
            return [ast.Constant(word) for word in self._arguments[key - 1 : key]]
        items: list[ast.expr] = []
        for container in self._values.get(_last_name(node.value), []):
            if isinstance(container, ast.Dict):
                pairs = zip(container.keys, container.values, strict=True)
                items += [value for own, value in pairs if not isinstance(key, str) or string(own) == key]
            elif isinstance(container, ast.List | ast.Tuple):
                items += container.elts[key : key + 1] if isinstance(key, int) else container.elts
        return items

    def _union(self, nodes: Sequence[ast.expr], following: tuple[str, ...]) -> Strings:
        found: list[str] = []
        for node in nodes:
            strings = self.strings(node, following)
            if strings is None:
                return None
            found += strings
        return list(dict.fromkeys(found))[:_MOST_STRINGS] if nodes else None

    def _joined(self, parts: list[ast.expr], following: tuple[str, ...]) -> Strings:
        choices = [self.strings(part, (*following, "")) or [] for part in parts]
        combinations = itertools.islice(itertools.product(*choices), _MOST_STRINGS)
        return ["".join(pieces)[:_LONGEST] for pieces in combinations] or None

    @cached_property
    def _values(self) -> dict[str, list[ast.expr]]:
        """All that is ever given to a variable, attribute, parameter or option of each name."""
        values: dict[str, list[ast.expr]] = defaultdict(list)
        for name, value in itertools.chain(self._assigned(), self._passed(), self._options()):
            values[name].append(value)
        return values

    def _assigned(self) -> Iterator[tuple[str, ast.expr]]:
        for node in self._source.nodes:
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    yield from _unpacked(target, node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield from _unpacked(node.target, node.value)
            elif isinstance(node, ast.AugAssign):
                yield _last_name(node.target), ast.Slice()  # computed
            elif isinstance(node, ast.For | ast.comprehension):
                for item in getattr(node.iter, "elts", [node.iter]):
                    yield from _unpacked(node.target, item)

    def _passed(self) -> Iterator[tuple[str, ast.expr]]:
        """A parameter gets what each call passes, and its default from a call that passes nothing."""
        calls = defaultdict(list)
        for name, call in self._source.calls:
            calls[name.rpartition(".")[2]].append(call)
        classes = {node: owner.name for owner in self._source.all(ast.ClassDef) for node in owner.body}
        for function in self._source.all(ast.FunctionDef):
            parameters = [each.arg for each in function.args.args if each.arg not in ("self", "cls")]
            defaults = dict(zip(reversed(parameters), reversed(function.args.defaults), strict=False))
            called_as = classes.get(function, "") if function.name == "__init__" else function.name
            for call in calls[called_as][:_MOST_STRINGS] or [ast.Call(ast.Name(called_as), [], [])]:
                given = dict(zip(parameters, call.args, strict=False))
                given |= {each.arg: each.value for each in call.keywords if each.arg}
                yield from (defaults | given).items()

    def _options(self) -> Iterator[tuple[str, ast.expr]]:
        words = [part for word in self._arguments for part in word.split("=", 1)]
        given = dict(itertools.pairwise(words))
        for name, call in self._source.calls:
            flags = [flag for flag in map(string, call.args) if flag] if name.endswith("add_argument") else []
            if not flags:
                continue
            option = string(keyword(call, "dest")) or max(flags, key=len).lstrip("-").replace("-", "_")
            typed = [ast.Constant(given[flag]) for flag in flags if flag in given]
            if value := typed[0] if typed else keyword(call, "default"):
                yield option, value


def _last_name(node: ast.expr) -> str:
    return dotted(node).rpartition(".")[2]


def _unpacked(target: ast.expr, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
        for own_target, own_value in zip(target.elts, value.elts, strict=False):
            yield from _unpacked(own_target, own_value)
    elif name := _last_name(target):
        yield name, value
