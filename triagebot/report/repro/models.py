"""The models that a program loads from the Hugging Face Hub."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from repro_runner.records.base import MAX_MODEL_LOADS
from repro_runner.records.requests import ModelRequest
from triagebot.errors import BadInput
from triagebot.report.python.source import Source, dotted, keyword, string
from triagebot.report.repro.written_out import WrittenOut

_LIBRARIES = ("transformers", "diffusers")
_ID_KEYWORDS = ("pretrained_model_name_or_path", "model_name_or_path", "model_name")
_WITHOUT_WEIGHTS = ("Tokenizer", "TokenizerFast", "Processor", "ProcessorFast", "Extractor", "Config", "Scheduler")
_SENTENCE_MODELS = ("SentenceTransformer", "CrossEncoder", "SparseEncoder")
# What people call a folder of their own, or write in its place.
_OWN_FOLDERS = {"path", "model", "models", "checkpoint", "checkpoints", "output", "outputs", "results", "weights"}
_OWN_PREFIXES = ("my_", "my-", "your", "path_to", "checkpoint-", "local_", "saved_")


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
    """`arguments` are the program's command line, which may name another model than its defaults do."""
    return _Reader(source, arguments).read()


def model_requests(code: str, arguments: Sequence[str], ids: Sequence[str]) -> list[ModelRequest]:
    """How the code loads each of a spec's models. One that a person added to the spec is loaded whole."""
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
        """Its model and tokenizer are ids, or else objects that other calls have loaded."""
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
        if node is not None and self._is_saved_here(node):
            return []
        names = self._written.strings(node)
        if names is None:
            self._use.obstacle = "The code computes the name of a model, so it cannot be fetched ahead of the run."
        return names or []

    def _is_saved_here(self, node: ast.expr) -> bool:
        saves = [call for name, call in self._source.calls if name.endswith(".save_pretrained") and call.args]
        place = string(node) or dotted(node)
        return bool(place) and any(place == (string(call.args[0]) or dotted(call.args[0])) for call in saves)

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
