"""Our draft takes its samples from each build's own torch, so a build may pass because it lacks the one that failed."""

from dataclasses import replace

from repro_runner.isolation.recording import read_lines
from repro_runner.judge.conclusion import Objection
from repro_runner.judge.launching import Launcher
from repro_runner.probe.calls.digests import DigestWatcher
from repro_runner.probe.plan import Plan
from repro_runner.records.base import Name
from repro_runner.records.checking import Record


class Samples(Record):
    digests: list[Name]


def lacking_samples(launcher: Launcher, baseline: Launcher) -> Objection | None:
    """On a draft, a build stays clear only if it has made every call that the baseline made."""
    if not launcher.context.job.claim.named_op:
        return None
    wanted, own = _samples_on(baseline), _samples_on(launcher)
    if wanted and wanted <= own:
        return None
    reason = "its samples of the op could not be compared with those that showed the bug"
    if wanted and own:
        reason = f"its torch lacks {len(wanted - own)} of the {len(wanted)} samples on which the bug showed"
    return Objection("unsure", reason)


def _samples_on(launcher: Launcher) -> set[str]:
    listing, purpose = replace(launcher, probe=DigestWatcher), "listing its samples"
    trial = listing.once(purpose, lambda: listing.run(purpose, Plan(), seconds=launcher.context.job.limits.seconds))
    return {digest for line in read_lines(trial.calls, Samples) for digest in line.digests}
