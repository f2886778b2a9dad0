"""Tell the shape of one curve: it grows steadily, it is level, or neither can be shown.

docs/concepts/method.md has each rule, with its error rate.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leaklab.verdict.growth.series import Floats, Series
from leaklab.verdict.intervals import PRECISION, Mean, trimmed_mean_of
from leaklab.verdict.model import Shape

# Each window runs from this share of the steps to the last. What comes before it may be warm-up.
WINDOWS = (1 / 4, 1 / 2, 3 / 4)
# From this share on, what the curve did says how it comes and goes.
HISTORY = 1 / 16
BLOCKS, LEAST_SLOPES = 13, 6
# The chance that a random walk passes the test for growth in one window.
ALPHA = 0.001
# Growth must be this many times what has come and gone before.
CYCLE_FACTOR = 1.5
# Growth slows if its pace goes with a lower power of the step. A logarithm has -1, and a line 0.
SLOWING_POWER = -0.25
# Growth under this share of its rate is a pause, and it has stopped after one that is so many times
# longer than any before. Another run rules a leak out in the third number of its pauses.
IDLE_SHARE, PAUSE_FACTOR, PAUSES_TO_DETECT = 0.1, 3, 5
# The margin of a level curve is its precision and this many times its noise.
NOISE_FACTOR = 3
# A buffer that doubles is between half full and full, so its rate is known to a factor of two.
STAIRCASE_FACTOR = 2
# A staircase has so many jumps, and two of its figures are alike within this factor.
JUMPS, ALIKE = 4, 1.2


@dataclass(frozen=True)
class Fit:
    shape: Shape
    value: float
    low: float
    high: float
    """For a level curve, the growth per step that it rules out."""
    min_steps_to_detect: float = 0
    ended_late: bool = False


@dataclass(frozen=True)
class _Window:
    whole: Series
    start: float
    is_short: bool
    history: Series
    """The floor of each block, back to before the window."""

    @classmethod
    def of(cls, series: Series, share: float) -> "_Window":
        start = series.since_share(share).x[0]
        width = (series.end - start) / BLOCKS * (1 + 1e-9)
        return cls(
            series, start, share > WINDOWS[0], series.since_share(HISTORY).floors(width, start)
        )

    @cached_property
    def floors(self) -> Series:
        return self.history[int(np.searchsorted(self.history.x, self.start)) :]

    @cached_property
    def rate(self) -> Mean:
        return trimmed_mean_of(self.floors.slopes)

    def moves(self, direction: int, precision: float) -> bool:
        """Test whether the floors rise (1) or fall (-1), and by more than rounding could."""
        slopes, rate = direction * self.floors.slopes, self.rate
        if len(slopes) < LEAST_SLOPES or direction * rate.value * self.floors.span < precision / 4:
            return False
        by_signs = slopes.min() > 0 and 2.0 ** -len(slopes) < ALPHA
        return bool(by_signs or min(direction * bound for bound in rate.bounds(ALPHA)) > 0)


def fit(series: Series, precision: float, negligible_rate: float = 0) -> Fit:
    """Apply the rules in their order. `precision` is the most that a level moves by itself."""
    widest, *shorter = (_Window.of(series, share) for share in WINDOWS)
    windows = [widest, *(window for window in shorter if len(window.floors) > 2)]
    fits = itertools.chain(
        (_line(window, precision, negligible_rate) for window in windows),
        [_staircase(series, precision)],
        (_level(window, precision, negligible_rate) for window in windows),
    )
    if found := next(filter(None, fits), None):
        return found
    floors, rate = widest.floors, widest.rate
    shape: Shape = "irregular"
    if windows[-1].moves(-1, precision) or widest.moves(-1, precision):
        shape = "draining"
    elif widest.moves(1, precision) and floors.rise > widest.history.prominence:
        shape = "slowing"
    low, high = rate.bounds()
    return Fit(shape, rate.value, low, max(high, floors.run_up / floors.span))


def _line(window: _Window, precision: float, negligible_rate: float) -> Fit | None:
    floors, rate, whole = window.floors, window.rate, window.whole.since(1)
    # Within one cycle, a sawtooth is a perfect line.
    if not window.moves(1, precision) or floors.run_up <= CYCLE_FACTOR * window.history.prominence:
        return None
    if _slows(window) or _has_stopped(window) or (window.is_short and rate.value < negligible_rate):
        return None
    low, high = rate.interval()
    low = max(low, float(floors.slopes.min()) * (1 - PRECISION), 0)
    is_idle = whole.new_highs <= IDLE_SHARE * rate.value * np.diff(whole.x)
    pause = np.bincount(np.cumsum(~is_idle), np.diff(whole.x) * is_idle).max()
    steps = min(whole.end if window.is_short else PAUSES_TO_DETECT * pause, whole.end * WINDOWS[-1])
    # The jumps that were trimmed may be a rare leak, so they widen the interval.
    return Fit("linear", rate.value, low, max(high, floors.rise / floors.span), steps)


def _slows(window: _Window) -> bool:
    """A curve that was faster just before the window must show that it no longer slows."""
    floors, history = window.floors, window.history
    earlier, later = (trimmed_mean_of(half) for half in np.array_split(floors.slopes, 2))
    first_middle, second_middle = np.quantile(floors.x, [1 / 4, 3 / 4])
    least = earlier.value * (second_middle / first_middle) ** SLOWING_POWER
    doubt = 2 * float(np.hypot(earlier.standard_error, later.standard_error))
    before = history[: len(history) - len(floors) + 1].since(window.start / 2)
    was_faster = before.rise > CYCLE_FACTOR * window.rate.value * before.span + history.noise
    return bool(later.value + (-doubt if window.is_short or was_faster else doubt) < least)


def _has_stopped(window: _Window) -> bool:
    samples = window.whole.since(window.start)
    rises = samples.rises(IDLE_SHARE * window.rate.value)
    pause = samples.end - rises[-1] if len(rises) else samples.span
    is_long = pause >= PAUSE_FACTOR * _longest_gap(samples, rises)
    return is_long and samples.max_drawdown < samples.rise


def _longest_gap(series: Series, rises: Floats) -> float:
    """Between two rises, which is at least as long as the samples at a rise are apart."""
    spacing = rises - series.x[np.searchsorted(series.x, rises) - 1]
    return float(np.append(np.diff(rises), spacing).max(initial=0))


def _staircase(series: Series, precision: float) -> Fit | None:
    """The last jumps are each used up by the next: a buffer that doubles, or a rare leak."""
    window = series.since_share(HISTORY / 2)
    highs = window.new_highs
    at = np.flatnonzero(highs > max(highs.max() / 2**JUMPS, window.prominence))[-JUMPS:]
    if len(at) < JUMPS - 1 or highs[at[-1]] < precision / 4 or at[-1] - at[-2] == 1:
        return None
    sizes, places = highs[at], (window.x[at] + window.x[at + 1] + 1) / 2
    rates, ratios = sizes[:-1] / np.diff(places), sizes[1:] / sizes[:-1]
    doubles = sizes[-1] > STAIRCASE_FACTOR * sizes[0]
    is_even = rates.max() <= STAIRCASE_FACTOR * rates.min() and ALIKE * sizes[-1] >= sizes.max()
    is_overdue = (series.end - places[-1]) * rates.min() > ALIKE * sizes[-1]
    # Three one-time jumps can line up by chance, but hardly with sizes in one ratio.
    has_enough = len(at) == JUMPS or (doubles and ratios.max() < ALIKE * ratios.min())
    if is_overdue or not (is_even and has_enough and sizes.sum() >= window.rise / 2):
        return None
    rate = float(sizes[:-1].sum() / (places[-1] - places[0]))
    factor = STAIRCASE_FACTOR if doubles else 1 + PRECISION
    low, high = min(rate / factor, rates.min()), max(rate * factor, rates.max())
    return Fit("staircase", rate, low, high, series.end * WINDOWS[-1])


def _level(window: _Window, precision: float, negligible_rate: float) -> Fit | None:
    """An equivalence test. The margin comes from the precision and the falls, never from a rise."""
    series, floors, history = window.whole, window.floors, window.history
    noise = history.since_share(WINDOWS[0]).noise
    quiet_margin = precision + negligible_rate * floors.span
    margin = quiet_margin + NOISE_FACTOR * noise
    # A fall can hide a leak of its own size, so only one is left out: that of a freed buffer.
    moves = np.diff(floors.y, prepend=floors.y[0])
    moves[moves.argmin()] = moves.min() if moves.min() >= -2 * noise else np.median(moves)
    kept = Series(floors.x, moves.cumsum())
    # The last block's floor does not show what has just begun.
    ceiling = floors.y.max() + margin + NOISE_FACTOR * series.since_share(HISTORY).prominence
    if max(kept.run_up, kept.max_drawdown) > margin or series.y[-1] > ceiling:
        return None
    if window.moves(1, 4 * quiet_margin) or _drifts(window, precision):
        return None
    jumps = history.x[1:][history.new_highs > precision + NOISE_FACTOR * noise]
    # After a late jump, the pause must be too long for a leak that comes in jumps.
    needed = PAUSE_FACTOR * np.diff(jumps).max(initial=0)
    if len(jumps) and series.end / PAUSE_FACTOR < jumps[-1] > series.end - needed:
        return None
    resolution = (kept.run_up + 2 * noise + precision / 4) / floors.span
    shape: Shape = "levels-off" if series.y[-1] - series.y[:2].max() > margin else "flat"
    if 0 < len(jumps) <= 2 and history.new_highs.max() > history.run_up / 3:
        # One jump is no leak, but it is also all that would show of a leak that is this rare.
        shape, resolution = "jump", max(resolution, history.new_highs.max() / series.end)
    ended_late = shape == "levels-off" and len(jumps) > 0 and jumps[-1] > series.end / 2
    return Fit(shape, window.rate.value, window.rate.bounds()[0], resolution, 0, ended_late)


def _drifts(window: _Window, precision: float) -> bool:
    """Both its lows and its highs climb evenly, as when a sawtooth hides a leak."""
    views = (window.whole.since(window.start), window.whole.since_share(WINDOWS[0]))
    samples = next((view for view in views if len(view) > 1.5 * BLOCKS), None)
    if samples is None:
        return False
    thirds = np.array_split(samples.y, 3)
    lows, highs = np.diff([[part.min(), part.max()] for part in thirds], axis=0).T
    return bool(lows.max() < NOISE_FACTOR * lows.min() and min(*lows, *highs) > precision)
