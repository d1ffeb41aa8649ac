"""A Mac's folders and Rosetta, as far as they can be shown on any machine."""

import platform
import sys
from pathlib import Path

import platformdirs
import pytest

from repro_runner import machine
from repro_runner.builds import BuildStore, default_folder
from repro_runner.doctor import run_doctor
from repro_runner.errors import BuildUnavailable
from tests.builds.asking import imported, provided, request


@pytest.fixture
def library(tmp_path):
    return tmp_path / "Library"


@pytest.fixture
def upgrade(library, monkeypatch, indexes):
    """Until it is called the usual folder is not known as such, so builds go into it as an earlier version's did."""
    indexes.cpu.add("torch", "2.6.0")

    def upgrade():
        monkeypatch.delenv("TRIAGEBOT_DATA_DIR")
        monkeypatch.setattr(platformdirs, "user_data_path", lambda name: library / "Application Support" / name)
        monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: library / "Caches" / name)

    return upgrade


def test_the_usual_folder_stays_and_its_builds_get_a_path_without_a_space(upgrade, library):
    upgrade()
    assert default_folder() == library / "Application Support/triagebot"
    build = provided(BuildStore(default_folder()), "2.6.0")
    assert Path(imported(build, "torch", "__file__")).is_relative_to(library / "Caches/triagebot/builds")


def test_an_operators_own_folder_keeps_its_builds(upgrade, tmp_path):
    upgrade()
    assert provided(BuildStore(tmp_path / "Big Disk"), "2.6.0").python.is_relative_to(tmp_path / "Big Disk")


def test_earlier_builds_are_removed_as_soon_as_they_are_not_in_use(upgrade, library):
    usual = library / "Application Support/triagebot"
    with BuildStore(usual).provide(request("2.6.0")) as in_use:
        upgrade()
        assert BuildStore(usual).cached() == [] and imported(in_use, "torch") == "2.6.0"
    assert BuildStore(usual).cached() == list((usual / "builds").iterdir()) == []


@pytest.mark.parametrize("telling", ["sysctl.proc_translated", "hw.optional.arm64"])
def test_under_rosetta_no_old_release_passes_for_stable(telling, store, indexes, monkeypatch, tmp_path):
    indexes.cpu.add("torch", "2.2.2")
    assert provided(store, "stable").version == "2.2.2"
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(machine, "_sysctl", lambda name: "1" if name == telling else "")
    with pytest.raises(BuildUnavailable, match="Rosetta"):
        provided(store, "stable")
    said = []
    assert not run_doctor(tmp_path / "other", [Path(sys.executable, "none")], free_gb=0, say=said.append)
    assert "arm64 Python" in said[-1]
