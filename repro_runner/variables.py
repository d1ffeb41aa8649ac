"""The TRIAGEBOT_* variables of a machine that runs jobs, which docs/builds.md describes.

Each is read when it is asked for. The App's own are in `triagebot/settings.py`.
"""

import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

PREFIX = "TRIAGEBOT_"
PYTORCH_INDEXES = "https://download.pytorch.org/whl"
EXTRA_PACKAGES = f"{PREFIX}EXTRA_PACKAGES"
MAX_MODEL_GB = f"{PREFIX}MAX_MODEL_GB"
MODEL_CACHE_GB = f"{PREFIX}MODEL_CACHE_GB"


class Form(NamedTuple):
    """What a usable value looks like."""

    pattern: str
    description: str


_GIGABYTES = Form(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE]-?[0-9]{1,2})?", "a number of gigabytes, such as 30")
_INDEX = Form(r"((https?|file)://\S+)?", "the address of an index, or empty for none")
# Every variable but DATA_DIR, which is the App's too. `triagebot serve` refuses a name that is missing here.
FORMS = {
    f"{PREFIX}BUILDS_GB": _GIGABYTES,
    f"{PREFIX}ARCHIVE_GB": _GIGABYTES,
    MAX_MODEL_GB: _GIGABYTES,
    MODEL_CACHE_GB: _GIGABYTES,
    EXTRA_PACKAGES: Form(r"[\w.-]+([,\s]+[\w.-]+)*,?", "names of packages, separated by commas"),
    f"{PREFIX}TORCH_INDEX": _INDEX,
    f"{PREFIX}NIGHTLY_INDEX": _INDEX,
    f"{PREFIX}TORCH_SOURCE_URL": Form(r"https?://\S+", "an address that begins with https:// or http://"),
    f"{PREFIX}LOCK_FILE": Form(r".+", "a file's path"),
}


def _read(name: str, default: str = "") -> str:
    return os.environ.get(PREFIX + name, default)


def default_folder() -> Path:
    return Path(_read("DATA_DIR") or platformdirs.user_data_path("triagebot")).expanduser()


def torch_index(default: str = "") -> str:
    """Where releases are looked for first. Empty means pip's own indexes."""
    return _read("TORCH_INDEX", default)


def nightly_index() -> str:
    """Empty switches nightlies off."""
    return _read("NIGHTLY_INDEX", f"{PYTORCH_INDEXES}/nightly/cpu")


def torch_source_url() -> str:
    """Followed by a commit and a path, it gives one file of PyTorch's source."""
    return _read("TORCH_SOURCE_URL", "https://raw.githubusercontent.com/pytorch/pytorch")


def extra_packages() -> list[str]:
    return os.environ.get(EXTRA_PACKAGES, "").replace(",", " ").split()
