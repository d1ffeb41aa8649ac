"""The seam for a source of builds. A new catalog needs a row in SAMPLES."""

import inspect
import pkgutil
from importlib import import_module

import pytest

from repro_runner import builds
from repro_runner.builds.catalog import Catalog, FolderCatalog, IndexCatalog, VersionCatalog
from repro_runner.builds.wheel_files import WheelFileCatalog
from repro_runner.records.requests import BuildRequest, WheelFile
from tests.builds.package_index import write_wheel

# From a wheel of torch 2.6.0, which the index has too, to the store's options and a request that the catalog serves.
SAMPLES = {
    IndexCatalog: lambda wheel: ({}, BuildRequest(name="stable")),
    FolderCatalog: lambda wheel: ({"wheels": wheel.parent}, BuildRequest(name="2.6.0")),
    WheelFileCatalog: lambda wheel: ({}, BuildRequest(name="mine", wheel=WheelFile(location=str(wheel)))),
}


def catalog_classes():
    modules = [import_module(found.name) for found in pkgutil.iter_modules(builds.__path__, f"{builds.__name__}.")]
    classes = {member for module in modules for _, member in inspect.getmembers(module, inspect.isclass)}
    found = {one for one in classes if issubclass(one, Catalog)} - {Catalog, VersionCatalog}
    return sorted(found, key=lambda one: one.__name__)


@pytest.mark.parametrize("catalog", catalog_classes(), ids=lambda one: one.__name__)
def test_a_catalog_has_all_its_parts(catalog, new_store, indexes, installs, tmp_path):
    assert not catalog.__abstractmethods__, "it lacks these methods"
    assert catalog in SAMPLES, "it lacks a sample request"
    indexes.cpu.add("torch", "2.6.0")
    options, request = SAMPLES[catalog](write_wheel(tmp_path / "wheels", "torch", "2.6.0"))
    store = new_store(**options)
    serving = next(one for one in store.catalogs if one.serves(request))
    assert type(serving) is catalog, "BuildStore.catalogs lacks it, or has another one for its requests before it"
    for _ in ("installed", "cached"):
        with store.provide(request) as build:
            assert (build.version, build.is_trusted) == ("2.6.0", serving.is_trusted)
    assert installs == ["installing torch 2.6.0"], "its identity differs from one request to the next"
