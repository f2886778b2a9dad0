"""Judge one counter in all runs of an arm. Both steady growth and its absence must be shown."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.shapes import fit
from leaklab.verdict.intervals import mean_of
from leaklab.verdict.model import GROWING, LEVEL, Estimate, Shape, Trend

# With the first quarter left out as warm-up, fewer samples give too few slopes for an interval.
MIN_STEPS = 8

# The precision of a counter is the most that it moves in a program that keeps nothing. Allocators
# count to the byte, and only free lists blur that. Pages come and go with stacks, arenas and
# copy-on-write, and the GPU's driver hands out 2 MiB at a time.
EXACT_BYTES, PAGES_BYTES = 2**12, 2**18
_PRECISIONS = {
    **dict.fromkeys(("heap_bytes", "python_bytes", "arrow_bytes"), EXACT_BYTES),
    **dict.fromkeys(("other_mapped_bytes", "uncollected_bytes", "shared_bytes"), EXACT_BYTES),
    **{"gpu_allocated_bytes": EXACT_BYTES, "gpu_other_bytes": 2**21, "python_blocks": 64},
}
# This much for each step is within the margin too: a sixteenth of the smallest object.
NEGLIGIBLE_BYTES = 1


def judge_counter(
    counter: str, runs: Sequence[Series], precision: float | None = None, error: float = 0
) -> Trend:
    """Judge each run, and pool the trends. A rise up to `error` may be the measurement's.

    A `precision` is that of a curve that another tool has recorded.
    Runs are never averaged first: one late jump in each, at different steps, would make a slope.
    """
    unit = COUNTERS[counter].unit
    if precision is None:
        precision = _PRECISIONS.get(counter, PAGES_BYTES if unit == "bytes" else 0)
    else:
        error = max(precision, error)
    if counter == "child_memory_bytes":  # a leak first fills the pages that a child has already
        error = max(precision, error)
    trends = [_judge_run(counter, series, max(precision, error), error) for series in runs]
    leaks = [trend for trend in trends if trend.verdict == "leak"]
    clean = [trend for trend in trends if trend.verdict == "no-leak"]
    if len(clean) == len(trends):
        return _pooled(clean)
    if 2 * len(leaks) >= len(trends) and not clean:
        return _pooled(leaks)
    shape: Shape = next((t.shape for t in trends if t.verdict == "inconclusive"), "irregular")
    return dataclasses.replace(_pooled(trends), verdict="inconclusive", shape=shape)


def _judge_run(counter: str, series: Series, precision: float, error: float) -> Trend:
    unit = COUNTERS[counter].unit
    least = (unit == "count") / series.since_share(1 / 4).span  # no handle leaks in part
    if not series.y.any():  # such as the memory of children, where there are none
        return Trend(counter, "no-leak", "flat", Estimate(0, 0, 0, unit), least, settled=True)
    found = fit(series, precision, NEGLIGIBLE_BYTES * (unit == "bytes"))
    rate = Estimate(found.value, found.low, max(found.high, found.value), unit)
    if found.shape in GROWING:
        is_narrow = rate.high - rate.low < rate.value / 3
        steps = found.min_steps_to_detect
        return Trend(counter, "leak", found.shape, rate, rate.high, is_narrow, steps)
    if found.shape in LEVEL:
        detectable, settled = max(rate.high + error / series.span, least), found.shape != "jump"
        return Trend(
            counter, "no-leak", found.shape, rate, detectable, settled, ended_late=found.ended_late
        )
    return Trend(counter, "inconclusive", found.shape, rate, rate.high)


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
