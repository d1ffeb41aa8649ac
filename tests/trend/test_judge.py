import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from repro_runner.judge.trend import judge, judge_counter
from repro_runner.records.base import COUNTERS
from tests.trend.families import GIB, KIB, MIB
from triagebot.curve_csv import read_curve

RECORDED = Path(__file__).parent / "recorded"
ITERATIONS = range(1001)


def sampled(shape):
    return [int(4 * GIB + shape(i)) for i in ITERATIONS]


def steps(*at):
    return lambda i: 32 * MIB * sum(i >= step for step in at)


SHAPES = {
    "creep of a few hundred KiB": ("flat", lambda i: 400 * i),
    "one late step": ("flat", steps(900)),
    "a step in the very last sample": ("unsure", steps(1000)),
    "two steps": ("unsure", steps(300, 700)),
    "three steps": ("unsure", steps(250, 550, 850)),
    "five steps": ("leak", steps(100, 300, 500, 700, 900)),
    "early steps and two late ones": ("unsure", steps(110, 120, 130, 600, 650)),
    "a cache that fills early": ("flat", lambda i: MIB * min(i, 600)),
    "a cache that has only just filled": ("unsure", lambda i: MIB * min(i, 850)),
    "uneven steps and a level end": ("unsure", steps(280, 590, 730, 760)),
    "two ramps with long pauses": ("unsure", lambda i: MIB * (min(max(i - 100, 0), 50) + min(max(i - 550, 0), 50))),
    "a logarithm": ("unsure", lambda i: 100 * MIB * math.log1p(i)),
    "a square root": ("unsure", lambda i: 10 * MIB * math.sqrt(i)),
    "an approach to a ceiling": ("unsure", lambda i: GIB * (1 - math.exp(-i / 500))),
    "growth that speeds up": ("leak", lambda i: KIB * i * i),
    "one ramp": ("leak", lambda i: MIB * i),
    "two teeth": ("unsure", lambda i: MIB * (i % 501)),
    "a level sawtooth": ("flat", lambda i: MIB * (i % 130)),
    "a leak with one huge spike": ("leak", lambda i: 20 * KIB * i + GIB * (i == 700)),
    "a leak with recurring spikes": ("leak", lambda i: 20 * KIB * i + GIB * (i % 90 == 0)),
    "a leak after one huge release": ("unsure", lambda i: 20 * KIB * i - GIB * (i > 200)),
    "shrinking memory": ("flat", lambda i: -MIB * i),
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_gets_its_answer(name):
    kind, shape = SHAPES[name]
    assert judge_counter(ITERATIONS, sampled(shape), "process").kind == kind


@pytest.mark.parametrize(
    ("name", "rate"),
    [
        ("dispatch-mode-2.1.2", 32),
        ("jit-trace-2.7.1", 88_388),
        ("sparse-csr-2.4.1", 77_428),
        ("leak-under-jitter", 73_120),
        ("absorbed-leak", 1024),
    ],
)
def test_a_recorded_leak_is_found_at_its_rate(name, rate):
    curve = read_curve(RECORDED / f"{name}.csv")
    trend = judge(curve.iterations, curve.counters)
    assert (trend.kind, trend.bytes_per_iteration) == ("leak", pytest.approx(rate, rel=0.1))


@pytest.mark.parametrize("name", ["dispatch-mode-2.4.1", "mark-dirty-2.10.0", "mac-linear", "jitter", "sawtooth"])
def test_a_recorded_healthy_process_is_flat(name):
    curve = read_curve(RECORDED / f"{name}.csv")
    assert judge(curve.iterations, curve.counters).kind == "flat"


def test_the_slowing_creep_of_a_real_mac_is_no_leak():
    curve = read_curve(RECORDED / "mac-sdpa.csv")
    assert judge(curve.iterations, curve.counters).kind != "leak"


def test_four_bytes_an_iteration_are_a_leak_on_the_exact_counter_alone():
    values = sampled(lambda i: 4 * i)
    assert [judge_counter(ITERATIONS, values, counter).kind for counter in COUNTERS] == ["leak", "flat", "flat"]


def test_the_interval_of_a_flat_curve_leaves_room_for_its_one_step():
    assert judge_counter(ITERATIONS, sampled(steps(900)), "driver").interval[1] >= 32 * MIB / 1000


@pytest.mark.parametrize(("step", "marked"), [(200, None), (300, 300), (900, 900)])
def test_a_lone_step_is_marked_unless_the_curve_is_level_for_long_after_it(step, marked):
    assert judge_counter(ITERATIONS, sampled(steps(step)), "driver").step_at == marked


def test_unevenly_spaced_samples_give_the_rate_per_iteration():
    iterations = [0, 1, 2, 5, 10, 50, 100, 200, 500, 1000]
    trend = judge_counter(iterations, [MIB * i for i in iterations], "driver")
    assert (trend.kind, trend.bytes_per_iteration) == ("leak", pytest.approx(MIB))


@pytest.mark.parametrize("count", range(5))
def test_fewer_than_five_samples_decide_nothing(count):
    assert judge_counter(range(count), [GIB * i for i in range(count)], "driver").kind == "unsure"
    assert judge_counter(range(count), [GIB] * count, "driver").kind == "unsure"


@pytest.mark.parametrize(
    ("allocated", "driver", "process", "answer"),
    [
        ("one ramp", "one ramp", "one ramp", ("leak", "allocated")),
        ("one late step", "five steps", "one ramp", ("leak", "process")),
        ("one late step", "one ramp", "five steps", ("leak", "driver")),
        ("two steps", "one late step", "one ramp", ("leak", "process")),
        ("one late step", "two steps", "two steps", ("unsure", "driver")),
        ("shrinking memory", "one late step", "creep of a few hundred KiB", ("flat", "driver")),
    ],
)
def test_the_most_telling_counter_speaks_for_the_curve(allocated, driver, process, answer):
    names = {"process": process, "driver": driver, "allocated": allocated}
    trend = judge(ITERATIONS, {counter: sampled(SHAPES[name][1]) for counter, name in names.items()})
    assert (trend.kind, trend.counter) == answer


@pytest.mark.parametrize(
    ("iterations", "counters", "message"),
    [
        ([0, 1], {}, "one of the counters"),
        ([0, 1], {"driver": [0]}, "2 iterations"),
        ([1, 1], {"driver": [0, 0]}, "rise"),
    ],
)
def test_a_malformed_curve_is_refused(iterations, counters, message):
    with pytest.raises(ValueError, match=message):
        judge(iterations, counters)


@settings(deadline=None, max_examples=300, derandomize=True, database=None)
@given(
    st.dictionaries(st.integers(0, 10**9), st.integers(0, 2**63) | st.sampled_from([0, MIB, GIB]), max_size=40),
    st.sampled_from(COUNTERS),
)
def test_any_samples_get_finite_ordered_figures(samples, counter):
    trend = judge_counter(sorted(samples), list(samples.values()), counter)
    assert -math.inf < trend.interval[0] <= trend.bytes_per_iteration <= trend.interval[1] < math.inf
    assert 0 < trend.noise_floor < math.inf
