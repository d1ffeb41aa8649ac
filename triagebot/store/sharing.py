"""Cuts out of a value the large part that is stored elsewhere, and puts it back. No I/O."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

_PYTHON_BLOCK = re.compile(r"^(?P<fence>`{3,})python\n(?P<code>.*?\n)(?P=fence)$", re.MULTILINE | re.DOTALL)
_LEAST_SHARED_CHARACTERS = 2000  # shorter code would save less than its row costs


def digest_of(script: str) -> str:
    return hashlib.sha256(script.encode(errors="surrogatepass")).hexdigest()


def cut_script(body: str) -> tuple[str, str | None, int]:
    """A comment without its longest block of Python, that block's code, and the place where it stood."""
    longest = max(_PYTHON_BLOCK.finditer(body), key=lambda block: len(block["code"]), default=None)
    if longest is None or len(longest["code"]) < _LEAST_SHARED_CHARACTERS:
        return body, None, 0
    start, end = longest.span("code")
    return body[:start] + body[end:], longest["code"], start


def cut_results(verdict: dict[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """A verdict's JSON, in which a job's id stands for the Result that `results` has under that id."""
    machines = []
    for machine in verdict.get("machines", []):
        job_id = next((id for id, result in results.items() if result == machine["result"]), None)
        machines.append(machine | {"result": job_id or machine["result"]})
    return verdict | {"machines": machines}


def with_results(verdict: dict[str, Any], results: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `cut_results`."""
    machines = []
    for machine in verdict["machines"]:
        stored = machine["result"]
        machines.append(machine | {"result": results[stored] if isinstance(stored, str) else stored})
    return verdict | {"machines": machines}
