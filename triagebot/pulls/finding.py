"""Finds the wheels that CI built for a pull request's head and for its base."""

import re
import time
from itertools import islice
from typing import Literal, get_args

from repro_runner.builds.unpacking import MAX_PACKED_BYTES
from repro_runner.records.checking import CommitSha, Record
from triagebot.answer.inert import code
from triagebot.github.artifacts import Artifacts
from triagebot.github.errors import Refused
from triagebot.github.models import Artifact, PullRequest, WorkflowRun
from triagebot.github.pulls import Pulls
from triagebot.settings import Settings

# Only the top of a pushed stack is built, and a stack has up to a dozen commits. Each one tried costs three requests.
MOST_COMMITS_BACK = 30
KEPT_SECONDS = 14 * 24 * 3600  # for which CI keeps an artifact
Absence = Literal["building", "too_large", "expired", "none_coming"]
"""In the order in which they are named, where a commit's runs differ."""


class CiWheel(Record):
    """The artifact that holds one commit's wheel."""

    commit: CommitSha
    artifact_id: int
    sha256: str | None = None


class Wheels(Record):
    base: CiWheel
    head: CiWheel
    merge_base: CommitSha
    behind: int = 0
    """How many commits before the merge base `base` is, where the merge base has no wheel."""

    @property
    def skipped(self) -> str:
        return "1 commit" if self.behind == 1 else f"{self.behind} commits"


class NoWheels(Record):
    reason: Absence | Literal["no_base", "no_access"]
    """Only `building` passes by itself."""
    message: str
    """Whole sentences, safe to post."""


def find_wheels(
    pulls: Pulls, artifacts: Artifacts, settings: Settings, pull: PullRequest, head_sha: str
) -> Wheels | NoWheels:
    """`head_sha` is the commit that somebody gave the word for. The pull request's head may have moved on since."""
    try:
        head = wheel_of(artifacts, settings, head_sha)
        if not isinstance(head, CiWheel):
            return _without_head(head, head_sha, settings.ci_label, pull)
        merge_base = pulls.commits.compare(pull.target_branch, head_sha).merge_base
        if merge_base == head_sha:
            return NoWheels(reason="no_base", message=f"{short(head_sha)} is already on {code(pull.target_branch)}.")
        return _with_base(head, merge_base, pulls, artifacts, settings)
    except Refused as refusal:
        message = (
            f"CI's wheels cannot be looked up ({code(str(refusal))}). That takes read access to the repository's "
            "Actions, contents and pull requests; `TRIAGEBOT_CI_TOKEN` can hold a token for its Actions."
        )
        return NoWheels(reason="no_access", message=message)


def wheel_of(artifacts: Artifacts, settings: Settings, commit: str, *, is_landed: bool = False) -> CiWheel | Absence:
    """The wheel counts as soon as it is uploaded, which is before its run ends and however that ends.

    For a commit that `is_landed`, no run of a pull request counts: its author chooses what such a run uploads.
    """
    runs = [run for run in artifacts.runs_in(settings.ci_workflows, commit) if run.head_sha == commit]
    if is_landed:
        runs = [run for run in runs if not run.event.startswith("pull_request")]
    absences: set[Absence] = {"none_coming"}
    for run in runs:
        artifact = artifacts.named(run.id, settings.ci_artifact)
        if artifact is None or artifact.expired:
            absences.add(_why_absent(run, artifact))
        elif artifact.size_in_bytes > MAX_PACKED_BYTES:
            absences.add("too_large")
        else:
            digest = re.fullmatch(r"sha256:([0-9a-f]{64})", artifact.digest or "")
            return CiWheel(commit=commit, artifact_id=artifact.id, sha256=digest[1] if digest else None)
    return min(absences, key=get_args(Absence).index)


def short(commit: str) -> str:
    """As GitHub shows a commit, and links it."""
    return commit[:10]


def _why_absent(run: WorkflowRun, expired: Artifact | None) -> Absence:
    """GitHub may stop listing an artifact once it has expired, so the run's age tells too."""
    if run.status != "completed":
        return "building"
    return "expired" if expired or run.created_at < time.time() - KEPT_SECONDS else "none_coming"


def _without_head(absence: Absence, commit: str, label: str, pull: PullRequest) -> NoWheels:
    remedy = f"The label {code(label)} starts one."
    if label in pull.labels:
        remedy = f"The label {code(label)} is set, so its workflow has failed, or has yet to be approved or to start."
    messages = {
        "building": f"CI is still building the wheel of {short(commit)}.",
        "too_large": f"The artifact of {short(commit)} is over the limit of {MAX_PACKED_BYTES // 10**9} GB.",
        "expired": f"The CI wheel of {short(commit)} has expired. To build one, push or set {code(label)} anew.",
        "none_coming": f"CI has no wheel of {short(commit)}, and is building none. {remedy}",
    }
    return NoWheels(reason=absence, message=messages[absence])


def _with_base(
    head: CiWheel, merge_base: str, pulls: Pulls, artifacts: Artifacts, settings: Settings
) -> Wheels | NoWheels:
    """The nearest wheel at or before the merge base. One that is being built is waited for, since it is nearer."""
    for behind, commit in enumerate(islice(pulls.commits.first_parents(merge_base), MOST_COMMITS_BACK + 1)):
        base = wheel_of(artifacts, settings, commit, is_landed=True)
        if isinstance(base, CiWheel):
            return Wheels(base=base, head=head, merge_base=merge_base, behind=behind)
        if base == "building":
            return NoWheels(reason=base, message=f"CI is still building the wheel of the base, {short(commit)}.")
        if base == "expired":  # and so have all older ones
            message = f"The CI wheel of the base, {short(commit)}, has expired. A rebase gives it a newer base."
            return NoWheels(reason=base, message=message)
    message = (
        f"CI has no wheel of the merge base, {short(merge_base)}, or of the {MOST_COMMITS_BACK} commits before it. "
        "A rebase gives it a newer base."
    )
    return NoWheels(reason="no_base", message=message)
