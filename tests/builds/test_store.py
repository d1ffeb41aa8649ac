import os
import re
import socket
import sys

import pytest
from packaging.tags import platform_tags

from repro_runner.builds.configuration import configured_sources
from repro_runner.errors import BuildUnavailable
from tests.builds.asking import imported, provided
from tests.builds.package_index import write_wheel


def test_stable_is_resolved_anew_at_each_request(store, indexes):
    indexes.cpu.add("torch", "2.9.0+cpu", "2.10.0+cpu", "2.11.0rc1+cpu")
    assert imported(provided(store, "stable"), "torch") == "2.10.0+cpu"
    indexes.cpu.add("torch", "2.11.0+cpu")
    assert provided(store, "stable").version == "2.11.0+cpu"


def test_listings_hold_only_what_this_platform_can_install(store, indexes):
    indexes.cpu.add("torch", "1.11.0", "2.10.0+cpu", "2.9.0+cpu", "2.9.0")
    indexes.cpu.add("torch", "2.11.0", tag="cp311-cp311-win_amd64")
    indexes.cpu.yanked.add(indexes.cpu.add("torch", "2.12.0").name)
    assert store.releases() == ["2.9.0", "2.10.0"]


def test_a_cached_version_needs_no_index_however_it_is_spelt(store, indexes, installs):
    indexes.cpu.add("torch", "2.6.0+cpu")
    first = provided(store, "2.6.0")
    indexes.cpu.requests.clear()
    assert {provided(store, name).python for name in ("2.6", "2.6.0+cpu", "v2.6.0")} == {first.python}
    assert (installs, indexes.cpu.requests) == (["installing torch 2.6.0+cpu"], [])


def test_bytecode_is_compiled_at_installation(store, indexes):
    indexes.cpu.add("torch", "2.6.0")
    assert list(provided(store, "2.6.0").python.parents[1].glob("lib/*/site-packages/torch/__pycache__/*.pyc"))


def test_the_default_index_serves_what_the_cpu_index_cannot(store, indexes):
    indexes.cpu.add("torch", "2.6.0+cpu")
    indexes.default.add("torch", "2.5.0", "2.6.0")
    assert [provided(store, name).version for name in ("2.6.0", "2.5.0")] == ["2.6.0+cpu", "2.5.0"]
    indexes.cpu.down = True
    assert store.releases() == ["2.5.0", "2.6.0"]


