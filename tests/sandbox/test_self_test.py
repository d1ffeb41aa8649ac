import sys
from dataclasses import replace
from pathlib import Path

import pytest

from repro_runner.builds import Build, inspect_interpreter
from repro_runner.errors import SandboxUnavailable
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from repro_runner.sandbox import Sandbox, choose_sandbox, self_test
from repro_runner.sandbox.bubblewrap import Bubblewrap
from tests import toy_torch
from tests.factories import SPEC
from triagebot.jobs import make_job

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")


class Pretence(Sandbox):
    name = "pretence"


class SharedNetwork(Bubblewrap):
    def keeper_argv(self, command):
        program, first, *rest = super().keeper_argv(command)
        return [program, first, "--share-net", *rest]


class WritableBuild(Bubblewrap):
    def keeper_argv(self, command):
        argv = super().keeper_argv(command)
        argv[argv.index(str(command.read_paths[1])) - 1] = "--bind"
        return argv


class WritableFile(Bubblewrap):
    def keeper_argv(self, command):
        argv = super().keeper_argv(command)
        argv[argv.index(str(command.read_paths[-1])) - 1] = "--bind"
        return argv


class OpenEnvironments(Bubblewrap):
    """Shows a copy of the environment of the process that the self-test started, as a shared /proc would."""

    def __init__(self, folder):
        super().__init__()
        self.copy = folder / "environ"

    def keeper_argv(self, command):
        argv = super().keeper_argv(command)
        shown = f"/proc/{command.argv[-1].removeprefix('spy:')}/environ"
        self.copy.write_bytes(Path(shown).read_bytes())
        position = argv.index("--proc")
        argv[position : position + 2] = ["--ro-bind", str(self.copy), shown]
        return argv


class NoProcessFiles(Bubblewrap):
    def keeper_argv(self, command):
        argv = super().keeper_argv(command)
        argv[argv.index("--proc")] = "--dir"
        return argv


@pytest.fixture
def gpu_build(simulated_build):
    interpreter = inspect_interpreter(simulated_build("2.6.0"))
    return Build("stable", interpreter.python, "2.6.0", interpreter.read_paths)


def test_a_sandbox_that_confines_nothing_fails(own_build, tmp_path):
    with pytest.raises(SandboxUnavailable, match="a file outside it could be read"):
        self_test(Pretence(), [replace(own_build, read_paths=(tmp_path,))], "cpu")


@linux_only
def test_a_sandbox_in_which_a_program_cannot_read_its_memory_fails():
    with pytest.raises(SandboxUnavailable, match="cannot read its own memory"):
        self_test(NoProcessFiles(), [], "cpu")


@linux_only
def test_a_sandbox_with_a_network_fails():
    with pytest.raises(SandboxUnavailable, match="listener could be reached"):
        self_test(SharedNetwork(), [], "cpu")


@linux_only
def test_a_sandbox_with_a_writable_build_fails(own_build, tmp_path):
    with pytest.raises(SandboxUnavailable, match="could be written to"):
        self_test(WritableBuild(), [replace(own_build, read_paths=(tmp_path, *own_build.read_paths))], "cpu")
    assert list(tmp_path.iterdir()) == []


@linux_only
def test_a_sandbox_in_which_a_read_only_file_can_be_truncated_fails():
    with pytest.raises(SandboxUnavailable, match="a read-only file could be changed"):
        self_test(WritableFile(), [], "cpu")


@linux_only
def test_a_sandbox_that_shows_another_processs_environment_fails(tmp_path):
    with pytest.raises(SandboxUnavailable, match="environment could be read"):
        self_test(OpenEnvironments(tmp_path), [], "cpu")


def test_a_sandbox_in_which_the_build_cannot_start_fails(sandbox, gpu_build):
    with pytest.raises(SandboxUnavailable, match="runs outside it but not inside"):
        self_test(sandbox, [replace(gpu_build, read_paths=())], "cpu")


def test_a_gpu_that_works_only_outside_fails_even_after_a_broken_build(sandbox, gpu_build):
    broken = replace(gpu_build, python=Path("/no/such/python"))
    without_torch = tuple(path for path in gpu_build.read_paths if path.name != "site-packages")
    builds = [broken, replace(gpu_build, read_paths=without_torch)]
    self_test(sandbox, builds, "cpu")
    with pytest.raises(SandboxUnavailable, match="the GPU works outside it but not inside"):
        self_test(sandbox, builds, "mps")


def test_a_build_without_a_gpu_is_not_the_sandboxs_fault(sandbox):
    interpreter = inspect_interpreter(Path(sys.executable).resolve())
    assert self_test(sandbox, [Build("bare", interpreter.python, None, interpreter.read_paths)], "mps") is None


@linux_only
def test_a_missing_bubblewrap_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="apt-get install bubblewrap"):
        choose_sandbox()


@linux_only
def test_forbidden_namespaces_say_how_to_allow_them(monkeypatch, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match=r"uid map: Permission denied.*apparmor_restrict"):
        self_test(choose_sandbox(), [], "cpu")


def test_a_job_runs_no_trial_in_a_sandbox_that_fails(tmp_path, monkeypatch):
    monkeypatch.setattr("repro_runner.runner.choose_sandbox", lambda *arguments: Pretence())
    build = BuildRequest(name="toy", python=str(toy_torch.write_build(tmp_path / "toy", "2.6.0")))
    with pytest.raises(SandboxUnavailable, match="failed its self-test"):
        run_job(make_job(SPEC, builds=[build]), RunnerOptions(data_dir=tmp_path, logs=tmp_path / "logs"))
    assert not (tmp_path / "logs").exists()
