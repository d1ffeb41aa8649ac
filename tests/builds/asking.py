import subprocess

from repro_runner.records.requests import BuildRequest


def request(version, **options):
    return BuildRequest(name="wanted", version=version, **options)


def provided(store, version, packages=(), **options):
    with store.provide(request(version, **options), packages) as build:
        return build


def imported(build, module, attribute="__version__"):
    code = f"import {module}; print({module}.{attribute})"
    return subprocess.check_output([build.python, "-I", "-c", code], text=True).strip()
