"""The rules of a diagnosis: what explains an application's growth, and which outcome its evidence supports."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from repro_runner.diagnosis.stages import Stage
from repro_runner.isolation.culprit import Culprit
from repro_runner.judge.trend.scale import LATE, SCALES
from repro_runner.records.base import Counter, Outcome, Relief
from repro_runner.records.diagnosis import Doubt, Holder

HELD_SHARE = 0.5  # of a counter's growth; a variable's weight is an estimate, and allocators round up
ALIKE = 3  # growth within this factor of what was looked into is taken for the same
LEVEL_SHARE = 0.1  # of the usual growth


@dataclass(frozen=True)
class Finding:
    """What the experiments made of one stage's growth."""

    stage: Stage
    holders: list[Holder] = field(default_factory=list)
    culprits: list[Culprit] = field(default_factory=list)
    line: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    """With which a fresh process gets the application's torch."""
    relief: Relief | None = None

    def fits(self, stage: Stage) -> bool:
        """Whether this stage grows in the way that was looked into."""
        if self.culprits:  # a cache fills ever more slowly, so its rate says nothing
            return any(culprit.leak and culprit.leak.counter in stage.rates for culprit in self.culprits)
        alike = [name for name, rate in stage.rates.items() if 1 / ALIKE < self.stage.rates.get(name, 0) / rate < ALIKE]
        # What a variable holds may show on a coarser counter only later.
        return stage.counter in alike or (bool(alike) and not rates_not_held(stage, self.holders))


def rates_not_held(stage: Stage, holders: Sequence[Holder]) -> dict[Counter, float]:
    """Returns the rates that the application's own variables do not account for."""
    on_device, on_host = sum(each.device for each in holders), sum(each.host for each in holders)
    # On a Mac the device's memory is the process's too.
    held: dict[Counter, float] = {"allocated": on_device, "driver": on_device, "process": on_device + on_host}
    return {counter: rate for counter, rate in stage.rates.items() if held[counter] < HELD_SHARE * rate}


def holders_of_the_growth(stage: Stage, finding: Finding | None) -> list[Holder]:
    """Returns the variables that hold all that grows, the largest first, or none if they do not."""
    if finding is None or not stage.rates or rates_not_held(stage, finding.holders):
        return []
    return sorted(finding.holders, key=lambda holder: -holder.device - holder.host)


def outcome_of(
    stage: Stage, last: Stage, finding: Finding | None, has_failed: bool, records: float = 0
) -> tuple[Outcome, Doubt | None]:
    """Judges the longest `stage` that was watched. The `last` may be a shorter one that followed the experiments.

    `records` are the bytes for each call in which the application collects mere numbers, such as its losses.
    """
    holders = holders_of_the_growth(stage, finding)
    only_records = bool(holders) and holders[0].kind == "records"
    is_proved = finding is not None and bool(finding.culprits)
    if holders and holders[0].kind == "bounded":
        return "unsure", "filling"
    if stage.rates and last.is_enough and all(trend.kind == "flat" for trend in last.trends.values()):
        return "unsure", "stopped_growing"
    if is_proved or (stage.is_enough and stage.leaks and not only_records):
        return "shows", None
    if has_failed:
        return "unsure", "failed"
    if not stage.is_enough:
        return "unsure", "too_little_work" if stage.curve.iterations else "no_work"
    for trend in stage.trends.values():
        is_records = trend.counter == "process" and 0 < HELD_SHARE * trend.bytes_per_iteration <= records
        if trend.kind != "flat" and not is_records and not (only_records and trend.counter in stage.rates):
            return "unsure", "unsteady"
        if trend.step_at:
            return "unsure", "one_step"
    if last.rates and not only_records:
        return "unsure", "unsteady"
    return "clear", None


def stayed_level(tried: Stage, leaking: Stage) -> bool | None:
    """Whether a leak was gone in a later stage. None if that stage did too little work to tell."""
    counter = leaking.counter
    assert counter
    usual = leaking.rates[counter] * tried.calls * (1 - LATE)
    if usual < SCALES[counter].convincing:
        return None
    return tried.gained(counter, LATE) < LEVEL_SHARE * usual
