import sys
import textwrap
from pathlib import Path

import pytest

from repro_runner.builds import Build, inspect_interpreter
from repro_runner.sandbox import Command, choose_sandbox, scratch_folder


@pytest.fixture(scope="session")
def own_build():
    interpreter = inspect_interpreter(Path(sys.executable))
    return Build("own", interpreter.python, interpreter.torch_version, interpreter.read_paths)


@pytest.fixture
def sandbox():
    return choose_sandbox()


@pytest.fixture
def folder():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture
def run(sandbox, own_build, folder):
    """Runs Python code. Whatever the code did, the sandbox must still work afterwards."""

    def run_code(code, *, folder=folder, read_paths=(), **options):
        options = {"environment": {}, "seconds": 60, "memory_bytes": 2**31} | options
        argv = [str(own_build.python), "-c", textwrap.dedent(code)]
        return sandbox.run(Command(argv, folder, [*own_build.read_paths, *read_paths], **options))

    yield run_code
    with scratch_folder() as fresh:
        assert run_code("print('next')", folder=fresh).stdout == "next\n"
