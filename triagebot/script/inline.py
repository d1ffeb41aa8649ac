"""The probe is inlined by the runner's code, since the runner writes scripts too."""

from repro_runner.inlining import inline_probe

__all__ = ["inline_probe"]
