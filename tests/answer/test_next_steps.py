import pytest

from repro_runner.records.evidence import Failure
from tests.factories import SPEC, build, result
from triagebot.answer.summary import summary_of
from triagebot.verdict import decide

RARE = build("stable", "shows", shown=1, trials=20)
FAILURE = Failure(kind="exception", name="ValueError")


def next_steps(symptom, *builds):
    summary = summary_of(SPEC, decide(SPEC, [result(*builds, symptom=symptom)]))
    return [note for note in summary["notes"] if note.startswith("To settle it")]


@pytest.mark.parametrize(
    ("symptom", "builds", "advice"),
    [
        ("leak", [build("stable", "shows"), build("nightly", "unsure")], "A longer curve"),
        ("leak", [build("stable", "unsure", failure=FAILURE)], "past its failure on stable"),
        ("wrong_result", [build("stable", "unsure")], "assert_close"),
        ("wrong_result", [build("stable", "unsure", reason="the time budget ended first")], "--seconds"),
        ("slow", [build("stable", "unsure")], "time the slow call"),
        ("crash", [build("stable", "other_failure"), build("nightly", "clear")], "how it fails on stable"),
        ("crash", [RARE, build("nightly", "clear")], "show more often"),
        ("leak", [build("reported", "shows", "2.6.0"), build("stable", "clear")], "2.6.0 both showed it and passed"),
    ],
)
def test_an_inconclusive_answer_says_what_to_try_next(symptom, builds, advice):
    (note,) = next_steps(symptom, *builds)
    assert advice in note


def test_a_settled_answer_has_no_such_note():
    assert next_steps("leak", build("stable", "shows"), build("nightly", "clear")) == []
