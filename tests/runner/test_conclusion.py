"""How the parts of a conclusion decide a build's result."""

import pytest

from repro_runner.judge.conclusion import CheckedValues, Conclusion, Objection, TriedNeighbours
from repro_runner.records.evidence import BuildResult, Divergence, Explanation, Failure

REFUSAL = Failure(kind="exception", name="ValueError", message="no such dimension")
CLEAR = BuildResult(name="nightly", outcome="clear", reason="it refuses the call", failure=REFUSAL, trials=5)
DOUBT = Objection("unsure", "an op could not be checked")


@pytest.mark.parametrize(
    "part", [{"values": CheckedValues(DOUBT)}, {"further_objection": DOUBT}, {"tried": TriedNeighbours(DOUBT)}]
)
def test_any_objection_holds_a_clear_build_back_and_keeps_its_evidence(part):
    result = Conclusion(CLEAR, **part).result()
    assert (result.outcome, result.reason, result.failure, result.trials) == ("unsure", DOUBT.reason, REFUSAL, 5)


def test_an_objection_with_evidence_of_its_own_replaces_the_refusal():
    wrong = Divergence(op="aten::gelu", error="")
    result = Conclusion(CLEAR, CheckedValues(Objection("other_failure", "it is wrong", divergence=wrong))).result()
    assert (result.outcome, result.failure, result.divergence) == ("other_failure", None, wrong)


@pytest.mark.parametrize(("part", "outcome", "shown"), [("explanation", "shows", 1), ("mistake_set_aside", "clear", 0)])
def test_a_proved_mistake_shows_unless_it_was_set_aside(part, outcome, shown):
    mistake = Explanation(kind="rounding")
    result = Conclusion(CLEAR, **{part: mistake}).result()
    assert (result.outcome, result.shown, result.explanation) == (outcome, shown, mistake)
