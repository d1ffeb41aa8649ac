"""The models that a program loads from the Hugging Face Hub."""

import ast
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import ValidationError

from repro_runner.records.base import MAX_MODEL_LOADS
from repro_runner.records.requests import ModelRequest
from triagebot.errors import BadInput
from triagebot.report.python.source import Source, dotted, keyword, string

_LIBRARIES = ("transformers", "diffusers")
_ID_KEYWORDS = ("pretrained_model_name_or_path", "model_name_or_path", "model_name")
_WITHOUT_WEIGHTS = ("Tokenizer", "TokenizerFast", "Processor", "ProcessorFast", "Extractor", "Config", "Scheduler")
_SENTENCE_MODELS = ("SentenceTransformer", "CrossEncoder", "SparseEncoder")
# What people call a folder of their own, or write in its place.
_OWN_FOLDERS = {"path", "model", "models", "checkpoint", "checkpoints", "output", "outputs", "results", "weights"}
_OWN_PREFIXES = ("my_", "my-", "your", "path_to", "checkpoint-", "local_", "saved_")

Strings = list[str] | None
"""None where the value is computed."""

_MOST_STRINGS = 32
_MOST_STEPS = 2000  # a stranger's names may be defined by one another in ways that multiply
_DEEPEST = 20
_LONGEST = 300


@dataclass
class HubUse:
    loads: list[ModelRequest] = field(default_factory=list)
    calls: set[ast.Call] = field(default_factory=set)
    """Those that load a model, whether or not it can be had."""
    own_folders: list[str] = field(default_factory=list)
    """Models that only the reporter has."""
    obstacle: str | None = None

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(load.id for load in self.loads))


def hub_use(source: Source, arguments: Sequence[str] = ()) -> HubUse:
    """Find the models that the program loads. Its `arguments` may name another model than its defaults do."""
    return _Reader(source, arguments).read()


def model_requests(code: str, arguments: Sequence[str], ids: Sequence[str]) -> list[ModelRequest]:
    """Say how the code loads each of a spec's models. One that a person added to the spec is loaded whole."""
    source = Source.of(code) if ids else None
    loads = [load for load in hub_use(source, arguments).loads if load.id in ids] if source else []
    found = {load.id for load in loads}
    try:
        loads += [ModelRequest(id=model) for model in dict.fromkeys(ids) if model not in found]
    except ValidationError:
        raise BadInput("Each of a spec's models has to be an id on the Hub, such as openai-community/gpt2.") from None
    if len(loads) > MAX_MODEL_LOADS:
        raise BadInput(f"A program may load at most {MAX_MODEL_LOADS} models or parts of models.")
    return loads


