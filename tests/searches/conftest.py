import itertools
import json
import textwrap
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from repro_runner.records.repro import Limits
from repro_runner.records.requests import BuildRequest
from repro_runner.runner import RunnerOptions, run_job
from tests import toy_torch
from triagebot.jobs import make_search_job
from triagebot.report.spec import ReproSpec


def with_public_counter(python):
    """A drafted test reads the counter as PyTorch's own tests do."""
    with next(python.parents[1].glob("lib/*/site-packages/torch.py")).open("a") as source:
        source.write("\nmps.driver_allocated_memory = _C._mps_driverAllocatedMemory\n")
    return python


@pytest.fixture
def toys(tmp_path):
    """`toys({"2.6.0": fault})` gives the interpreter of a toy build for each version."""
    numbers = itertools.count()

    def write(faults):
        return {
            version: with_public_counter(toy_torch.write_build(tmp_path / f"build-{next(numbers)}", version, fault))
            for version, fault in faults.items()
        }

    return write


@pytest.fixture
def search_on(tmp_path, forked_trials):
    """Runs a search with the real probe and judge."""

    def search(kind, symptom, code, pythons, *arguments, device="mps", limits=None, budget=None, keep=None, **claim):
        spec = ReproSpec(symptom=symptom, runnable=True, code="import torch\n" + textwrap.dedent(code), **claim)
        builds = [BuildRequest(name=name, python=str(python)) for name, python in pythons.items()]
        bounds = Limits(**{"seconds": 12, **(limits or {})})
        job = make_search_job(spec, kind, arguments, builds=builds, device=device, limits=bounds, seconds=budget)
        options = RunnerOptions(data_dir=tmp_path / "data", logs=tmp_path / "logs")
        return run_job(job, options, keep=keep or (lambda result: None))

    return search


@pytest.fixture
def search(search_on, toys):
    return lambda kind, symptom, code, faults, *more, **named: search_on(
        kind, symptom, code, toys(faults), *more, **named
    )


@pytest.fixture
def github(monkeypatch):
    """Answers a GET from `answers`, by its path, and notes every request."""
    state = SimpleNamespace(answers={}, requests=[])

    class Handler(BaseHTTPRequestHandler):
        def parse_request(self):
            is_parsed = super().parse_request()
            state.requests.append((self.command, self.path))
            return is_parsed

        def do_GET(self):
            answer = state.answers.get(self.path.partition("?")[0])
            self.send_response(404 if answer is None else 200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TRIAGEBOT_GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        for name in ("GITHUB_TOKEN", "GH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield state
        server.shutdown()
