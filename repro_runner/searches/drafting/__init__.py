"""From an isolated call or a program to a test file in the style of PyTorch's test_mps.py."""

from repro_runner.searches.drafting.evidence import Seen
from repro_runner.searches.drafting.rendering import DraftedTest, drafts

__all__ = ["DraftedTest", "Seen", "drafts"]
