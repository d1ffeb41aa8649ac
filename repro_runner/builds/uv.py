"""Drives uv."""

import functools
import os
import platform
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from uv import find_uv_bin

from repro_runner.builds.index import certificate_files, without_credentials
from repro_runner.builds.wheels import COMMON_PYTHON, HOST_PYTHON, PythonVersion
from repro_runner.errors import BuildUnavailable

INSTALL_SECONDS = 3600  # a CUDA build on a slow line
REASON_LENGTH = 400


class Uv:
    def __init__(self, cache: Path) -> None:
        self._cache = cache

    @functools.cached_property
    def installed_pythons(self) -> list[PythonVersion]:
        """The common one first, so that builds differ only in their torch."""
        if HOST_PYTHON != COMMON_PYTHON:
            with suppress(BuildUnavailable):
                self._run(["python", "find", "--no-project", _request(COMMON_PYTHON)])
                return [COMMON_PYTHON, HOST_PYTHON]
        return [HOST_PYTHON]

    def make_environment(self, folder: Path, python: PythonVersion) -> Path:
        self._run(["venv", "--no-project", "--relocatable", "--python", _request(python), str(folder)])
        return folder / "bin" / "python"

    def install(self, python: Path, arguments: Sequence[str], variables: Mapping[str, str]) -> None:
        # A source distribution would run its code outside the sandbox. A read-only build cannot compile later.
        options = ["--only-binary", ":all:", "--compile-bytecode", "--python", str(python)]
        self._run(["pip", "install", *options, *arguments], variables)

    def clear_cache(self) -> None:
        """Environments keep their files, which are links or clones. A cache that the user named is theirs."""
        if "UV_CACHE_DIR" not in os.environ:
            with suppress(BuildUnavailable):
                self._run(["cache", "clean"], {"UV_LOCK_TIMEOUT": "5"})

    def _run(self, arguments: Sequence[str], variables: Mapping[str, str] = {}) -> None:
        try:
            ended = subprocess.run(
                [find_uv_bin(), "--quiet", "--color", "never", *arguments],
                cwd="/",  # away from the settings of whatever project the user is in
                env={"UV_CACHE_DIR": str(self._cache), **uv_defaults(platform.mac_ver()[0]), **variables, **os.environ},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=INSTALL_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise BuildUnavailable(f"uv did not finish within {INSTALL_SECONDS} s") from None
        if ended.returncode != 0:
            raise BuildUnavailable(_one_line(ended.stderr.decode(errors="replace")) or "uv was killed")


def uv_defaults(macos: str) -> dict[str, str]:
    """Unless told the real macOS, uv may assume 13 and pass over every newer wheel."""
    target = {"MACOSX_DEPLOYMENT_TARGET": f"{macos.partition('.')[0]}.0"} if macos else {}
    bundle = {"SSL_CERT_FILE": files[0]} if (files := certificate_files()) else {}
    return {"UV_SYSTEM_CERTS": "1", "UV_NATIVE_TLS": "1", **bundle, **target}  # one setting's new and old name


def _request(python: PythonVersion) -> str:
    if python == HOST_PYTHON:
        return sys.executable
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return f"cpython-{python[0]}.{python[1]}-macos-aarch64-none"  # not an Intel one that Rosetta could run
    return f"cpython@{python[0]}.{python[1]}"


def _one_line(complaint: str) -> str:
    """uv starts with what failed and ends with why."""
    lines = [line.strip(" ×╰├│─▶") for line in complaint.partition("hint:")[0].splitlines()]  # noqa: RUF001
    text = without_credentials(" ".join(line for line in lines if line and not line.startswith("warning:")))
    text = text.removeprefix("error: ")
    half = REASON_LENGTH // 2
    return text if len(text) <= REASON_LENGTH else f"{text[:half]} … {text[-half:]}"
