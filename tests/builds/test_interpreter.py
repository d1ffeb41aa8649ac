import sysconfig
import venv
from pathlib import Path

import pytest

from repro_runner.builds import inspect_interpreter
from repro_runner.errors import BuildUnavailable
from repro_runner.records.requests import BuildRequest
from repro_runner.sandbox import Command, choose_sandbox, scratch_folder

IMPORT_HOOK = """
import sys
from importlib.util import spec_from_file_location

class Finder:
    def find_spec(self, name, path, target=None):
        return spec_from_file_location(name, {source!r}) if name == "torch" else None

sys.meta_path.append(Finder())
"""


def new_venv(folder):
    venv.create(folder, symlinks=True)
    return folder / "bin" / "python", Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def write_torch(parent):
    (parent / "torch").mkdir(parents=True)
    (parent / "torch" / "__init__.py").write_text("from torch.version import __version__\nprint(__version__)")
    (parent / "torch" / "version.py").write_text("__version__ = '2.9.0a0+gitabc'")


def imports_torch_but_cannot_see(python, secret):
    secret.write_text("token")
    interpreter = inspect_interpreter(python)
    with scratch_folder() as folder:
        argv = [str(interpreter.python), "-c", f"import torch; open({str(secret)!r})"]
        ended = choose_sandbox().run(Command(argv, folder, interpreter.read_paths, {}, 60, 2**30))
    return (ended.stdout, ended.code) == ("2.9.0a0+gitabc\n", 1)


def test_a_given_interpreter_keeps_its_path_and_torch_is_not_imported(store, tmp_path, monkeypatch):
    python, packages = new_venv(tmp_path / "my env")
    write_torch(packages)
    (packages / "torch" / "__init__.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    with store.provide(BuildRequest(name="mine", python="my env/bin/python"), ["anything"]) as build:
        assert (build.name, build.python, build.version) == ("mine", python, "2.9.0a0+gitabc")


def test_an_interpreter_without_torch_is_unavailable(store, tmp_path):
    request = BuildRequest(name="mine", python=str(new_venv(tmp_path / "env")[0]))
    with pytest.raises(BuildUnavailable, match="has no torch"), store.provide(request):
        pass


@pytest.mark.parametrize(
    ("content", "mode", "reason"),
    [
        (None, 0, "there is no interpreter"),
        (b"text", 0o644, "cannot be run"),
        (b"\0\1\2", 0o755, "cannot be run"),
        (b"#!/bin/sh\necho hello", 0o755, "not a working Python"),
        (b"#!/bin/sh\necho one >&2; echo no libpython >&2; exit 1", 0o755, "not a working Python: no libpython$"),
    ],
)
def test_a_broken_interpreter_gets_one_line(tmp_path, content, mode, reason):
    python = tmp_path / "python"
    if content:
        python.write_bytes(content)
        python.chmod(mode)
    with pytest.raises(BuildUnavailable, match=reason):
        inspect_interpreter(python)


@pytest.mark.parametrize("from_the_checkout", [False, True])
@pytest.mark.parametrize("hooked", [False, True], ids=["path", "import hook"])
def test_an_editable_torch_works_and_the_rest_of_its_checkout_is_hidden(
    tmp_path, monkeypatch, hooked, from_the_checkout
):
    python, packages = new_venv(tmp_path / "env")
    write_torch(checkout := tmp_path / "pytorch")
    (packages / "hook.py").write_text(IMPORT_HOOK.format(source=str(checkout / "torch" / "__init__.py")))
    (packages / "torch.pth").write_text("import hook" if hooked else str(checkout))
    monkeypatch.chdir(checkout if from_the_checkout else tmp_path)
    assert imports_torch_but_cannot_see(python, checkout / ".env")


def test_an_environment_made_in_the_home_folder_does_not_expose_it(tmp_path, monkeypatch):
    python, packages = new_venv(home := tmp_path / "home")
    write_torch(packages)
    monkeypatch.setenv("HOME", str(home))
    assert imports_torch_but_cannot_see(python, home / ".netrc")


def test_an_environment_behind_links_and_a_shim_works(tmp_path):
    write_torch(new_venv(tmp_path / "real" / "env")[1])
    (tmp_path / "link").symlink_to("real")
    (shim := tmp_path / "shim").write_text(f'#!/bin/sh\nexec {tmp_path}/link/env/bin/python "$@"')
    shim.chmod(0o755)
    assert imports_torch_but_cannot_see(shim, tmp_path / "real" / "secret")