class _Reader:
    def __init__(self, source: Source, arguments: Sequence[str]) -> None:
        self._source, self._written, self._use = source, WrittenOut(source, arguments), HubUse()

    def read(self) -> HubUse:
        for name, call in self._source.calls:
            path = self._source.qualified(name)
            library, function = path.partition(".")[0], path.rpartition(".")[2]
            if function == "from_pretrained":
                self._read_from_pretrained(call, path)
            elif library == "transformers" and function == "pipeline":
                self._read_pipeline(call)
            elif library == "sentence_transformers" and function in _SENTENCE_MODELS:
                self._read_sentence_model(call, function)
            elif library == "timm" and function == "create_model":
                self._read_timm(call)
        self._use.loads = list(dict.fromkeys(self._use.loads))
        if len(self._use.loads) > MAX_MODEL_LOADS:
            self._use.loads = []
            self._use.obstacle = f"The code loads more than {MAX_MODEL_LOADS} models or parts of models."
        return self._use

    def _read_from_pretrained(self, call: ast.Call, path: str) -> None:
        owner = path.removesuffix(".from_pretrained")
        if owner.endswith(("nn.Embedding", "nn.EmbeddingBag")):  # it takes a tensor
            self._use.calls.add(call)
        elif not self._source.modules.isdisjoint(_LIBRARIES):
            for name in self._names(call, _argument(call, 0, *_ID_KEYWORDS)):
                self._add(call, name, weights=not owner.endswith(_WITHOUT_WEIGHTS))

    def _read_pipeline(self, call: ast.Call) -> None:
        """Read a `pipeline` call, whose model and tokenizer are ids, or else objects that other calls have loaded."""
        self._use.calls.add(call)
        model = _argument(call, 1, "model")
        if model is None:
            self._use.obstacle = "The code leaves it to `pipeline` to choose a model, so none can be fetched ahead."
            return
        for name in [] if self._written.is_an_object(model) else self._names(call, model):
            self._add(call, name)
        for name in self._written.strings(keyword(call, "tokenizer")) or []:
            self._add(call, name, weights=False)

    def _read_sentence_model(self, call: ast.Call, function: str) -> None:
        publisher = "cross-encoder" if function == "CrossEncoder" else "sentence-transformers"
        for name in self._names(call, _argument(call, 0, *_ID_KEYWORDS)):
            # The library completes a short name, unless it is one of the Hub's first models, which have no publisher.
            is_whole = "/" in name or (name.startswith(("bert-", "distilbert-", "roberta-")) and "nli" not in name)
            self._add(call, name if is_whole or _is_own(name) else f"{publisher}/{name}")

    def _read_timm(self, call: ast.Call) -> None:
        self._use.calls.add(call)
        pretrained, given = _argument(call, 1, "pretrained"), _argument(call, 0, *_ID_KEYWORDS)
        weights = pretrained is not None and getattr(pretrained, "value", True) not in (False, None)
        for name in self._names(call, given) if weights else self._written.strings(given) or []:
            scheme, _, rest = name.rpartition(":")
            if scheme in ("hf_hub", "hf-hub"):
                model, _, revision = rest.partition("@")
                self._add(call, model, weights=weights, revision=revision)
            elif weights:
                self._add(call, f"timm/{name.removeprefix('timm/')}")

    def _names(self, call: ast.Call, node: ast.expr | None) -> list[str]:
        self._use.calls.add(call)
        names = self._written.strings(node)
        if names is None:
            self._use.obstacle = "The code computes the name of a model, so it cannot be fetched ahead of the run."
        return names or []

    def _add(self, call: ast.Call, name: str, *, weights: bool = True, revision: str = "") -> None:
        options = {"revision": revision} if revision else {}
        for option in ("revision", "subfolder", "variant"):
            values = self._written.strings(keyword(call, option))
            if values and values[0]:
                options[option] = values[0]
        try:
            load = ModelRequest.model_validate({"id": name, "weights": weights, **options})
        except ValidationError:
            load = None
        if load is None or _is_own(name):
            self._use.own_folders.append(name)
        else:
            self._use.loads.append(load)


def _is_own(name: str) -> bool:
    first = name.lower().partition("/")[0]
    return first in _OWN_FOLDERS or first.startswith(_OWN_PREFIXES)


def _argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    if len(call.args) > position:
        return call.args[position]
    return next((given.value for given in call.keywords if given.arg in names), None)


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
        return self._union(self._choices(node), (*following, ""))

    def is_an_object(self, node: ast.expr) -> bool:
        """Say whether it is what some call returns, such as a model that is loaded already."""
        values = self._values.get(_last_name(node), []) if isinstance(node, ast.Name | ast.Attribute) else [node]
        return any(isinstance(value, ast.Call) and self.strings(value) is None for value in values)

    def _choices(self, node: ast.expr) -> list[ast.expr]:
        """Return the expressions of which this one takes one."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            return node.elts
        if isinstance(node, ast.IfExp):
            if "argv" in ast.unparse(node.test) and not self._arguments:
                return [node.orelse]
            return [node.body, node.orelse]
        if isinstance(node, ast.Call) and dotted(node.func).endswith(("getenv", "environ.get")):
            return node.args[1:]
        return []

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
                yield _last_name(node.targets[0]), node.value
            elif isinstance(node, ast.AnnAssign) and node.value:
                yield _last_name(node.target), node.value
            elif isinstance(node, ast.For | ast.comprehension):
                yield _last_name(node.target), node.iter

    def _passed(self) -> Iterator[tuple[str, ast.expr]]:
        """Yield what each call passes to each parameter, or the default where it passes nothing."""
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
