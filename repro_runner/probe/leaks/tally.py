"""What the one pass has counted, and the suspects that follow from it."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from repro_runner.probe.calls.data import RecordedCall
from repro_runner.probe.calls.stepping import with_new_scalars, with_new_shapes
from repro_runner.probe.counters import COUNTER_NAMES

WAITS = ("synchronize", "empty_cache")  # the second includes the first
MOST_FAMILIES = 1000
MOST_EXAMPLES, EXAMPLES_OF_A_NOVELTY = 48, 6  # in a family; the second come on top
MOST_REMEMBERED = 100_000  # shapes and scalars of a family
FEW_NOVELTIES = 3  # with more, a family's calls are too various to be tried one by one
MARKINGS = {"per_shape": with_new_shapes, "per_scalar": with_new_scalars}


class Signature(NamedTuple):
    kind: tuple[object, ...]
    """The function, and all of its arguments but their sizes and numbers."""
    shapes: tuple[object, ...]
    scalars: tuple[object, ...]


@dataclass
class Readings:
    """What some calls added to each counter."""

    calls: int = 0
    total: list[int] = field(default_factory=lambda: [0] * len(COUNTER_NAMES))
    largest: list[int] = field(default_factory=lambda: [0] * len(COUNTER_NAMES))

    def add(self, growth: list[int]) -> None:
        self.calls += 1
        self.total = [total + more for total, more in zip(self.total, growth)]
        self.largest = list(map(max, self.largest, growth))

    def usual(self) -> dict[str, float]:
        """Returns the mean without the largest, which may be warm-up or a new heap.

        A median would miss a cache that the calls of one step share, as an optimizer's do.
        """
        if self.calls < 2:
            return dict(zip(COUNTER_NAMES, self.total))
        sums = zip(COUNTER_NAMES, self.total, self.largest)
        return {counter: (total - largest) / (self.calls - 1) for counter, total, largest in sums}


@dataclass(eq=False)
class Example:
    """A recorded call, which stands for all that have its shapes and scalars."""

    call: RecordedCall
    family: Family
    line: str
    within: Example | None = None
    """The torch function that called this op."""
    forward: Example | None = None
    """For an op of the backward pass, the function that it differentiates."""
    has_raised: bool = False
    returns_several: bool = False
    readings: Readings = field(default_factory=Readings)

    def versions(self, cause: str) -> list[RecordedCall]:
        """Returns the ways to run it in a loop that would show this cause."""
        call = replace(self.call, returns_several=self.returns_several)
        if cause not in MARKINGS:
            return [call]
        return MARKINGS[cause](call, [each.call for each in self.family.examples.values()])


@dataclass(frozen=True)
class Suspect:
    """A call, and a cause for which it is to be tried."""

    cause: str
    versions: list[RecordedCall]
    calls_per_iteration: float
    """For a cache, these are the calls with a new shape or scalar."""
    seen: dict[str, float]
    """The bytes that such a call seemed to add to each counter."""
    line: str
    raises: bool
    wait: str | None
    """The function that waits for the GPU after each call."""
    within: RecordedCall | None
    forward: RecordedCall | None

    @property
    def call(self) -> RecordedCall:
        return self.versions[0]


class Family:
    """The calls of one op or function that differ only in their sizes and numbers."""

    def __init__(self) -> None:
        self.is_recordable = True
        self.examples: dict[Signature, Example] = {}
        self._novel_examples: dict[str, list[Example]] = defaultdict(list)
        self._readings: dict[str, Readings] = defaultdict(Readings)  # by the cause that they would show
        self._met: set[int] = set()

    def novelties_of(self, signature: Signature, is_warm: bool) -> list[str]:
        """Returns the caches that this call would add to, and remembers its shapes and scalars."""
        keys = [hash(("shapes", signature.shapes)), hash(("scalars", signature.scalars)), hash(signature[1:])]
        has_new_shapes, has_new_scalars, is_new = (key not in self._met for key in keys)
        if len(self._met) < MOST_REMEMBERED:
            self._met.update(keys)
        novelties = []
        if is_warm and has_new_shapes:
            novelties.append("per_shape")
        if is_warm and signature.scalars and (has_new_scalars or (is_new and not has_new_shapes)):
            novelties.append("per_scalar")
        return novelties

    def wants_an_example(self, signature: Signature, novelties: list[str]) -> bool:
        has_few = any(len(self._novel_examples[cause]) < EXAMPLES_OF_A_NOVELTY for cause in novelties)
        return signature not in self.examples and (len(self.examples) < MOST_EXAMPLES or has_few)

    def add(self, signature: Signature, novelties: list[str], example: Example) -> None:
        self.examples[signature] = example
        for cause in novelties:
            self._novel_examples[cause].append(example)

    def count(self, signature: Signature, novelties: list[str], growth: list[int]) -> Example:
        """Returns the example that stands for the call. With no room for its own, that is the last one."""
        for cause in ("per_call", *novelties):
            self._readings[cause].add(growth)
        example = self.examples.get(signature) or next(reversed(self.examples.values()))
        example.readings.add(growth)
        return example

    def trials(self) -> list[tuple[str, Example, Readings]]:
        """Lists each cause that these calls could have, with an example to try and the calls that it stands for."""
        examples = list(self.examples.values())
        caches = [
            (cause, _typical(novel), self._readings[cause]) for cause, novel in self._novel_examples.items() if novel
        ]
        if any(readings.calls > FEW_NOVELTIES for _, _, readings in caches):
            return [("per_call", _typical(examples), self._readings["per_call"]), *caches]
        return [*(("per_call", example, example.readings) for example in examples), *caches]


def _typical(examples: list[Example]) -> Example:
    """Returns the one of middle size, among those that seemed to leak if any did."""
    growing = [example for example in examples if any(example.readings.usual().values())]
    by_size = sorted(growing or examples, key=lambda example: sum(each.elements for each in example.call.tensors))
    return by_size[len(by_size) // 2]


class Tally:
    """The calls of one stretch of a program. Set `is_warm` after its first step, in which every shape is new."""

    def __init__(self) -> None:
        self.is_warm = False
        self.waits: Counter[str] = Counter()
        self._families: dict[object, Family] = {}

    def family_of(self, signature: Signature) -> Family | None:
        """None for calls that are not on the device, or that have no plain form."""
        if signature.kind not in self._families and len(self._families) < MOST_FAMILIES:
            self._families[signature.kind] = Family()
        family = self._families.get(signature.kind)
        return family if family and family.is_recordable else None

    def suspects(self, iterations: float) -> list[Suspect]:
        """Lists every call with each cause that it could have. `iterations` is how many steps were watched."""
        usual_waits = [name for name in WAITS if 2 * self.waits[name] >= iterations]
        suspects = []
        for family in list(self._families.values()):
            for cause, example, readings in family.trials():
                within = example.within.versions(cause) if example.within else []
                forward = example.forward.versions(cause) if example.forward else []
                suspect = Suspect(
                    cause=cause,
                    versions=example.versions(cause),
                    calls_per_iteration=readings.calls / iterations,
                    seen=readings.usual(),
                    line=example.line,
                    raises=example.has_raised,
                    wait=usual_waits[-1] if usual_waits else None,
                    within=within[0] if within else None,
                    forward=replace(forward[0], with_backward=True) if forward and forward[0].has_gradient else None,
                )
                if suspect.versions and readings.calls:
                    suspects.append(suspect)
        return suspects
