"""Holds the product to torch's real wheels for Apple Silicon, which are read as files and never imported.

TORCH_WHEELS names them: versions, `stable` or `nightly`. Each is fetched once, into .cache/ of the checkout.
"""

import ast
import inspect
import os
import re
import subprocess
import sys
import zipfile
from functools import cached_property
from pathlib import Path

import pytest
import yaml
from packaging.tags import mac_platforms
from packaging.version import Version
from uv import find_uv_bin

from repro_runner import kernels, probe
from repro_runner.builds.cache import Cache
from repro_runner.builds.configuration import configured_sources
from repro_runner.builds.index import Listing, download, project_page
from repro_runner.builds.installer import requirements, uv_defaults
from repro_runner.builds.packages import split_by_allowlist
from repro_runner.builds.versions import is_release
from repro_runner.builds.wheel_files import check_commit
from repro_runner.builds.wheels import best_wheel, matching, usable_wheels
from repro_runner.doctor import LEAST_MACOS
from repro_runner.errors import BuildUnavailable
from repro_runner.judge.memory_errors import is_memory_error
from repro_runner.judge.trial import Trial
from repro_runner.probe.backends import MPS
from repro_runner.probe.op_check import references
from repro_runner.sandbox import Exit
from repro_runner.variables import nightly_index

pytestmark = pytest.mark.downloads

PINNED = "2.0.1 2.8.0 2.16.0"
CACHE = Cache(Path(__file__).parents[2] / ".cache" / "macos-wheels", limit_bytes=10**9)

OPS_THAT_NEED_NO_REFERENCE = {
    r"_copy_from(_and_resize)?": "`copy_` calls it, and is checked in its place",
    r"_?mps_convolution\w*": "`convolution` or its backward calls it, and is checked in its place",
}
# The probe does without each of these where it is missing. Each has the first release that is known to have it.
FIRST_RELEASE_WITH = {
    "_mps_deviceSynchronize": "2.1",
    "_TorchCompileWrapper": "2.1",
    "_SetExcludeDispatchKeyGuard": "2.4",
    "_should_skip_dynamo": "2.13",
}
LAST_RELEASE_WITH = {"_mps_synchronize": "2.0"}
MESSAGES_ABOUT_SOMETHING_ELSE = {r"^failed to allocate (?!.*(MPS|Metal))": "cpuinfo and QNNPACK only log it"}


class MacWheel:
    def __init__(self, name):
        index = nightly_index() if name == "nightly" or "dev" in name else configured_sources().index
        links = Listing.of_index(index).links()
        wheels = usable_wheels(links, index, platforms=list(mac_platforms((40, 0), "arm64")))
        versions = [wheel.public_version for wheel in wheels if name == "nightly" or is_release(wheel.version)]
        self.version = max(versions) if name in ("stable", "nightly") else Version(name)
        self.wheel, self.python = best_wheel(matching(self.version, wheels), installed=[])
        CACHE.make(self.wheel.filename, lambda path: download(self.wheel, path))
        self.path = CACHE.path(self.wheel.filename)
        self.files = zipfile.ZipFile(self.path)

    def text(self, name):
        return self.files.read(str(name)).decode()

    @cached_property
    def table(self):
        return yaml.load(self.text(kernels.TABLE), getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    @cached_property
    def library(self):
        return self.files.read("torch/lib/libtorch_cpu.dylib")

    def messages_with(self, *phrases):
        """The C strings that hold one of these. A message that has a value in it is stored in pieces."""
        found = set()
        for phrase in phrases:
            end = 0
            while (position := self.library.find(phrase.encode(), end)) >= 0:
                start, end = self.library.rfind(b"\0", 0, position) + 1, self.library.find(b"\0", position)
                found.add(self.library[start:end].decode(errors="replace"))
        return {text for text in found if not any(re.search(other, text) for other in MESSAGES_ABOUT_SOMETHING_ELSE)}


@pytest.fixture(scope="module", params=os.environ.get("TORCH_WHEELS", PINNED).split())
def torch(request):
    wheel = MacWheel(request.param)
    with CACHE.hold(wheel.path.name), wheel.files:
        CACHE.evict()
        yield wheel


def functions_of(entry):
    return {key.strip(): name for keys, name in entry.get("dispatch", {}).items() for key in keys.split(",")}


def ops_that_only_mps_has(table):
    """Yields each one's name and arguments."""
    for entry in table:
        keys = set(functions_of(entry))
        has_cpu_form = "ufunc_inner_loop" in entry or any(re.fullmatch(r"CPU|Composite(?!.*Nested).*", k) for k in keys)
        if "MPS" in keys and not has_cpu_form:
            name, arguments = re.match(r"(\w+)[\w.]*\((.*)\) ->", entry["func"]).groups()
            yield name, arguments.split(", ")


def test_each_op_that_only_mps_has_can_be_checked_or_is_listed(torch):
    ops = dict(ops_that_only_mps_has(torch.table))
    unknown = ops.keys() - references.CPU_REFERENCES.keys() - references.DEVICE_FORMATS - references.NO_VALUES
    assert "_lstm_mps" in ops
    assert [op for op in sorted(unknown) if not re.fullmatch("|".join(OPS_THAT_NEED_NO_REFERENCE), op)] == []


def test_each_reference_takes_its_ops_arguments(torch):
    for op, arguments in ops_that_only_mps_has(torch.table):
        if op in references.CPU_REFERENCES:
            star = arguments.index("*") if "*" in arguments else len(arguments)
            named = [argument.partition("=")[0].split()[-1] for argument in arguments[star + 1 :]]
            inspect.signature(references.CPU_REFERENCES[op]).bind(*arguments[:star], **dict.fromkeys(named))


def private_names_in_the_probe():
    """Those that it imports, reads as attributes or looks up by a string, less its own and the standard library's."""
    used, own = set(), set()
    for file in Path(probe.__file__).parent.rglob("*.py"):
        lists_ops = file.parent.name == "op_check" and file.stem not in ("watcher", "compiled")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute):
                is_ours = re.fullmatch(r"self|cls|super\(\)|sys|os|runpy", ast.unparse(node.value))
                (own if is_ours or isinstance(node.ctx, ast.Store) else used).add(node.attr)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("torch"):
                used.update(node.module.split("."), [alias.name for alias in node.names])
            elif isinstance(node, ast.Constant) and re.fullmatch(r"[\w.]+", str(node.value)) and not lists_ops:
                used.update(str(node.value).split("."))
    return {name for name in used - own - sys.stdlib_module_names if re.fullmatch(r"_[A-Za-z]\w*[A-Za-z0-9]", name)}


