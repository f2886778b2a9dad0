"""Families of made-up curves, sampled unevenly as a paced run is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import stdtrit

from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.trend import judge_counter
from leaklab.verdict.intervals import t_quantile

STEPS, RATE, DRAWS = 3000, 1000, 30
n = np.arange(STEPS + 1)


def distinct_keys(random, keys):
    firsts = np.unique(random.integers(0, keys, STEPS), return_index=True)[1]
    return np.bincount(firsts + 1, minlength=STEPS + 1).cumsum()


def capacity(random, factor):
    scale = random.uniform(1, 2)
    return factor ** np.ceil(np.log(n * scale + 1) / np.log(factor)) / scale


BOUNDED = {
    "noise": lambda r: r.uniform(0, 1e6, STEPS + 1),
    "spikes": lambda r: (r.random(STEPS + 1) < 0.05) * 1e6,
    "sawtooth": lambda r: n % r.integers(2, STEPS / 5) * 1e4,
    "cache": lambda r: np.minimum(n, r.integers(10, 0.7 * STEPS)) * 1e4,
    "random keys": lambda r: distinct_keys(r, r.integers(50, STEPS / 20)) * 1e4,
    "late table": lambda r: (n > r.integers(0.7 * STEPS)) * 1e7,
}
UNCLEAR = {
    "logarithm": lambda r: np.floor(np.log(n + 1) * r.uniform(10, 100)) * 1e5,
    "cache that has just filled": lambda r: np.minimum(n, r.uniform(0.8, 0.95) * STEPS) * 1e4,
    "square root": lambda r: np.floor(np.sqrt(n * r.uniform(1, 9))) * 1e4,
    "burst at the end": lambda r: np.maximum(n - r.uniform(0.9, 0.98) * STEPS, 0) * 1e4,
}
LEAKING = {
    "in noise": lambda r: n * RATE + r.uniform(0, 1e6, STEPS + 1),
    "under a sawtooth": lambda r: n * RATE + n % r.integers(5, 200) * 2e4,
    "beside a jump": lambda r: n * RATE + (n > r.integers(STEPS)) * 1e8,
    "behind a cache": lambda r: n * RATE + np.minimum(n, r.integers(STEPS / 2)) * 1e5,
    "late": lambda r: np.maximum(n - r.integers(0.6 * STEPS), 0) * RATE,
    "random": lambda r: (r.random(STEPS + 1) < 0.1).cumsum() * RATE * 10,
    "rare and regular": lambda r: (n - n % r.integers(100, STEPS / 5)) * RATE,
    "doubling": lambda r: capacity(r, 2) * RATE,
    "by half": lambda r: capacity(r, 1.5) * RATE,
}


def trends(curve):
    random = np.random.default_rng(1)
    for _ in range(DRAWS):
        x = np.append(np.unique([*range(40), *random.integers(0, STEPS, 1500)]), STEPS)
        yield judge_counter("heap_bytes", [Series(x * 1.0, curve(random)[x] + 1e7)])


@pytest.mark.parametrize("kind", BOUNDED)
def test_bounded_curves_never_leak_and_are_mostly_decided(kind):
    verdicts = [trend.verdict for trend in trends(BOUNDED[kind])]
    assert "leak" not in verdicts
    assert verdicts.count("no-leak") >= 0.9 * DRAWS


@pytest.mark.parametrize("kind", UNCLEAR)
def test_a_curve_that_may_go_either_way_is_inconclusive(kind):
    assert {trend.verdict for trend in trends(UNCLEAR[kind])} == {"inconclusive"}


@pytest.mark.parametrize("kind", LEAKING)
def test_leaks_are_never_missed_and_their_intervals_hold_the_rate(kind):
    found = list(trends(LEAKING[kind]))
    assert "no-leak" not in [trend.verdict for trend in found]
    held = [t for t in found if t.verdict == "leak" and t.rate.low <= RATE <= t.rate.high]
    assert len(held) >= 0.85 * DRAWS


at_step = st.integers(2, STEPS // 2)
size = st.integers(10**3, 10**7)
# None of them is still at work in the last half of the run, or else it comes and goes.
HARMLESS = st.one_of(
    st.builds(lambda step, size: (n > step) * size, at_step, size),
    st.builds(lambda step, size: (n < 2 * step) * size, at_step, size),
    st.builds(lambda step, size: np.minimum(n, step) * size / 100, at_step, size),
    st.builds(lambda step, size: -np.minimum(n, step) * size / 100, at_step, size),
    st.builds(lambda period, size: n % period * size / period, st.integers(2, STEPS // 10), size),
    st.builds(lambda size: np.random.default_rng(size).random(STEPS + 1) * size, size),
)
PROPERTY = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def judged(*parts):
    x = np.unique([*range(17), *np.random.default_rng(0).integers(0, STEPS, 300), STEPS])
    return judge_counter("heap_bytes", [Series(x * 1.0, sum(parts)[x] + 1e9)])


@PROPERTY
@given(st.integers(16, 10**6), st.lists(HARMLESS, max_size=3))
def test_harmless_parts_never_clear_a_leak_that_is_above_the_stated_resolution(rate, parts):
    trend = judged(n * rate, *parts)
    assert trend.verdict != "no-leak" or trend.detectable >= rate


@PROPERTY
@given(st.integers(16, 10**6), st.integers(2, STEPS), size, st.sampled_from([1, -1]))
def test_one_rise_or_fall_never_turns_a_leak_into_no_leak(rate, step, size, sign):
    assert judged(n * rate, (n > step) * size * sign).verdict != "no-leak"


@PROPERTY
@given(st.lists(HARMLESS, min_size=1, max_size=3))
def test_harmless_parts_never_add_up_to_a_leak(parts):
    assert judged(*parts).verdict != "leak"


def test_one_jump_in_each_of_many_runs_does_not_add_up_to_a_slope():
    runs = [Series(n * 1.0, (n > late) * 1e6) for late in range(100, 2000, 100)]
    assert judge_counter("heap_bytes", runs).verdict == "no-leak"


@pytest.mark.parametrize("tail", [0.025, 0.002, 2e-4])
def test_the_t_quantile_is_scipys(tail):
    for degrees_of_freedom in (*range(1, 14), 50, 99):
        assert t_quantile(degrees_of_freedom, tail) == pytest.approx(
            stdtrit(degrees_of_freedom, 1 - tail), rel=1e-8
        )
