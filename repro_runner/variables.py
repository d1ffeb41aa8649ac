"""The TRIAGEBOT_* variables of a machine that runs jobs, which docs/builds.md describes.

Each is read when it is asked for. The App's own are in `triagebot/settings.py`.
"""

import os
from pathlib import Path

import platformdirs

PREFIX = "TRIAGEBOT_"
PYTORCH_INDEXES = "https://download.pytorch.org/whl"
EXTRA_PACKAGES = f"{PREFIX}EXTRA_PACKAGES"
MAX_MODEL_GB = f"{PREFIX}MAX_MODEL_GB"
MODEL_CACHE_GB = f"{PREFIX}MODEL_CACHE_GB"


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
