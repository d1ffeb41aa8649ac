"""The headline and the notes under it, in fixed wording. They say what was measured, and guess no cause."""

from triagebot.comment.words.headlines import headline, machine_headline
from triagebot.comment.words.notes import NOTABLE_FACTOR, UNSTATED_SYMPTOM, loop_notes, machine_notes, notes
from triagebot.comment.words.rows import machine_name

__all__ = [
    "NOTABLE_FACTOR",
    "UNSTATED_SYMPTOM",
    "headline",
    "loop_notes",
    "machine_headline",
    "machine_name",
    "machine_notes",
    "notes",
]
