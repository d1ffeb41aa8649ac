"""From a program and what it was seen to do, to a test file in the style of PyTorch's test_mps.py."""

from repro_runner.searches.drafting.checks import Seen
from repro_runner.searches.drafting.rendering import DraftedTest, drafts

__all__ = ["DraftedTest", "Seen", "drafts"]
