"""The judge's standard pieces with none of its other rules, to show what those rules are worth.

Block minima, a change point by least squares, a t test on batch means, a line against a saturating
curve, and an equivalence test.
"""

import numpy as np

from leaklab.verdict.growth.intervals import rate_of, slowing_of
from leaklab.verdict.growth.leaks import LEAST_BLOCKS, MOST_SLOWING, TAIL, Leak
from leaklab.verdict.growth.plateaus import Plateau
from leaklab.verdict.growth.series import Series

BLOCKS = 32


def _last_segment(series: Series) -> Series:
    """The block minima after the best change of slope, if that lowers Schwarz's criterion."""
    blocks = [*series.since(1).blocks(BLOCKS)]
    lowest = [block[len(block) - 1 - int(block.y[::-1].argmin()) :] for block in blocks]
    minima = Series(np.array([b.x[0] for b in lowest]), np.array([b.y[0] for b in lowest]))
    count = len(minima)

    def cost(start: int) -> float:
        parts = [part for part in (minima[:start], minima[start:]) if len(part) > 2]
        lines = [np.polynomial.Polynomial.fit(part.x, part.y, 1) for part in parts]
        squares = sum(((f(p.x) - p.y) ** 2).sum() for f, p in zip(lines, parts, strict=True))
        return float(count * np.log(squares / count + 1) + 3 * bool(start) * np.log(count))

    start = min(range(max(min(count * 3 // 4, count - LEAST_BLOCKS), 1)), key=cost)
    return minima[max(start, min(count // 4, count - LEAST_BLOCKS), 0) :].edges()


def find_leak(series: Series, smallest: float, late_onset_growth: float) -> Leak | None:
    segment = _last_segment(series)
    if len(segment) < 4 or segment.rise < smallest or rate_of(segment).bounds(TAIL)[0] <= 0:
        return None
    least, most = slowing_of(segment, series.end).bounds()
    logarithm = slowing_of(Series(segment.x, np.log(segment.x + 1)), series.end).value
    if least > MOST_SLOWING or most >= logarithm:
        return None
    rate = rate_of(segment)
    return Leak("linear", rate.value, *rate.interval(), True, segment.x[0])


def find_plateau(
    series: Series, smallest: float, ignored: float, negligible_rate: float
) -> Plateau | None:
    segment = _last_segment(series)
    if len(segment) < 4:
        return None
    rate = rate_of(segment)
    margin = (ignored + series.since(segment.x[0]).max_drawdown) / segment.span
    if rate.value <= margin and rate.bounds(0.05)[1] <= 2 * margin:
        return Plateau("flat", rate, max(rate.bounds()[1], 0) + smallest / segment.span, True)
    logarithm = slowing_of(Series(segment.x, np.log(segment.x + 1)), series.end).value
    if segment.rise > 0 and slowing_of(segment, series.end).bounds()[0] > logarithm / 2:
        return Plateau("levels-off", rate, rate.bounds()[1])
    return None
