"""Show that a counter does not leak: it is level, has levelled off, or is levelling off."""

from dataclasses import dataclass

import numpy as np

from leaklab.verdict.growth.intervals import Mean, rate_of, slope_of, slowing_of
from leaklab.verdict.growth.leaks import MOST_SLOWING
from leaklab.verdict.growth.series import NOISY_BLOCKS, Series
from leaklab.verdict.model import Shape

# Growth is over after a pause this many times longer than any before it, or if it ended within
# this share of the run. A buffer that doubles pauses for half of the run at most.
OVER_FACTOR, EARLY_SHARE = 4, 1 / 3
# A drift of so many standard errors is too weak to call a leak, and too strong to rule one out.
SUSPECT_T = 3.5
# From one doubling of the steps to the next, a logarithm rises by the same amount and a square
# root by 1.41 times as much. In the last quarter, they keep 71% and 84% of the pace before.
MOST_GAIN, MOST_LATE_PACE = 1.25, 0.78
LEAST_STEPS_TO_FADE, LEAST_RISES = 64, 12


@dataclass(frozen=True)
class Plateau:
    shape: Shape
    rate: Mean
    detectable: float
    settled: bool = False
    """It no longer grows at all, and has not for most of the run."""


def find_plateau(
    series: Series, smallest: float, ignored: float, negligible_rate: float
) -> Plateau | None:
    """Find a plateau. A rise up to `ignored`, or slowing to `negligible_rate`, is settling."""
    judged, wide = series.since_share(1 / 4), series.since_share(1 / 16)
    # Its own falls say how far a level wanders with no leak.
    slack = ignored + series.since_share(1 / 8).max_drawdown
    stop = float(series.x[np.argmax(series.y >= wide.y.max() - slack)])
    quiet = series.since(max(stop, judged.x[0]))
    if len(quiet) < 4:
        quiet = judged
    grows = _sets_new_high(series, 1 / 4, slack) and not _has_ended(wide, stop)
    if grows or _has_drift(quiet, ignored):
        rate, late = drift_of(series.since_share(3 / 4)), series.since_share(1 / 2)
        left = max(rate.bounds()[1], late.rise / late.span)
        fades = _is_saturating(series, ignored) or (
            left <= negligible_rate and (_slows(wide) or _slows(judged))
        )
        # The records of plain noise fade too.
        if fades and (grows or judged.rise > 2 * judged.max_drawdown):
            return Plateau("levels-off", rate, left + smallest / judged.span)
        return None
    rate = drift_of(quiet)
    detectable = max(rate.bounds()[1], 0) + smallest / quiet.span
    if _sets_new_high(series, 1 / 16, slack) and wide.effective_rises < 3:
        # One jump is no leak, but it is also all that would show of a leak that is this rare.
        return Plateau("jump", rate, max(detectable, wide.new_highs.max() / series.end))
    warmed = series.y.max() - series.y[:2].max() > slack
    return Plateau("levels-off" if warmed else "flat", rate, detectable, settled=True)


def drift_of(window: Series) -> Mean:
    """Return the growth per step, by the view that bounds it most closely."""
    views = [window.edges()]
    if len(window) >= 3 * NOISY_BLOCKS and window.max_drawdown:
        views = [window.floors(), window.medians()]
    rates = [rate_of(view) for view in views if len(view) >= 3]
    whole = Mean(window.rise / window.span, window.max_drawdown / window.span, 1)
    return min(rates, key=lambda rate: rate.standard_error, default=whole)


def _sets_new_high(series: Series, share: float, slack: float) -> bool:
    window, context = series.since_share(share), series.since_share(share / 2)
    return bool(window.y.max() - context.y[: len(context) - len(window) + 1].max() > slack)


def _has_ended(window: Series, stop: float) -> bool:
    growing = window[: int(np.searchsorted(window.x, stop, "right"))]
    if stop <= EARLY_SHARE * window.end or len(growing) < 2:
        return True
    pause = window.end - stop
    return pause >= max(window.end / 4, OVER_FACTOR * growing.longest_gap())


def _has_drift(window: Series, ignored: float) -> bool:
    """Its level drifts up within its own noise, as when a sawtooth hides a leak."""
    if not np.ptp(window.y):
        return False
    lows, highs = np.diff(window.floors(3).y), np.diff(window.ceilings(3).y)
    if len(lows) == 2 and min(*lows, *highs) > ignored and lows.max() < 3 * lows.min():
        return True
    for view in (window.floors(), window.medians()):
        if len(view) >= 4:
            slope = slope_of(view)
            drifts = (
                slope.value > SUSPECT_T * slope.standard_error and slope.value * view.span > ignored
            )
            # Part of a long cycle drifts too, but does not lift its highs.
            if drifts and window.ceilings(2).rise > 0:
                return True
    return False


def _slows(window: Series) -> bool:
    return (
        window.effective_rises >= LEAST_RISES
        and window.rise > 4 * window.max_drawdown
        and slowing_of(window.edges(), window.end).bounds()[0] > MOST_SLOWING
    )


def _is_saturating(series: Series, ignored: float) -> bool:
    """It still grows, but like a cache that fills ever more slowly."""
    if series.end < LEAST_STEPS_TO_FADE:
        return False
    top = Series(series.x, np.maximum.accumulate(series.y))
    early, middle, third, last = np.diff([top.at(series.end * n / 8) for n in (1, 2, 4, 6, 8)])
    late = third + last
    if late + middle <= ignored:
        return False  # it grows below an earlier peak
    if _is_logarithmic(top):
        return True
    return bool(
        top.since_share(1 / 8).effective_rises >= LEAST_RISES
        and middle <= MOST_GAIN * early
        and late <= MOST_GAIN * middle
        and last <= MOST_LATE_PACE * third
    )


def _is_logarithmic(top: Series) -> bool:
    """It gains about as much each time the steps grow fourfold. This needs few rises to show."""
    *earlier, last = np.diff([top.at(top.end / 4**power) for power in (4, 3, 2, 1, 0)])
    alike = last / 4 <= min(earlier) and max(earlier) <= 4 * last
    return bool(top.end >= 4**4 and alike and last <= 1.5 * np.mean(earlier))
