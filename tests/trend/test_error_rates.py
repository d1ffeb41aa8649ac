"""The judge is statistical code, so these tests count its answers over many seeded curves."""

from functools import cache
from statistics import mean, median

import pytest

from repro_runner.judge.trend import judge_counter
from tests.trend import families
from tests.trend.families import HEALTHY, LEAKING, Run, curves


def each(of):
    return pytest.mark.parametrize("family", of, ids=lambda family: family.__name__)


@cache
def judged(family, seeds=range(100)):
    return [(made, judge_counter(made.iterations, made.values, made.counter)) for made in curves(family, seeds)]


def share(kind, answers):
    return mean(trend.kind == kind for _, trend in answers)


@each(HEALTHY)
def test_a_healthy_curve_is_never_a_leak_and_seldom_unsure(family):
    assert share("leak", judged(family)) == 0
    assert share("flat", judged(family)) >= 0.88


@each(LEAKING)
def test_a_leak_is_never_flat_and_seldom_unsure(family):
    assert share("flat", judged(family)) == 0
    # Most of these leaks add less over the whole run than one of the heaps that come and go.
    assert share("leak", judged(family)) >= (0.5 if family is families.leak_under_moving_heaps else 0.8)


@each(LEAKING)
def test_the_rate_is_close_and_its_interval_holds_the_truth(family):
    leaks = [(made.rate, trend) for made, trend in judged(family) if trend.kind == "leak"]
    assert median(abs(trend.bytes_per_iteration / rate - 1) for rate, trend in leaks) < 0.03
    assert mean(trend.interval[0] <= rate <= trend.interval[1] for rate, trend in leaks) >= 0.88
    assert median((trend.interval[1] - trend.interval[0]) / rate for rate, trend in leaks) < 0.4


@each(HEALTHY)
def test_a_flat_curve_is_bounded_by_its_noise_floor(family):
    assert all(trend.interval[1] <= trend.noise_floor for _, trend in judged(family) if trend.kind == "flat")


@each([families.jitter, families.sawtooth, families.moving_heaps, families.warm_up, families.late_heap])
def test_a_leak_of_three_times_the_noise_floor_would_not_have_been_flat(family):
    missed = []
    for made, trend in judged(family):
        leaking = [int(v + 3 * trend.noise_floor * i) for i, v in zip(made.iterations, made.values, strict=True)]
        missed.append(judge_counter(made.iterations, leaking, made.counter).kind == "flat")
    assert mean(missed) <= 0.05


@each([families.jitter, families.warm_up, families.late_heap])
def test_the_noise_floor_shrinks_as_curves_get_longer(family):
    def floor(length):
        made = [family(Run(seed, length)) for seed in range(30)]
        return median(judge_counter(one.iterations, one.values, one.counter).noise_floor for one in made)

    assert floor(4000) < floor(1000) / 2


@pytest.mark.long
def test_under_one_answer_in_a_thousand_is_false():
    fresh = range(1000, 2000)
    assert mean(share("leak", judged(family, fresh)) for family in HEALTHY) < 0.001
    assert mean(share("flat", judged(family, fresh)) for family in LEAKING) < 0.001
