"""Judge whether one counter grows without bound. Both a leak and its absence must be shown."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.verdict.growth.intervals import Mean, mean_of, slowing_of
from leaklab.verdict.growth.leaks import find_leak
from leaklab.verdict.growth.plateaus import drift_of, find_plateau
from leaklab.verdict.growth.series import Series
from leaklab.verdict.model import Estimate, Shape, Trend

# With the first quarter left out as warm-up, fewer samples give too few blocks for an interval.
MIN_STEPS = 8


@dataclasses.dataclass(frozen=True)
class _Sizes:
    smallest: float
    """The least growth that is called a leak."""
    ignored: float
    """The most growth that is put down to settling in."""
    late_onset_growth: float
    """Growth that counts even if it began just before the end."""
    negligible_rate: float = 0
    """A pace so far below one allocation a step that slowing down to it counts as an end."""


_HANDLES = _Sizes(3, 0, 64)
_EXACT = _Sizes(1024, 4096, 2**29, 2)
# Pages come and go with stacks, arenas and copy-on-write.
_PAGES = _Sizes(2**18, 2**18, 2**29)
_SIZES = {
    "heap_bytes": _EXACT,
    "python_bytes": _EXACT,
    "other_mapped_bytes": _Sizes(4096, 4096, 2**29),
    "gpu_allocated_bytes": _EXACT,
    "arrow_bytes": _EXACT,
    "python_blocks": _Sizes(16, 64, 2**23),
    "uncollected_bytes": _EXACT,
    "shared_bytes": _Sizes(3 * 4096, 4096, 2**29),
    # The driver hands out device memory in pages of 2 MiB.
    "gpu_other_bytes": _Sizes(2**22, 2**21, 2**29),
    "file_mappings": _Sizes(6, 0, 2**10),
}


def judge_counter(counter: str, runs: Sequence[Series], measurement_error: float = 0) -> Trend:
    """Judge each run, which has over MIN_STEPS samples from set-up on, and pool the trends.

    Runs are never averaged first: one late jump in each, at different steps, would make a slope.
    A rise of up to `error` may come from the measurement.
    """
    trends = [_judge_run(counter, series, measurement_error) for series in runs]
    leaks = [trend for trend in trends if trend.verdict == "leak"]
    clean = [trend for trend in trends if trend.verdict == "no-leak"]
    if len(clean) == len(trends):
        return _pooled(clean)
    if 2 * len(leaks) >= len(trends) and not clean:
        return _pooled(leaks)
    shape: Shape = next((t.shape for t in trends if t.verdict == "inconclusive"), "irregular")
    return dataclasses.replace(_pooled(trends), verdict="inconclusive", shape=shape)


def _judge_run(counter: str, series: Series, measurement_error: float) -> Trend:
    unit = COUNTERS[counter].unit
    sizes = _SIZES.get(counter, _PAGES if unit == "bytes" else _HANDLES)
    if measurement_error > sizes.smallest:
        sizes = dataclasses.replace(
            sizes, smallest=measurement_error, ignored=max(measurement_error, sizes.ignored)
        )

    def estimate(rate: Mean) -> Estimate:
        return Estimate(rate.value, *rate.bounds(), unit)

    if not series.y.any():  # such as the memory of children, where there are none
        detectable = sizes.smallest / series.end if unit == "count" else 0
        return Trend(counter, "no-leak", "flat", Estimate(0, 0, 0, unit), detectable, settled=True)
    if leak := find_leak(series, sizes.smallest, sizes.late_onset_growth):
        rate = Estimate(leak.value, leak.low, leak.high, unit)
        steps = min(leak.min_steps_to_detect, series.end * 3 / 4)
        return Trend(counter, "leak", leak.shape, rate, leak.high, leak.settled, steps)
    if plateau := find_plateau(series, sizes.smallest, sizes.ignored, sizes.negligible_rate):
        late = series.since_share(1 / 2)
        ended = plateau.shape == "levels-off" and late.rise > sizes.ignored + late.max_drawdown
        rate = estimate(plateau.rate)
        trend = Trend(counter, "no-leak", plateau.shape, rate, plateau.detectable, plateau.settled)
        return dataclasses.replace(trend, ended_late=ended)
    judged = series.since_share(1 / 4)
    rate = estimate(drift_of(judged))
    smooth = judged.rise > 4 * judged.max_drawdown and judged.effective_rises >= 4
    smooth = smooth and len(judged.edges()) > 3
    slows = smooth and slowing_of(judged.edges(), series.end).value > 0
    return Trend(counter, "inconclusive", "slowing" if slows else "irregular", rate, rate.high)


def _pooled(trends: Sequence[Trend]) -> Trend:
    """Repeats are near copies, so they do not narrow an interval. What they differ by widens it."""
    values, lows, highs = np.array([(t.rate.value, t.rate.low, t.rate.high) for t in trends]).T
    value = float(values.mean())
    between = mean_of(values).bounds()[1] - value if len(trends) > 1 else 0
    # With two runs t is 12.7, which says more about the count than about the runs.
    between = min(between, 2 * float(np.ptp(values)))
    below, above = (
        float(np.hypot(side.mean(), between)) for side in (values - lows, highs - values)
    )
    first = next((trend for trend in trends if trend.shape != "flat"), trends[0])
    low = max(value - below, 0) if first.verdict == "leak" else value - below
    if first.verdict == "leak" and lows.min() > 0:
        # As a factor, so that two leaks far apart do not pool to one that may be none.
        low = value / float(np.exp(np.hypot(np.log(value / lows.mean()), between / value)))
    return dataclasses.replace(
        first,
        rate=Estimate(value, low, value + above, first.rate.unit),
        detectable=max(trend.detectable for trend in trends),
        settled=all(trend.settled for trend in trends),
        min_steps_to_detect=max(trend.min_steps_to_detect for trend in trends),
    )
