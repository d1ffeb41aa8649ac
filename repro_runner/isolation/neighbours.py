"""Before "fixed": the bug's call in other dtypes, layouts, ranks and sizes, on the build that is clear."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from repro_runner.isolation import variations
from repro_runner.isolation.culprit import Culprit
from repro_runner.isolation.replays import NOT_REACHED, CpuPart, Replay, Replayed, Replayer
from repro_runner.isolation.variations import main_tensor
from repro_runner.judge.launching import Launcher
from repro_runner.probe.calls.data import RecordedCall
from repro_runner.records.base import Outcome
from repro_runner.records.evidence import Neighbour

UNCHANGED = "on its own"
HIGH_RANK = 5  # MPS has other code for more than four dimensions
LARGE, MOST_ELEMENTS = 2**20, 2**22
SMALLER = 1 / 16
_WORST_FIRST: tuple[Outcome, ...] = ("shows", "other_failure", "clear", "unsure", "not_run")


@dataclass(frozen=True)
class NeighbourTrials:
    neighbours: list[Neighbour]
    new_failures: list[Neighbour]
    """Those that fail on the clear build, and did not fail in that way on the one that shows."""
    passes_alone: bool
    """Whether the call itself is clear on the clear build."""
    is_whole: bool
    """Whether every neighbour was reached, and the build that shows was asked about each one that fails."""


def changes_of(call: RecordedCall) -> list[tuple[str, Replay]]:
    """Each has a phrase that completes "the op still fails ...". The call itself comes first."""
    changes = [(UNCHANGED, Replay([call]))]

    def add(phrase: str, alternatives: Sequence[RecordedCall], cpu: CpuPart = "may_lack_it") -> None:
        if alternatives:
            changes.append((phrase, Replay(alternatives, cpu)))

    main = main_tensor(call)
    if main is None:
        return changes
    for dtype, in_dtype in variations.other_dtypes(call).items():
        add(f"in {dtype}", [in_dtype])
    add("with contiguous inputs", variations.made_contiguous(call))
    add("with transposed inputs", variations.transposed(call))
    add("with gaps in its inputs", variations.with_gaps(call))
    add("with a storage offset", variations.with_offset(call))
    add("with no storage offset", variations.without_offset(call))
    rank = len(main.shape)
    for other in dict.fromkeys([rank - 1, rank + 1, max(HIGH_RANK, rank + 1)]):
        add(f"at rank {other}", variations.at_rank(call, other), "must_run_it")
    add("on smaller inputs", variations.scaled(call, SMALLER, MOST_ELEMENTS), "must_run_it")
    largest = max(max(tensor.elements for tensor in call.tensors), 1)
    larger = variations.scaled(call, max(LARGE / largest, 2), MOST_ELEMENTS)
    add("on larger inputs", larger, "must_run_it")
    # What is left of a bug may need several of these at once.
    oddest = [odd for each in [*larger, call] for odd in variations.at_its_oddest(each, HIGH_RANK)]
    add("on large inputs with gaps and an offset", oddest, "must_run_it")
    for dtype in variations.other_dtypes(call):
        in_dtype_too = [variations.other_dtypes(each).get(dtype, each) for each in oddest]
        add(f"on large {dtype} inputs with gaps and an offset", in_dtype_too, "must_run_it")
    return changes


def try_neighbours(replayer: Replayer, culprit: Culprit, showing: Launcher) -> NeighbourTrials:
    """`replayer` runs on the clear build. The build that shows is asked only about what fails there, and always."""
    subjects = [culprit.call]
    if culprit.within and replayer.bug.varies_its_function:
        subjects.append(culprit.within)
    changes = [changes_of(subject) for subject in subjects]
    replays = [replay for each in changes for _, replay in each]
    one_is_enough = replayer.bug.is_waited_for  # each one that hangs has to be waited for, on both builds
    all_answers = replayer.run("trying the op's neighbours", replays, until_shown=one_is_enough)
    tried: list[tuple[str, Replayed]] = []
    for subject, each in zip(subjects, changes, strict=True):
        answers, all_answers = all_answers[: len(each)], all_answers[len(each) :]
        if not _needs_its_real_state(subject, answers[0]):
            tried += zip([phrase for phrase, _ in each], answers, strict=True)

    failing = [answer.call for _, answer in tried if answer.call and answer.outcome in ("shows", "other_failure")]
    asking = replace(replayer, launcher=showing)
    on_the_baseline = asking.run("trying the neighbours that fail", [Replay([call]) for call in failing])
    baselines = iter(on_the_baseline)
    neighbours, new_failures = [], []
    for phrase, answer in tried:
        baseline = next(baselines) if answer.outcome in ("shows", "other_failure") else None
        neighbours.append(
            Neighbour(
                op=culprit.call.op,
                change=phrase,
                outcome=answer.outcome,
                baseline=baseline.outcome if baseline else None,
                detail=answer.detail,
            )
        )
        if baseline and not _fails_alike(answer, baseline):
            new_failures.append(neighbours[-1])
    has_enough = one_is_enough and any(answer.outcome == "shows" for _, answer in tried)
    return NeighbourTrials(
        _worst_of_each(neighbours),
        new_failures,
        passes_alone=bool(tried) and tried[0][1].outcome == "clear",
        is_whole=has_enough or NOT_REACHED not in [*(answer for _, answer in tried), *on_the_baseline],
    )


def _needs_its_real_state(call: RecordedCall, unchanged: Replayed) -> bool:
    """A backward op takes what its forward op saved. Two right kernels may disagree on random values in its place."""
    return "backward" in call.name and unchanged.mistake is not None


def _fails_alike(answer: Replayed, baseline: Replayed) -> bool:
    if answer.outcome == "shows":
        return baseline.outcome == "shows"
    if answer.mistake:
        return baseline.mistake is not None
    return baseline.outcome == "other_failure" and baseline.mistake is None


def _worst_of_each(neighbours: Sequence[Neighbour]) -> list[Neighbour]:
    """One for each change. The call itself is no neighbour unless it fails."""
    alike: dict[str, list[Neighbour]] = {}
    for neighbour in neighbours:
        if neighbour.change != UNCHANGED or neighbour.baseline:
            alike.setdefault(neighbour.change, []).append(neighbour)
    return [
        min(group, key=lambda each: (not each.still_shows, _WORST_FIRST.index(each.outcome)))
        for group in alike.values()
    ]
