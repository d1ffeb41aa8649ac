"""Which of a repository's files a program's loads need. Only names that are known to hold plain data are chosen."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from repro_runner.models.refusal import ModelRefused
from repro_runner.records.base import PATH_ON_THE_HUB
from repro_runner.records.requests import ModelRequest

Configurations = Mapping[str, Any]
"""The content of each JSON configuration file, by its path."""

PIPELINE_INDEX, MODULE_INDEX = "model_index.json", "modules.json"  # of diffusers, and of sentence-transformers
_CONFIGURATION = re.compile(r"(\w*_)?config(_\w+)?\.json|model_index\.json|modules\.json")
_TOKENIZER = re.compile(
    r"(tokenizer|\w*vocab[\w-]*|special_tokens_map|added_tokens|normalizer|chat_template|tekken)\.json"
    r"|(\w*vocab\w*|merges|dict)\.txt|(tokenizer|spiece|spm\w*|sentencepiece[\w.]*)\.model"
    r"|\w+\.(spm|tiktoken|jinja)|bpe\.codes"
)
_SHARD = re.compile(r"(\.safetensors)?-\d+-of-\d+")
_WEIGHTS = re.compile(r"(model|diffusion_pytorch_model)(\.(?P<variant>[\w-]+))?\.safetensors")
_WEIGHTS_INDEX = re.compile(r"(model|diffusion_pytorch_model)\.safetensors\.index(\.(?P<variant>[\w-]+))?\.json")
_PICKLES = (".bin", ".pt", ".pth", ".ckpt", ".pkl", ".pickle")
# transformers took these in after their publishers had shipped them as code, which many configurations still name.
# To know a type is not enough: a model that changes BERT with code of its own also calls itself `bert`.
_ADOPTED_TYPES = ("dbrx", "deepseek_v2", "deepseek_v3", "falcon", "jamba", "mpt", "phi", "phi3", "phimoe", "stablelm")


def plain_files(files: Iterable[str]) -> list[str]:
    """Those whose path stays inside the folder that they are copied to."""
    return [file for file in files if re.fullmatch(PATH_ON_THE_HUB, file)]


def is_configuration(file: str) -> bool:
    return _CONFIGURATION.fullmatch(posixpath.basename(file)) is not None


def folders_of(load: ModelRequest, indexes: Configurations) -> set[str]:
    """The subfolder that the load names, or else the top folder ("") and the parts that an index there lists."""
    if load.subfolder:
        return {load.subfolder}
    parts = [name for name, part in _as_dict(indexes.get(PIPELINE_INDEX)).items() if isinstance(part, list)]
    parts += [str(module.get("path", "")) for module in _modules(indexes)]
    return {"", *parts}


def small_files(files: Sequence[str], folders: set[str]) -> list[str]:
    """The configuration and tokenizer files in these folders."""
    inside = [file for file in files if posixpath.dirname(file) in folders]
    return [file for file in inside if is_configuration(file) or _TOKENIZER.fullmatch(posixpath.basename(file))]


def weight_files(files: Sequence[str], load: ModelRequest, indexes: Configurations) -> list[str]:
    """The safetensors files of the load's variant, with their index. A part that has only pickles is refused."""
    folders = folders_of(load, indexes)
    if PIPELINE_INDEX in indexes:
        folders.discard("")  # it holds the same weights again, as checkpoints for other programs
    chosen: list[str] = []
    for folder in sorted(folders):
        inside = [file for file in files if posixpath.dirname(file) == folder]
        own = _of_variant(inside, load.variant) or _of_variant(inside, None)
        if not own and any(file.endswith(_PICKLES) for file in inside):
            raise ModelRefused(load.id, "pickle", "has its weights only as pickles, which can run code when loaded")
        chosen += own
    if not chosen:
        raise ModelRefused(load.id, "missing", "has no safetensors weights where the code looks for them")
    return chosen


def unsharded(file: str) -> str:
    """`model.safetensors`, for `model-00001-of-00002.safetensors`."""
    return _SHARD.sub("", file)


def without_needless_code(configuration: Any) -> Any:
    """The configuration less its `auto_map`, if transformers has classes of its own for that type of model."""
    if _as_dict(configuration).get("model_type") not in _ADOPTED_TYPES:
        return configuration
    return {key: value for key, value in configuration.items() if key != "auto_map"}


def refuse_remote_code(model: str, files: Sequence[str], configurations: Configurations) -> None:
    """A model needs remote code if any of its configurations names a class that no installed library has."""
    contents = map(_as_dict, configurations.values())
    has_own_classes = any(content.get("auto_map") or content.get("custom_pipelines") for content in contents)
    has_own_modules = any(
        not str(module.get("type")).startswith("sentence_transformers.") for module in _modules(configurations)
    )
    pipeline = _as_dict(configurations.get(PIPELINE_INDEX))
    has_own_parts = any(
        isinstance(part, list) and part and (name == "_class_name" or f"{name}/{part[0]}.py" in files)
        for name, part in pipeline.items()
    )
    if has_own_classes or has_own_modules or has_own_parts:
        raise ModelRefused(model, "remote_code", "needs code from its own repository, which is never run")


def _of_variant(files: Sequence[str], variant: str | None) -> list[str]:
    weights = [file for file in files if _matches(_WEIGHTS, file, variant)]
    indexes = [file for file in files if _matches(_WEIGHTS_INDEX, file, variant)]
    whole = [file for file in weights if file == unsharded(file)]
    return whole or (weights and weights + indexes)


def _matches(pattern: re.Pattern[str], file: str, variant: str | None) -> bool:
    match = pattern.fullmatch(unsharded(posixpath.basename(file)))
    return match is not None and match["variant"] == variant


def _modules(configurations: Configurations) -> list[dict[str, Any]]:
    modules = configurations.get(MODULE_INDEX)
    return [_as_dict(module) for module in modules] if isinstance(modules, list) else []


def _as_dict(content: object) -> dict[str, Any]:
    return content if isinstance(content, dict) else {}
