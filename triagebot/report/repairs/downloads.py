"""Settings for a download, which would lead a run away from the copy of the model that the runner has fetched."""

import ast

from triagebot.report.python.source import Edit, Source, callee
from triagebot.report.repairs.imports import Repaired, applied

_LIBRARIES = {"transformers", "diffusers", "sentence_transformers", "timm"}
_LOADERS = ("from_pretrained", "pipeline", "SentenceTransformer", "CrossEncoder", "create_model")
_LOGINS = ("huggingface_hub.login", "huggingface_hub.notebook_login")
_DOWNLOAD_SETTINGS = {"cache_dir", "cache_folder", "force_download", "token", "use_auth_token", "use_safetensors"}


def drop_download_settings(source: Source) -> Repaired:
    if source.modules.isdisjoint(_LIBRARIES):
        return source, []
    given = [each for name, call in source.calls if name.endswith(_LOADERS) for each in call.keywords]
    edits: list[Edit] = [
        (each.value, "None") for each in given if each.arg in _DOWNLOAD_SETTINGS and _is_in_the_way(each)
    ]
    edits += [(node, "") for node in source.all(ast.Expr) if source.qualified(callee(node)) in _LOGINS]
    return applied(source, edits, "Dropped the settings for downloading models.")


def _is_in_the_way(setting: ast.keyword) -> bool:
    harmless = (None, setting.arg == "use_safetensors")
    return not (isinstance(setting.value, ast.Constant) and setting.value.value in harmless)
