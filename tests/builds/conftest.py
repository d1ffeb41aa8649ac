import os
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from repro_runner.builds import BuildStore
from tests.builds.package_index import PackageIndex


@pytest.fixture(autouse=True)
def indexes(tmp_path, monkeypatch):
    """Every index is on loopback, and none of this machine's package settings applies."""
    for variable in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(variable)
    variables = {"cpu": "TRIAGEBOT_TORCH_INDEX", "nightly": "TRIAGEBOT_NIGHTLY_INDEX", "default": "UV_DEFAULT_INDEX"}
    with ExitStack() as stack:
        served = {name: stack.enter_context(closing(PackageIndex(tmp_path / name))) for name in variables}
        for name, variable in variables.items():
            monkeypatch.setenv(variable, served[name].url)
        monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
        monkeypatch.setenv("UV_CONFIG_FILE", os.devnull)
        served["default"].add("numpy", "1.26.4", "2.1.0")
        served["default"].add("setuptools", "69.5.1", "82.0.0")
        yield SimpleNamespace(**served)


@pytest.fixture
def installs():
    return []


@pytest.fixture
def new_store(tmp_path, installs):
    return lambda **options: BuildStore(tmp_path / "data", progress=installs.append, **options)


@pytest.fixture
def store(new_store):
    return new_store()
