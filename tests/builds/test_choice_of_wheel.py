import os
import subprocess
import sys

import pytest
from packaging.tags import mac_platforms
from packaging.version import Version
from uv import find_uv_bin

from repro_runner.builds.installer import uv_defaults
from repro_runner.builds.versions import nearest
from repro_runner.builds.wheels import best_wheel, usable_wheels

AVAILABLE = "1.13.1 2.1.0 2.1.2 2.4.0 2.4.1 2.6.0 2.6.1 2.7.0.dev20250110 2.7.0.dev20250201 2.7.0 2.8.0.dev20250501"
MAC_FILES = [
    "torch-2.1.2-cp310-none-macosx_11_0_arm64.whl",
    "torch-2.1.2-cp311-none-macosx_11_0_arm64.whl",
    "torch-2.1.2-cp311-none-macosx_10_9_x86_64.whl",
    "torch-2.16.0-cp311-cp311-macosx_14_0_arm64.whl",
    "torch-2.16.0-cp313-cp313t-macosx_14_0_arm64.whl",
    "torch-2.16.0-cp313-cp313-macosx_14_0_arm64.whl",
    "torch-2.17.0.dev20261220%2Bcpu-cp311-cp311-manylinux_2_28_x86_64.whl",
    "torch-2.1.2.tar.gz",
]


def on_macos(major):
    return usable_wheels(MAC_FILES, platforms=list(mac_platforms((major, 0), "arm64")))


@pytest.mark.parametrize(
    ("wanted", "stand_in"),
    [
        ("2.1.2.post104", "2.1.2"),
        ("2.1.1", "2.1.0"),
        ("2.5.1", "2.4.1"),
        ("2.3.0", "2.4.0"),
        ("2.6.0a0+gitabc", "2.6.0"),
        ("2.7.0a0+gitabc", "2.7.0"),
        ("2.8.0a0+gitabc", "2.8.0.dev20250501"),
        ("2.6.0.dev20241001", "2.6.0"),
        ("2.7.0.dev20250129", "2.7.0.dev20250201"),
        ("2.7.0.dev20250220", "2.7.0.dev20250201"),
        ("1.12.0.dev20220518", "1.13.1"),
        ("2.0.1", "2.1.0"),
    ],
)
def test_the_nearest_version_is_the_one_a_maintainer_would_pick(wanted, stand_in):
    assert str(nearest(Version(wanted), map(Version, AVAILABLE.split()))) == stand_in


def test_a_mac_is_offered_only_wheels_for_its_chip_and_macos():
    assert {str(wheel.version) for wheel in on_macos(15)} == {"2.1.2", "2.16.0"}
    assert {str(wheel.version) for wheel in on_macos(13)} == {"2.1.2"}


@pytest.mark.parametrize(
    ("version", "file"),
    [("2.1.2", MAC_FILES[1]), ("2.16.0", MAC_FILES[5])],
)
def test_a_python_is_downloaded_only_if_the_installed_one_is_too_new(version, file):
    wheels = [wheel for wheel in on_macos(15) if str(wheel.version) == version]
    assert best_wheel(wheels, installed=[(3, 13)])[0].filename == file


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_files_of_a_release_the_one_packed_last_is_chosen(order):
    files = [f"torch-2.10.0{number}-cp311-none-macosx_11_0_arm64.whl" for number in ("", "-2", "-10")]
    wheels = usable_wheels(files[::order], platforms=list(mac_platforms((15, 0), "arm64")))
    assert best_wheel(wheels, installed=[(3, 11)])[0].filename == files[-1]


def test_uv_resolves_for_the_real_macos(indexes):
    indexes.default.add("torch", "2.11.0", tag="py3-none-macosx_11_0_arm64")
    indexes.default.add("torch", "2.16.0", tag="py3-none-macosx_14_0_arm64")
    argv = [find_uv_bin(), "pip", "compile", "-", "--no-cache", "--python-platform=aarch64-apple-darwin"]
    resolved = subprocess.check_output(
        [*argv, "--python", sys.executable], input="torch", text=True, env=os.environ | uv_defaults("15.5")
    )
    assert "torch==2.16.0" in resolved