def test_each_private_name_that_the_probe_uses_is_there(torch):
    sources = [name for name in torch.files.namelist() if name.startswith("torch/") and name.endswith(".py")]
    code = b"\n".join(map(torch.files.read, ["torch/lib/libtorch_python.dylib", *sources]))
    release = Version(".".join(map(str, torch.version.release[:2])))
    names, missing = private_names_in_the_probe(), []
    for name in sorted(names):
        is_due = Version(FIRST_RELEASE_WITH.get(name, "0")) <= release <= Version(LAST_RELEASE_WITH.get(name, "99"))
        if is_due and not re.search(name.encode() + rb"\b", code):
            missing.append(name)
    assert {"_mps_driverAllocatedMemory", "_python_dispatch", "_op_dk"} <= names
    assert missing == []


def trial_that_printed(text):
    return Trial("mps", Exit(0, None, None, "", text, 1), [])


def test_each_warning_of_falling_back_is_seen(torch):
    messages = [text for text in torch.messages_with("all back", "alling back", "alls back") if "CPU" in text]
    assert messages
    assert [text for text in messages if not trial_that_printed(f"UserWarning: {text}").fallback_ops("")] == []


def test_each_error_of_running_out_of_memory_is_known(torch):
    phrases = ("ut of memory", "nvalid buffer size", "ailed to allocate", "nsufficient memory", "nough memory")
    messages = torch.messages_with(*phrases)
    assert any(re.search(MPS.out_of_memory, text) for text in messages)
    assert [text for text in sorted(messages) if not is_memory_error("RuntimeError", text)] == []


def test_each_error_of_a_failed_command_buffer_is_a_crash(torch):
    messages = torch.messages_with("ommand buffer", "ommandBuffer fail", "ommandBuffer error")
    assert messages or torch.version < Version("2.15")
    assert [text for text in sorted(messages) if not trial_that_printed(text).crash] == []


def test_doctor_knows_which_macos_it_needs(torch):
    (message,) = torch.messages_with("The MPS backend is supported on")
    assert int(re.search(r"\d+", message)[0]) <= LEAST_MACOS


def resolved_for_a_mac(torch, packages):
    """What the product would install there beside this wheel, by name."""
    wanted = [f"torch @ {torch.path.as_uri()}", *requirements(split_by_allowlist(packages, [])[0], torch.version)]
    argv = [find_uv_bin(), "pip", "compile", "-", "--quiet", "--only-binary=:all:", "--python", sys.executable]
    argv += ["--python-platform=aarch64-apple-darwin", "--python-version={}.{}".format(*torch.python)]
    if torch.version.is_devrelease:
        argv += [f"--find-links={project_page(torch.wheel.index, name)}" for name in packages]
    variables = {**uv_defaults(str(LEAST_MACOS)), **configured_sources().uv_environment(), **os.environ}
    pins = subprocess.check_output(argv, input="\n".join(wanted), text=True, env=variables, cwd="/")
    return {name: Version(version) for name, version in re.findall(r"^([\w-]+)==(\S+)", pins, re.M)}


def test_it_gets_a_setuptools_that_it_can_import(torch):
    setuptools = resolved_for_a_mac(torch, []).get("setuptools")
    assert setuptools
    if "from pkg_resources import packaging" in torch.text("torch/utils/cpp_extension.py"):
        assert setuptools < Version("70")


def test_it_gets_no_torchaudio_that_was_built_for_a_later_torch(torch):
    assert resolved_for_a_mac(torch, ["torchaudio"])["torchaudio"].release[:2] <= torch.version.release[:2]


def test_the_dispatch_table_is_read_as_a_yaml_parser_reads_it(torch):
    def overload(text):
        name, _, rest = text.partition("(")[0].partition(".")
        return name, rest

    expected = {}
    for entry in torch.table:
        functions = {key: name.rpartition("::")[2] for key, name in functions_of(entry).items()}
        delegate = overload(entry["structured_delegate"]) if "structured_delegate" in entry else None
        expected[overload(entry["func"])] = (functions, delegate)
    table = torch.text(kernels.TABLE)
    assert {key: (entry.functions, entry.delegate) for key, entry in kernels.entries_in(table).items()} == expected
    assert len(table) < kernels.MAX_TABLE_BYTES


def test_the_commit_check_passes_its_own_commit_and_no_other(torch):
    (commit,) = re.findall(r"\b[0-9a-f]{40}\b", torch.text("torch/version.py"))
    check_commit(torch.path, torch.wheel.version, commit)
    with pytest.raises(BuildUnavailable, match="built from commit"):
        check_commit(torch.path, torch.wheel.version, "0" * 40)
