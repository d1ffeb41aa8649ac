import pytest

from repro_runner.errors import BuildUnavailable
from tests.builds.asking import imported, provided


def test_a_nightly_that_left_the_index_comes_from_the_archive(store, indexes, simulated_wheel, installs):
    expiring = simulated_wheel(indexes.nightly.folder, "2.7.0.dev20250101")
    provided(store, "nightly")
    expiring.unlink()
    simulated_wheel(indexes.nightly.folder, "2.7.0.dev20250305")
    assert store.nightlies() == ["2.7.0.dev20250101", "2.7.0.dev20250305"]
    indexes.nightly.down = True
    assert provided(store, "2.7.0.dev20250101", ["tqdm"]).version == "2.7.0.dev20250101"
    assert len(installs) == 2


def test_an_archived_wheel_never_poses_as_the_newest_nightly(store, indexes):
    indexes.nightly.add("torch", "2.7.0.dev20250101")
    provided(store, "nightly")
    indexes.nightly.down = True
    with pytest.raises(BuildUnavailable, match="out of reach"):
        provided(store, "nightly")


def test_the_archive_keeps_within_its_limit(new_store, indexes, monkeypatch):
    monkeypatch.setenv("TRIAGEBOT_ARCHIVE_GB", "0.00025")
    days = ["2.7.0.dev20250101", "2.7.0.dev20250102", "2.7.0.dev20250103"]
    for day in days:
        wheel = indexes.nightly.add("torch", day, source="#" * 100_000)
        provided(new_store(), day)
        wheel.unlink()
    indexes.nightly.add("torch", "2.7.0.dev20250401")
    assert new_store().nightlies() == [*days[1:], "2.7.0.dev20250401"]


def test_a_nightly_gets_the_torchvision_of_its_day(store, indexes):
    for day in ("20250101", "20250102"):
        indexes.nightly.add("torch", f"2.7.0.dev{day}")
        indexes.nightly.add("torchvision", f"0.22.0.dev{day}", requires=[f"torch==2.7.0.dev{day}"])
    assert imported(provided(store, "2.7.0.dev20250101", ["torchvision"]), "torchvision") == "0.22.0.dev20250101"


def test_a_download_with_the_wrong_hash_is_not_archived(store, indexes, tmp_path):
    indexes.nightly.add("torch", "2.7.0.dev20250101")
    indexes.nightly.before_download = lambda name: indexes.nightly.add("torch", "2.7.0.dev20250101", source="other")
    with pytest.raises(BuildUnavailable, match="SHA-256"):
        provided(store, "nightly")
    assert not list((tmp_path / "data").rglob("*.whl"))


def test_a_download_that_is_no_wheel_is_not_archived(store, indexes, tmp_path):
    indexes.nightly.add("torch", "2.7.0.dev20250101").write_text("<html>Please sign in</html>")
    with pytest.raises(BuildUnavailable, match="not a wheel"):
        provided(store, "nightly")
    assert not list((tmp_path / "data").rglob("*.whl"))
