"""Looks up in the report what the builds did, where that is not what the parser expected.

Finding a run's error or output in the reporter's text is far easier than parsing the text. What is found becomes the
claim, in the run's own words, and every build is then held to it by the usual rules. So this names the wrong output or
the expected one, and no build is clear by it alone.
"""

from __future__ import annotations

import builtins
import re
from dataclasses import replace
from typing import Sequence

from repro_runner.judge.completion import OUR_ERRORS, is_out_of_memory
from repro_runner.judge.output.messages import is_quoted
from repro_runner.judge.output.output_lines import Item, items_of
from repro_runner.judge.output.printed import has_same_values, is_as_reported, prints_a_disagreement
from repro_runner.judge.statements import draws_data, lines_holding, statement_lines, writes_a_nan
from repro_runner.judge.symptoms.exception import WRONG_API
from repro_runner.records.base import Symptom
from repro_runner.records.claims import Claim
from repro_runner.records.evidence import BuildResult, Failure

_ABOUT_DTYPES = re.compile(r"dtype(?!=)|promot", re.IGNORECASE)
_NAN = re.compile(r"(?<![\w.'\"])(?<!not )nans?(?![\w'\"])", re.IGNORECASE)
_GETS_ANOTHER = re.compile(
    r"\b(but|however|instead),? (I|we|it) (g[eo]ts?|gives|prints|returns)\b(?!.*\b(release|version))", re.IGNORECASE
)
_SIZES = re.compile(r"[(\[]\d{1,20}(?:, ?\d{1,20}){1,20}[)\]]")
_SETTING = re.compile(r"\w{1,40}=[\w.-]{1,40}")


def reread(symptom: Symptom, claim: Claim, program: str, builds: Sequence[BuildResult]) -> tuple[Symptom, Claim] | None:
    """Return the symptom and the claim that the runs point to, or None if the parser's stand.

    `builds` have had one trial each by the parser's reading, and the oldest comes first.
    """
    takes_any_error = symptom == "exception" and not claim.error_message
    is_unseen = all(build.outcome != "shows" for build in builds)
    if takes_any_error or (is_unseen and not _gave_the_reporter_no_error(symptom, claim, builds)):
        for build in builds:
            failure = build.failure
            if failure and _is_in_the_report(failure, claim, program) and not _is_about_values(symptom, claim, build):
                message = failure.message or None
                return "exception", replace(claim, error_type=failure.name, error_message=message, output=None)
    if symptom != "wrong_result":
        return None
    if claim.exit_status is None and _fails_only_where_healthy(claim, builds):
        return symptom, replace(claim, exit_status=0)
    if _may_be_the_right_value(claim, program, builds):
        return symptom, replace(claim, output=None, expected=[])  # either reading is a guess, so neither is held to
    found = replace(claim, output=_reported_output(claim, program, builds) or claim.output)
    found = replace(found, expected=[*claim.expected, *_healthy_outputs(found, program, builds)])
    return None if found == claim else (symptom, found)


def error_in_another_block(
    claim: Claim, builds: Sequence[BuildResult], other_builds: Sequence[BuildResult]
) -> Claim | None:
    """Return the claim for a program that gave nothing to judge, if a further one raises the error that is quoted.

    The further one is then the failing block, and this one its control.
    """
    if claim.output or claim.expected or any(build.outcome != "unsure" or build.failure for build in builds):
        return None
    for build in other_builds:
        error = build.failure if build.outcome == "shows" else None
        if error and error.kind == "exception" and any(is_quoted(error.message, quote) for quote in claim.quotes):
            return replace(claim, error_type=error.name, error_message=error.message)
    return None


def _gave_the_reporter_no_error(symptom: Symptom, claim: Claim, builds: Sequence[BuildResult]) -> bool:
    """Say whether the reporter's own build runs through. An error that such a report quotes is one it wishes for.

    The oldest build stands in for a `reported` one, unless a later build's error is pasted as the program's output.
    """
    theirs = _the_reporters(builds)
    if symptom != "wrong_result" or theirs is None or theirs.failure:
        return False
    is_pasted = any(build.failure and is_quoted(build.failure.message, claim.output or "") for build in builds)
    return theirs.name == "reported" or not is_pasted


def _the_reporters(builds: Sequence[BuildResult]) -> BuildResult | None:
    """Find the build that is likeliest to have the bug: the `reported` one, or else the oldest that ran."""
    ran = [build for build in builds if build.outcome != "not_run"]
    return min(ran, key=lambda build: build.name != "reported", default=None)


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


