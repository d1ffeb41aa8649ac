"""The files of PyTorch's suite that a test needs, fetched at each build's own commit."""

import re
from contextlib import suppress
from dataclasses import replace

import httpx

from repro_runner.errors import BuildUnavailable
from repro_runner.judge.launching import Launcher
from repro_runner.probe.plan import Plan
from repro_runner.variables import torch_source_url

MAX_FILE_BYTES = 8 * 2**20
MAX_FILES = 10
_TEST_MODULE = re.compile(rb"^[ \t]*(?:from|import) (?!torch\b)\.?((?:\w+\.){0,3}test_\w+)", re.M)


def _fetch(commit: str, path: str) -> bytes:
    url = f"{torch_source_url()}/{commit}/{path}"
    try:
        content = httpx.get(url, timeout=30).raise_for_status().content
    except httpx.HTTPError as error:
        why = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
        raise BuildUnavailable(f"{path} could not be fetched at commit {commit[:10]} ({why})") from error
    if len(content) > MAX_FILE_BYTES:
        raise BuildUnavailable(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return content


def fetch_test_files(commit: str, path: str) -> dict[str, bytes]:
    """The file, and the test modules that it imports: those beside it, and those named from `test/` down."""
    files = {path: _fetch(commit, path)}
    wanted = _imported_by(path, files[path])
    for name in wanted:
        if name not in files and wanted.index(name) < MAX_FILES:
            with suppress(BuildUnavailable):  # the import may be optional; if it is not, the trial says so
                files[name] = _fetch(commit, name)
                wanted += [other for other in _imported_by(name, files[name]) if other not in wanted]
    return files


def _imported_by(path: str, content: bytes) -> list[str]:
    paths = []
    for module in dict.fromkeys(_TEST_MODULE.findall(content)):
        folder = "test" if b"." in module else path.rpartition("/")[0]
        paths.append(f"{folder}/{module.decode().replace('.', '/')}.py")
    return paths


def files_of_the_test(launcher: Launcher) -> dict[str, bytes]:
    """What a trial on this build needs in its folder."""
    test = launcher.context.job.claim.test
    if test is None:
        raise BuildUnavailable("the report names no test")
    return fetch_test_files(test.commit or _commit_of(launcher), test.path)


def _commit_of(launcher: Launcher) -> str:
    seconds = launcher.context.job.limits.seconds
    torch = replace(launcher, program="pass\n").run("reading its commit", Plan(), seconds=seconds).torch
    if torch is None or not torch.commit or not re.fullmatch(r"[0-9a-f]{40}", torch.commit):
        raise BuildUnavailable("this build does not say which commit it was made from")
    return torch.commit
