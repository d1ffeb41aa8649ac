"""Looks up in the report what the builds did, where that is not what the parser expected.

Finding a run's error or output in the reporter's text is far easier than parsing the text. What is found becomes the
claim, in the run's own words, and every build is then held to it by the usual rules. So this names a baseline, and
never clears a build.
"""

from __future__ import annotations

import builtins
import re
from dataclasses import replace
from typing import Sequence

from repro_runner.judge.completion import OUR_ERRORS, is_out_of_memory
from repro_runner.judge.output.messages import is_quoted
from repro_runner.judge.output.output_lines import Item, items_of
from repro_runner.judge.output.printed import has_same_values, is_as_reported
from repro_runner.judge.statements import lines_holding, statement_lines
from repro_runner.judge.symptoms.exception import WRONG_API
from repro_runner.records.base import Symptom
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult, Failure

OPEN_TO_REREADING = ("wrong_result", "exception", "unsupported_op", "crash")
_ABOUT_DTYPES = re.compile(r"dtype(?!=)|promot", re.IGNORECASE)
_SETTING = re.compile(r"\w{1,40}=[\w.-]{1,40}")


def reread(symptom: Symptom, claim: Claim, program: str, builds: Sequence[BuildResult]) -> tuple[Symptom, Claim] | None:
    """Return the symptom and the claim that the runs point to, or None if the parser's stand.

    `builds` have had one trial each by the parser's reading, and the oldest comes first.
    """
    takes_any_error = symptom == "exception" and not claim.error_message
    is_unseen = all(build.outcome != "shows" for build in builds)
    if takes_any_error or (is_unseen and not _gave_the_reporter_no_error(symptom, builds)):
        for build in builds:
            failure = build.failure
            if failure and _is_in_the_report(failure, claim, program) and not _is_about_values(symptom, claim, build):
                message = failure.message or None
                return "exception", replace(claim, error_type=failure.name, error_message=message, output=None)
    if symptom != "wrong_result":
        return None
    if claim.exit_status is None and _fails_only_where_healthy(claim, builds):
        return symptom, replace(claim, exit_status=0)
    output = _reported_output(claim, program, builds)
    return (symptom, replace(claim, output=output)) if output else None


def _gave_the_reporter_no_error(symptom: Symptom, builds: Sequence[BuildResult]) -> bool:
    """Say whether the reporter's own build runs through. An error that such a report quotes is one it wishes for."""
    theirs = [build for build in builds if build.name == "reported" and build.outcome != "not_run"]
    return symptom == "wrong_result" and any(build.failure is None for build in theirs)


def _is_in_the_report(failure: Failure, claim: Claim, program: str) -> bool:
    """Say whether the report describes this failure.

    It does if it quotes the message. Where it gives no message, it also does if it names an unusual class, or if it
    marks the statement that raised. An error of our own making never counts.
    """
    if failure.kind != "exception" or failure.name in {*OUR_ERRORS, "SystemExit"} or is_out_of_memory(failure):
        return False
    if any(is_quoted(failure.message, quote) for quote in claim.quotes):
        return True
    if claim.error_message:
        return False
    is_unusual = failure.name.endswith("Warning") or not hasattr(builtins, failure.name) or not failure.message
    if is_unusual and failure.name in re.findall(r"\w+", " ".join(claim.quotes)):
        return True
    if failure.name in WRONG_API or claim.error_type not in (None, failure.name):
        return False
    marked = statement_lines(program, lines_holding(program, claim.failing_statement or ""))
    return not marked.isdisjoint(failure.lines)


def _is_about_values(symptom: Symptom, claim: Claim, build: BuildResult) -> bool:
    """Say whether the report pastes wrong values that this build never got to. Its error is then a side remark."""
    if symptom != "wrong_result" or claim.error_type or not claim.output or not items_of(claim.output):
        return False
    is_the_error = build.failure is not None and is_quoted(build.failure.message, claim.output)
    return not is_the_error and not is_as_reported(build.output, claim.output)


def _fails_only_where_healthy(claim: Claim, builds: Sequence[BuildResult]) -> bool:
    """Say whether the builds that print the reported output exit with 0, and another exits with a failing status."""
    as_reported = [build for build in builds if is_as_reported(build.output, claim.output)]
    if not as_reported or any(build.failure for build in as_reported):
        return False
    return any(build.failure and build.failure.name == "SystemExit" for build in builds)


def _reported_output(claim: Claim, program: str, builds: Sequence[BuildResult]) -> str | None:
    """Find the output of the build that has the reported bug, if the claim has another or none."""
    as_claimed = [build for build in builds if is_as_reported(build.output, claim.output)]
    located = [build for build in builds if build.outcome == "shows" and build.divergence]
    if located:
        # Of two pasted outputs, the buggy one is that of the build with a wrong op.
        if not as_claimed or any(build.divergence for build in as_claimed):
            return None
        quoted = items_of("\n".join(claim.quotes))
        return next((build.output for build in located if _left_over(items_of(build.output), quoted) is not None), None)
    if as_claimed:
        return None
    undecided = [build for build in builds if build.outcome in ("shows", "unsure") and not build.failure]
    found = [build.output for build in undecided if _is_retyped_in(claim, program, build.output)]
    if found and all(has_same_values(found[0], other) for other in found):
        return found[0]
    return None


def _is_retyped_in(claim: Claim, program: str, stdout: str) -> bool:
    """Say whether the report gives these printed values as the wrong ones, in whatever layout, labels and digits."""
    text = "\n".join(claim.quotes)
    printed, pasted = items_of(stdout), items_of(claim.output or "")
    if not printed or _left_over(printed, items_of("\n".join(claim.expected))) is not None:
        return False
    if pasted and _ABOUT_DTYPES.search(text):  # there, 3 is not 3.0
        return False
    if pasted and len(pasted) <= len(printed) and all(map(Item.is_retyped_as, printed[-len(pasted) :], pasted)):
        return True
    text = _SETTING.sub(lambda found: "" if found[0] in program else found[0], text)
    others = _left_over(printed, items_of(text))
    if others is None:
        return False
    if pasted:
        tensors = [item for item in pasted if item.brackets] or pasted[-1:]
        return all(any(ours.is_retyped_as(item) for ours in printed) for item in tensors)
    # The prose may give the right value too, without calling it so. Then nothing says which this one is.
    known = [*printed, *items_of(program)]
    rivals = [item for item in others if not any(ours.is_retyped_as(item) for ours in known)]
    return not any(ours.is_shaped_like(rival) for ours in printed for rival in rivals)


def _left_over(printed: list[Item], quoted: list[Item]) -> list[Item] | None:
    """Strike each printed item off the quoted ones, and return the rest. Return None if one is not among them."""
    rest = list(quoted)
    for ours in printed:
        match = next((item for item in rest if ours.is_retyped_as(item)), None)
        if match is None:
            return None
        rest.remove(match)
    return rest if printed else None