def _may_be_the_right_value(claim: Claim, program: str, builds: Sequence[BuildResult]) -> bool:
    """Say whether the output is only a bare value beside a print, and there is a sign that it is the right one.

    That is so if it is all that the report expects, or if the reporter got another: by their own words, or on their
    own version. The oldest build cannot stand in for that version, since it is the healthy one in a regression.
    """
    remarks = {line.partition("#")[2].strip() for line in program.splitlines()}
    if not claim.output or not remarks.issuperset(claim.output.splitlines()):
        return False
    if claim.expected:
        return all(expected.split() == claim.output.split() for expected in claim.expected)
    others = [build for build in builds if not is_as_reported(build.output, claim.output)]
    if others == list(builds):
        return False
    got_instead = items_of("\n".join(filter(_GETS_ANOTHER.search, claim.quotes)))
    for build in others:
        is_their_version = build.name == "reported" and not build.note and build.outcome != "not_run"
        if not build.failure and (is_their_version or _left_over(items_of(build.output), got_instead) is not None):
            return True
    return False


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
    if not all(has_same_values(found[0], other) for other in found):
        found = []
    if claim.output and found:
        return found[0]
    # The signs that remain are weak, so they count only on the reporter's build. A value in a sentence, for one, may be
    # the right one in words that we do not know.
    theirs = _the_reporters(builds)
    if theirs is None or theirs not in undecided:
        return None
    if theirs.output in found:
        return theirs.output
    has_no_other_sign = not claim.expected and (not claim.output or draws_data(program))
    is_self_evident = has_no_other_sign and _speaks_for_itself(claim, program, theirs.output)
    return theirs.output if is_self_evident or _is_what_changed_since(claim, program, theirs, builds) else None


def _is_what_changed_since(claim: Claim, program: str, old: BuildResult, builds: Sequence[BuildResult]) -> bool:
    """Say whether the report gives as wrong just those of the build's values that a later build has changed."""
    quoted = items_of(_without_settings("\n".join(claim.quotes), program))
    for later in builds[builds.index(old) + 1 :]:
        before, now = _changes(old, later)
        if before and all(any(map(item.is_described_by, quoted)) for item in before):
            return not any(any(map(item.is_retyped_as, quoted)) for item in now if item.is_distinctive)
    return False


def _changes(old: BuildResult, new: BuildResult) -> tuple[list[Item], list[Item]]:
    """Return the printed items that differ between two builds, as each printed them."""
    before, now = items_of(old.output), items_of(new.output)
    if new.failure or len(before) != len(now):
        return [], []
    pairs = [(one, other) for one, other in zip(before, now) if not other.is_retyped_as(one)]
    return [one for one, _ in pairs], [other for _, other in pairs]


def _speaks_for_itself(claim: Claim, program: str, stdout: str) -> bool:
    """Say whether the output has a comparison that failed, or a NaN that the report blames and nothing asks for."""
    is_nan_blamed = _NAN.search("\n".join(claim.quotes)) and not writes_a_nan(program)
    return prints_a_disagreement(stdout, program) or bool(is_nan_blamed and _NAN.search(stdout))


def _healthy_outputs(claim: Claim, program: str, builds: Sequence[BuildResult]) -> list[str]:
    """Find the outputs in which values that the report gives as the right ones have replaced the pasted ones."""
    baseline = next((build for build in builds if is_as_reported(build.output, claim.output)), None)
    if baseline is None or baseline.divergence:
        return []
    right = items_of(_without_settings("\n".join([*claim.expected, *claim.healthy_quotes]), program))
    outputs = []
    for build in builds:
        now, (_, changed) = items_of(build.output), _changes(baseline, build)
        if (
            build.outcome == "clear"
            or not changed
            or not all(any(map(item.is_described_by, right)) for item in changed)
        ):
            continue
        if _has_a_misordered_tuple(build.output, baseline.output, [*claim.expected, *claim.healthy_quotes]):
            continue
        # A right value that has not come may be meant for a result that is still wrong.
        known = [*now, *items_of(re.sub("#.*", "", program))]
        awaited = [item for item in right if not any(ours.is_described_by(item) for ours in known)]
        kept = _left_over(changed, now) or []
        if not any(item.is_shaped_like(other) for item in kept for other in awaited):
            outputs.append(build.output)
    return list(dict.fromkeys(outputs))


def _has_a_misordered_tuple(stdout: str, before: str, passages: list[str]) -> bool:
    """Say whether a shape or strides have changed to numbers that the passages give only in another order."""
    ours, earlier, given = (
        {tuple(re.findall(r"\d+", found)) for found in _SIZES.findall(text)}
        for text in (stdout, before, "\n".join(passages))
    )
    return any(sorted(sizes) == sorted(other) for sizes in ours - earlier - given for other in given)


def _without_settings(text: str, program: str) -> str:
    """Drop words such as `dim=1`, which quote the program."""
    return _SETTING.sub(lambda found: "" if found[0] in program else found[0], text)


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
    remaining = iter(printed)
    is_an_excerpt = all(any(ours.is_retyped_as(item) for ours in remaining) for item in pasted)
    if is_an_excerpt and any(item.is_distinctive for item in pasted):
        return True
    others = _left_over(printed, items_of(_without_settings(text, program)))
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
