"""Does one counter grow without bound? Both a leak and its absence must be shown."""

from itertools import pairwise
from typing import Literal

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.verdict.intervals import Levels, Mean, slope_of
from leaklab.verdict.model import Estimate, Shape, Trend

# With the first quarter left out as warm-up, fewer steps give too few blocks for an interval.
MIN_STEPS = 8
# The chance that noise passes for a leak in any one of a verdict's counters.
FALSE_ALARMS = 0.025
# Less growth than this in all is an interpreter settling in, or one handle opened late.
SMALLEST_LEAK = {"bytes": 4096, "count": 3}
IGNORED_RISE = {"bytes": 4096, "count": 0}
# The later half of a leak keeps this share of the earlier half's rate. Logarithmic growth, the
# slowest way to fill a cache, keeps 0.71 at most.
STEADY_SHARE = 0.8
# A buffer that doubles is between half full and full, so its rate is known to a factor of two.
STAIRCASE_FACTOR = 2


def judge_counter(counter: str, levels: Levels, counters_tested: int) -> Trend:
    """`levels` starts with the level after set-up, and has at least MIN_STEPS steps."""
    unit = COUNTERS[counter].unit
    steps = levels.shape[1] - 1
    judged = levels[:, steps // 4 :]

    def trend(
        verdict: Literal["leak", "no-leak", "inconclusive"], shape: Shape, rate: Estimate
    ) -> Trend:
        unnoticed = (IGNORED_RISE[unit] + _jitter(judged).max() or 1) / (steps - steps // 2)
        # One jump is no leak, but it is also all that would show of a leak that is this rare.
        jump = np.diff(judged).max() / steps if shape == "jump" else 0
        detectable = float(max(rate.high, unnoticed, jump))
        return Trend(counter, verdict, shape, rate, detectable)

    def estimate(slope: Mean) -> Estimate:
        return Estimate(slope.value, *slope.bounds(), unit)

    # A long warm-up gets a second chance to be over, so each counter is tested twice.
    tail = FALSE_ALARMS / (2 * counters_tested)
    late = levels[:, steps // 2 :]
    for window in (judged, late):
        slope = slope_of(window)
        large = slope.value * (window.shape[1] - 1) >= SMALLEST_LEAK[unit]
        if large and slope.bounds(tail)[0] > 0 and _steady(window):
            return trend("leak", "linear", estimate(slope))
    if rate := _staircase(levels, SMALLEST_LEAK[unit]):
        low, high = rate / STAIRCASE_FACTOR, rate * STAIRCASE_FACTOR
        return trend("leak", "staircase", Estimate(rate, low, high, unit))

    ignored = IGNORED_RISE[unit]
    if not _creeps(judged, ignored):
        if not _rises(levels, steps // 2, ignored).any():
            warmed = _rises(levels, 1, ignored).any()
            return trend("no-leak", "levels-off" if warmed else "flat", estimate(slope_of(late)))
        if (rest := _without_one_jump(judged, ignored)) is not None:
            return trend("no-leak", "jump", estimate(slope_of(rest)))
    slowing = (np.diff(judged) >= 0).all() and not _steady(judged)
    return trend("inconclusive", "slowing" if slowing else "irregular", estimate(slope_of(judged)))


def _steady(window: Levels) -> bool:
    """The growth keeps its pace. The median sees past a table that is resized on the way."""
    rises = np.diff(window.mean(axis=0))
    half = len(rises) // 2
    early, late = rises[:half], rises[-half:]
    if (early > 0).all() and rises[-max(2, half // 4) :].sum() <= 0:
        return False  # it rose at every step, and has just stopped
    return any(
        average(late) > 0 and average(late) >= STEADY_SHARE * average(early)
        for average in (np.mean, np.median)
    )


def _staircase(levels: Levels, smallest: float) -> float | None:
    """The rate, if every run rises at one pace through three spans that each double in length."""
    steps = levels.shape[1] - 1
    edges = [steps // 8, steps // 4, steps // 2, steps]
    rises = np.diff(levels[:, edges])
    rates = rises / np.diff(edges)
    clear = (rises.min(axis=1) > 10 * _jitter(levels[:, edges[0] :])) & (rises[:, -1] >= smallest)
    paced = (rates[:, 1:] >= STEADY_SHARE * rates[:, :-1]).all(axis=1)
    even = rates.max(axis=1) <= STAIRCASE_FACTOR * rates.min(axis=1)
    # What rises at most steps has had its test above, and may have failed it by stopping.
    stepwise = (np.diff(levels[:, edges[-2] :]) > rates[:, -1:] / 10).mean(axis=1) < 0.5
    return float(rates.mean()) if (clear & paced & even & stepwise).all() else None


def _jitter(levels: Levels) -> Levels:
    """Each run's deepest fall: a rise that small may well come down again."""
    return np.asarray((np.maximum.accumulate(levels, axis=1) - levels).max(axis=1))


def _rises(levels: Levels, since: int, ignored: float) -> Levels:
    """For each run, whether it sets a clear new record after step `since`."""
    record = levels[:, since:].max(axis=1) - levels[:, since // 2 : since + 1].max(axis=1)
    return np.asarray(record > ignored + _jitter(levels[:, since // 2 :]))


def _creeps(judged: Levels, ignored: float) -> bool:
    """The lows of some run rise from third to third, as when a sawtooth hides a leak."""
    lows = [third.min(axis=1) for third in np.array_split(judged, 3, axis=1)]
    return bool(np.all([later - low > ignored for low, later in pairwise(lows)], axis=0).any())


def _without_one_jump(judged: Levels, ignored: float) -> Levels | None:
    """The levels less each run's largest rise, if that was all and quiet steps came after it."""
    rises = np.diff(judged)
    runs, largest = np.arange(len(rises)), rises.argmax(axis=1)
    too_late = (largest >= rises.shape[1] * 2 // 3) & (rises[runs, largest] > ignored)
    rises[runs, largest] = 0
    rest = np.concatenate([judged[:, :1], judged[:, :1] + rises.cumsum(axis=1)], axis=1)
    return None if too_late.any() or _rises(rest, 0, ignored).any() else rest
