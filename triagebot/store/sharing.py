"""Cuts out of a verdict the Results that its run's executions hold, and puts them back. No I/O."""

from collections.abc import Mapping
from typing import Any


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
