"""Errors whose message is one line that a user can act on."""


class RunnerError(Exception):
    """The root of the runner's errors."""


class BuildUnavailable(RunnerError):
    """One build cannot be had. It becomes a `not_run` row, and the others still run."""


class SandboxUnavailable(RunnerError):
    """The sandbox is missing or failed its self-test, so nothing may run."""
