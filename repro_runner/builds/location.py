"""Where the builds of a data folder are."""

import re
from pathlib import Path

import platformdirs


def builds_folder(data_folder: Path) -> Path:
    """Builds are kept in the data folder.

    A Mac's usual one, in "Application Support", would break torch.compile, so its builds are in the user's cache
    folder. A folder that the operator chose keeps its builds, since it may have been chosen for its disk.
    """
    is_the_usual_one = data_folder.resolve() == platformdirs.user_data_path("triagebot").resolve()
    if is_the_usual_one and breaks_compiling(data_folder):
        return platformdirs.user_cache_path("triagebot") / "builds"
    return data_folder / "builds"


def breaks_compiling(folder: Path) -> bool:
    """torch.compile puts torch's own folder in the compiler's command line without quoting it."""
    return re.search(r"""[\s'"\\]""", str(folder.absolute())) is not None
