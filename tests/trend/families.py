"""Seeded memory curves of every known family, healthy and leaking, over wide ranges of their parameters."""

import zlib
from dataclasses import dataclass

import numpy as np

KIB, MIB, GIB = 2**10, 2**20, 2**30
PAGE = 4 * KIB
HEAPS = (8 * MIB, 32 * MIB, 256 * MIB, GIB)


@dataclass
class Made:
    iterations: list[int]
    values: list[int]
    counter: str
    rate: float


class Run:
    """The parts that a curve is built from, each an array with a value for every iteration."""

    def __init__(self, seed, length=None):
        self.random = np.random.default_rng(seed)
        self.length = length or int(self.scaled(200, 3000))
        self.t = np.arange(self.length + 1)

    def scaled(self, low, high):
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def at(self, low, high):
        return int(self.random.uniform(low, high) * self.length)

    def heap(self):
        return int(self.random.choice(HEAPS))

    def rate(self, least=4 * MIB):
        """A rate that adds up to at least this much over the run."""
        return self.scaled(least, 4 * GIB) / self.length

    def warm_up(self):
        rise = self.scaled(4 * MIB, 90 * MIB) * (1 - np.exp(-self.t / self.scaled(0.3, 7)))
        return 200 * MIB + rise

    def creep(self):
        """malloc's heap, extended now and then."""
        steps = (128 * KIB * (self.t >= self.at(0, 1)) for _ in range(self.random.integers(3)))
        return sum(steps, np.zeros(self.length + 1))

    def wobble(self):
        return self.random.normal(0, self.scaled(8 * KIB, 150 * KIB), self.length + 1)

    def held(self, draws, chance):
        """Each draw stays until the next change, so neighbouring samples are correlated."""
        changes = self.random.random(self.length + 1) < chance
        return draws[np.maximum.accumulate(np.where(changes, self.t, 0))]

    def jitter(self, size):
        return self.held(size * self.random.beta(3, 2, self.length + 1), self.scaled(0.15, 1))

    def teeth(self, size):
        period = max(5, self.at(0.02, 0.25))
        return size * (self.t % period) / period

    def absorbed(self, leaked):
        """Free heap takes the start of a leak, and the process does not grow."""
        return np.maximum(0, leaked - self.random.uniform(0, 2 * MIB))

    def process(self, extra=0, rate=0):
        return self.sampled((self.warm_up() + self.creep() + extra) // PAGE * PAGE, "process", rate, (300, 500))

    def sampled(self, values, counter, rate=0, points=(25, 50, 200, 400, 500, 1000)):
        stride = -(-self.length // int(self.random.choice(points)))
        return Made(self.t[::stride].tolist(), values[::stride].astype(np.int64).tolist(), counter, rate)


def warm_up(run):
    return run.process()


def wobbling_footprint(run):
    return run.sampled(run.warm_up() + run.wobble(), "process")


def bounded_cache(run):
    return run.process(run.scaled(16 * KIB, MIB) * np.minimum(run.t, run.at(0.05, 0.6)))


def bounded_shapes(run):
    shapes = run.random.integers(int(run.scaled(4, run.length / 12)), size=run.length + 1)
    first_seen = np.isin(run.t, np.unique(shapes, return_index=True)[1])
    return run.process(run.scaled(4 * KIB, 256 * KIB) * np.cumsum(first_seen))


def cache_with_a_tail(run):
    """New shapes grow rarer, while the tensors of each iteration come and go."""
    filled = run.scaled(30 * MIB, 300 * MIB) * (1 - np.exp(-run.t / run.at(0.06, 0.09)))
    return run.process(filled + run.jitter(run.scaled(256 * KIB, MIB)))


def late_step(run):
    return run.process(run.scaled(MIB, 512 * MIB) * (run.t >= run.at(0.4, 0.97)))


def jitter(run):
    return run.process(run.jitter(run.scaled(2 * MIB, 80 * MIB)))


def sawtooth(run):
    return run.process(run.teeth(run.scaled(MIB, 200 * MIB)))


def early_steps(run):
    heap = run.heap()
    return run.sampled(sum(heap * (run.t >= run.at(0.02, 0.35)) for _ in range(run.random.integers(1, 5))), "driver")


def late_heap(run):
    return run.sampled(run.heap() * (run.t >= run.at(0.5, 0.95)), "driver")


def moving_heaps(run):
    return run.sampled(
        run.heap() * run.held(run.random.integers(4, size=run.length + 1), run.scaled(0.05, 1)), "driver"
    )


def varying_batches(run):
    return run.sampled(GIB + run.random.integers(100 * MIB, size=run.length + 1), "allocated")


def watermark(run):
    heaps, freed = run.random.integers(8, 70), run.random.integers(2, 7)
    added = run.t * heaps // run.at(0.05, 0.35)
    return run.sampled(GIB * np.where(added <= heaps, added, heaps - (heaps - added) % (freed + 1)), "driver")


def published_plateau(run):
    values = run.scaled(50 * MIB, 8 * GIB) * np.minimum(1, run.t / max(1, run.at(0, 0.3)))
    return run.sampled(np.round(values / MIB, 2) * MIB, "driver", points=(8, 10, 12, 20))


def steady_leak(run):
    rate = run.rate()
    return run.process(run.absorbed(rate * run.t), rate)


def late_leak(run):
    rate = run.rate(least=16 * MIB)
    return run.process(run.absorbed(rate * np.maximum(0, run.t - run.at(0.3, 0.75))), rate)


def periodic_leak(run):
    rate, period = run.rate(), max(2, run.at(0.01, 0.17))
    return run.process(run.absorbed(rate * period * (run.t // period)), rate)


def leak_with_a_late_step(run):
    rate = run.rate()
    return run.process(rate * run.t + run.heap() * (run.t >= run.at(0.2, 0.95)), rate)


def leak_under_jitter(run):
    size = run.scaled(2 * MIB, 80 * MIB)
    rate = size * run.scaled(1.5, 10) / run.length
    return run.process(rate * run.t + run.jitter(size), rate)


def leak_under_sawtooth(run):
    size = run.scaled(3 * MIB, 100 * MIB)
    rate = size * run.scaled(1, 10) / run.length
    return run.process(rate * run.t + run.teeth(size), rate)


def leak_under_moving_heaps(run):
    rate = run.rate(least=16 * MIB)
    heaps = run.heap() * run.held(run.random.integers(4, size=run.length + 1), run.scaled(0.5, 1))
    return run.sampled(rate * run.t + heaps, "driver", rate, points=(400, 1000))


def leak_in_wobbling_footprint(run):
    rate = run.rate()
    return run.sampled(run.warm_up() + run.wobble() + rate * run.t, "process", rate)


def driver_linear(run):
    rate = run.rate(least=2 * MIB)
    return run.sampled((GIB + rate * run.t) // (4 * PAGE) * (4 * PAGE), "driver", rate)


def staircase(run):
    heap, period = run.heap(), run.length / run.random.uniform(5, 14)
    return run.sampled(heap * np.floor(run.t / period + run.random.random()), "driver", heap / period)


def inside_heap(run):
    rate = int(run.scaled(16, MIB))
    return run.sampled(32 * MIB + rate * run.t, "allocated", rate)


def out_of_memory(run):
    rate, t = run.scaled(MIB, 512 * MIB), np.arange(run.random.integers(5, 60))
    values = rate * t + run.scaled(MIB, 50 * MIB) * (t > 0) + PAGE * run.random.integers(16, size=len(t))
    return Made(t.tolist(), values.astype(np.int64).tolist(), "process", rate)


def published_leak(run):
    """A dozen points, read off a log that rounds to a tenth of a MiB or to a whole one."""
    rate, unit = run.rate(least=40 * MIB), run.random.choice([MIB / 10, MIB])
    values = (run.warm_up() + rate * run.t) // unit * unit
    return run.sampled(values, "driver", rate, points=(6, 8, 10, 12, 20))


HEALTHY = [
    *(warm_up, wobbling_footprint, bounded_cache, bounded_shapes, late_step, jitter, sawtooth),
    *(early_steps, late_heap, moving_heaps, varying_batches, watermark, published_plateau, cache_with_a_tail),
]
LEAKING = [
    *(steady_leak, late_leak, periodic_leak, leak_with_a_late_step, leak_under_jitter, leak_under_sawtooth),
    *(leak_under_moving_heaps, leak_in_wobbling_footprint, driver_linear, staircase, inside_heap),
    *(out_of_memory, published_leak),
]


def curves(family, seeds):
    return [family(Run([zlib.crc32(family.__name__.encode()), seed])) for seed in seeds]
