"""Models from the Hugging Face Hub: fetched outside the sandbox, and shown to trials as a read-only copy."""

from repro_runner.models.job_models import JobModels
from repro_runner.models.libraries import LibraryPins
from repro_runner.models.refusal import ModelRefused
from repro_runner.models.store import ModelStore

__all__ = ["JobModels", "LibraryPins", "ModelRefused", "ModelStore"]
