"""Why a model is not fetched."""

from typing import Literal

from repro_runner.errors import BuildUnavailable
from repro_runner.records.result import ModelResult

Refusal = Literal["missing", "gated", "pickle", "remote_code", "too_large", "unavailable"]


class ModelRefused(BuildUnavailable):
    """No build can run a program that loads this model. `why` completes "the model NAME ..."."""

    def __init__(self, model: str, refusal: Refusal, why: str) -> None:
        super().__init__(f"the model `{model}` {why}")
        self.result = ModelResult(id=model, refusal=refusal, reason=str(self))


def check_size(model: str, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        sizes = f"{size_bytes / 1e9:.3g} GB, over the runner's limit of {limit_bytes / 1e9:.3g} GB"
        raise ModelRefused(model, "too_large", f"takes {sizes}")