def test_pips_configuration_names_the_default_index(store, indexes, tmp_path, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", indexes.default.url)
    monkeypatch.setenv("PIP_FIND_LINKS", f"{tmp_path / 'local'} {tmp_path / 'missing'}")
    indexes.default.add("torch", "2.5.0", "2.6.0")
    write_wheel(tmp_path / "local", "torch", "2.6.0+cpu")
    build = provided(store, "stable")
    assert (build.version, imported(build, "numpy")) == ("2.6.0+cpu", "2.1.0")


def test_uvs_configuration_file_names_the_default_index(store, indexes, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{indexes.default.url}"\ndefault = true\n')
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("PIP_INDEX_URL", indexes.nightly.url)
    indexes.default.add("torch", "2.5.0")
    assert store.releases() == ["2.5.0"]


def test_stable_is_never_a_stale_guess_when_the_indexes_are_down(store, indexes):
    indexes.cpu.add("torch", "2.6.0")
    provided(store, "stable")
    indexes.cpu.down = indexes.default.down = True
    with pytest.raises(BuildUnavailable, match="out of reach"):
        provided(store, "stable")


def test_a_reason_never_shows_an_index_password(new_store, indexes, monkeypatch):
    monkeypatch.setenv("TRIAGEBOT_NIGHTLY_INDEX", indexes.nightly.url.replace("://", "://user:hunter2@"))
    with pytest.raises(BuildUnavailable, match="out of reach") as raised:
        new_store().nightlies()
    assert "hunter2" not in str(raised.value)


@pytest.mark.long
def test_a_silent_index_is_waited_for_only_once(new_store, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("TRIAGEBOT_NIGHTLY_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}")
        store = new_store()
        for reason in ("timed out", "does not answer"):
            with pytest.raises(BuildUnavailable, match=reason):
                store.nightlies()


@pytest.mark.parametrize("name", ["9.9.9", "", "latest", "2.6.0; rm -rf x", "--index-url=x", "../2.6.0", "2.6.0\nx"])
def test_a_version_that_cannot_be_had_gets_one_line(store, indexes, name):
    indexes.default.add("torch", "2.6.0")
    with pytest.raises(BuildUnavailable, match=r"\A[^\n]*(no wheel|not a torch version)[^\n]*\Z"):
        provided(store, name)


def test_the_nearest_version_stands_in_and_says_so(store, indexes):
    indexes.cpu.add("torch", "2.4.1+cpu", "2.5.0+cpu")
    indexes.nightly.down = True
    build = provided(store, "2.5.0a0+gitabc", nearest=True)
    assert (build.version, build.note) == ("2.5.0+cpu", "2.5.0a0+gitabc cannot be had; 2.5.0 is the nearest")
    assert provided(store, "2.5.0.dev20240701", nearest=True).version == "2.5.0+cpu"
    assert provided(store, "2.5.0+cu121", nearest=True).note == ""


def test_a_wheel_for_this_python_is_chosen_among_several(store, indexes):
    for minor in (9, sys.version_info.minor, 15):
        indexes.cpu.add("torch", "2.6.0", tag=f"cp3{minor}-none-{next(platform_tags())}", source=f"built_for = {minor}")
    assert imported(provided(store, "2.6.0"), "torch", "built_for") == str(sys.version_info.minor)


@pytest.mark.parametrize(
    ("torch", "versions"),
    [("2.1.2", ["1.26.4", "69.5.1"]), ("2.2.2", ["1.26.4", "82.0.0"]), ("2.3.0", ["2.1.0", "82.0.0"])],
)
def test_each_torch_gets_a_numpy_and_a_setuptools_that_it_can_use(store, indexes, torch, versions):
    indexes.cpu.add("torch", torch)
    build = provided(store, torch)
    assert [imported(build, "numpy"), imported(build, "setuptools")] == versions


def test_torchvision_is_matched_to_the_torch_and_never_the_reverse(store, indexes):
    indexes.cpu.add("torch", "2.4.0+cpu", "2.5.0+cpu")
    indexes.cpu.add("torchvision", "0.20.0+cpu", requires=["torch==2.5.0"])
    indexes.default.add("torch", "2.6.0")
    indexes.default.add("torchvision", "0.2.2", requires=["torch"])
    indexes.default.add("torchvision", "0.20.0", requires=["torch==2.5.0"])
    indexes.default.add("torchvision", "0.21.0", requires=["torch==2.6.0"])
    build = provided(store, "2.5.0", ["torchvision"])
    assert (imported(build, "torch"), imported(build, "torchvision")) == ("2.5.0+cpu", "0.20.0+cpu")
    with pytest.raises(BuildUnavailable, match=r"\Acannot install torch 2.4.0[^\n]*\Z"):
        provided(store, "2.4.0", ["torchvision"])


@pytest.mark.parametrize("package", ["leftpad", "tqdm==1", "tqdm @ file:///x", "--no-binary=:all:", "./tqdm"])
def test_a_package_off_the_allowlist_is_refused(store, indexes, package):
    with pytest.raises(BuildUnavailable, match="allowlist"):
        provided(store, "2.6.0", [package])
    assert indexes.default.requests == []


def test_the_operator_can_widen_the_allowlist(new_store, indexes, monkeypatch):
    indexes.cpu.add("torch", "2.6.0")
    indexes.default.add("leftpad", "1.0")
    indexes.default.add("rightpad", "2.0")
    monkeypatch.setenv("TRIAGEBOT_EXTRA_PACKAGES", "other, RightPad")
    build = provided(new_store(extra_packages=["leftpad"]), "2.6.0", ["leftpad", "rightpad", "torch"])
    assert (imported(build, "leftpad"), imported(build, "rightpad")) == ("1.0", "2.0")


def test_a_source_distribution_is_never_fetched(store, indexes):
    indexes.cpu.add("torch", "2.6.0")
    (indexes.default.folder / "tqdm-4.0.tar.gz").write_bytes(b"would run setup.py")
    with pytest.raises(BuildUnavailable, match="tqdm"):
        provided(store, "2.6.0", ["tqdm"])
    assert not any("tar.gz" in path for path in indexes.default.requests)


@pytest.mark.long
def test_a_folder_of_wheels_replaces_every_index(new_store, indexes, simulated_wheel, tmp_path):
    indexes.cpu.add("torch", "2.9.0")
    for version in ("2.6.0", "2.7.0", "2.8.0.dev20250502", "2.8.0.dev20250501"):
        simulated_wheel(tmp_path / "wheels", version)
    store = new_store(wheels=tmp_path / "wheels")
    assert (store.releases(), store.nightlies()) == (["2.6.0", "2.7.0"], ["2.8.0.dev20250501", "2.8.0.dev20250502"])
    assert provided(store, "stable", ["psutil", "tqdm"]).version == "2.7.0"
    assert imported(provided(store, "nightly"), "torch") == "2.8.0.dev20250502"
    with pytest.raises(BuildUnavailable, match="no wheel"):
        provided(store, "2.9.0")
    assert indexes.cpu.requests == indexes.nightly.requests == indexes.default.requests == []


def test_a_wheel_that_was_rebuilt_is_installed_again(new_store, tmp_path):
    store = new_store(wheels=tmp_path / "wheels")
    for fixed in ("False", "True"):
        write_wheel(tmp_path / "wheels", "torch", "2.6.0", source=f"fixed = {fixed}")
        assert imported(provided(store, "2.6.0"), "torch", "fixed") == fixed


def test_source_builds_in_a_folder_are_told_apart_by_commit(new_store, tmp_path):
    for commit in ("gitaaa", "gitbbb"):
        write_wheel(tmp_path / "wheels", "torch", f"2.9.0a0+{commit}")
    store = new_store(wheels=tmp_path / "wheels")
    assert provided(store, "2.9.0a0+gitbbb").version == "2.9.0a0+gitbbb"
    with pytest.raises(BuildUnavailable, match="no wheel"):
        provided(store, "2.9.0a0+gitccc")


def test_a_missing_folder_of_wheels_is_named(new_store, tmp_path):
    with pytest.raises(BuildUnavailable, match=r"no folder of wheels at .*nowhere"):
        new_store(wheels=tmp_path / "nowhere").releases()


def test_with_no_configuration_the_default_index_is_pips_own(monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert re.fullmatch(r"https://[\w.]+/simple/?", configured_sources().index)
