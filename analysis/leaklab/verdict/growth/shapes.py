"""Tell the shape of one curve: it grows steadily, it is level, or neither can be shown.

docs/concepts/method.md has each rule, with its error rate.
"""

from dataclasses import dataclass

import numpy as np

from leaklab.verdict.growth.intervals import PRECISION, Mean, trimmed_mean_of
from leaklab.verdict.growth.series import Floats, Series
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
# Growth has stopped after a pause this many times longer than any before it.
PAUSE_FACTOR = 3
# The margin of a level curve is its precision and this many times its noise.
NOISE_FACTOR = 3
# A buffer that doubles is between half full and full, so its rate is known to a factor of two.
STAIRCASE_FACTOR = 2


@dataclass(frozen=True)
class Fit:
    shape: Shape
    value: float
    low: float
    high: float
    """For a level curve, the growth per step that it rules out."""
    min_steps_to_detect: float = 0


@dataclass(frozen=True)
class _Window:
    whole: Series
    start: float
    history: Series
    """The floor of each block, back to before the window."""

    @classmethod
    def of(cls, series: Series, share: float) -> "_Window":
        start = series.since_share(share).x[0]
        width = (series.end - start) / BLOCKS * (1 + 1e-9)
        return cls(series, start, series.since_share(HISTORY).floors(width, start))

    @property
    def floors(self) -> Series:
        return self.history[int(np.searchsorted(self.history.x, self.start)) :]

    @property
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
    windows = [_Window.of(series, share) for share in WINDOWS]
    windows = [window for window in windows if len(window.floors) > 2] or windows[:1]
    found = next(
        filter(None, (_line(w, precision, w is windows[0], negligible_rate) for w in windows)), None
    )
    found = found or _staircase(series, precision)
    found = found or next(
        filter(None, (_level(w, precision, negligible_rate) for w in windows)), None
    )
    if found:
        return found
    first = windows[0]
    shape: Shape = "irregular"
    if windows[-1].moves(-1, precision) or first.moves(-1, precision):
        shape = "draining"
    elif first.moves(1, precision) and first.floors.rise > first.history.prominence:
        shape = "slowing"
    low, high = first.rate.bounds()
    return Fit(shape, first.rate.value, low, max(high, first.floors.run_up / first.floors.span))


def _line(window: _Window, precision: float, is_widest: bool, negligible_rate: float) -> Fit | None:
    floors, rate, samples = window.floors, window.rate, window.whole.since(window.start)
    # Within one cycle, a sawtooth is a perfect line.
    if not window.moves(1, precision) or floors.run_up <= CYCLE_FACTOR * window.history.prominence:
        return None
    if rate.value < negligible_rate and not is_widest:
        return None
    # A curve that has slowed before the window must show that it no longer does.
    earlier, later = (trimmed_mean_of(half) for half in np.array_split(floors.slopes, 2))
    middles = np.quantile(floors.x, [1 / 4, 3 / 4])
    least = earlier.value * (middles[1] / middles[0]) ** SLOWING_POWER
    doubt = 2 * float(np.hypot(earlier.standard_error, later.standard_error))
    before = window.history[: len(window.history) - len(floors) + 1]
    has_slowed = (
        not is_widest
        or before.rise > CYCLE_FACTOR * rate.value * before.span + window.history.noise
    )
    if later.value + (-doubt / 2 if has_slowed else doubt) < least:
        return None
    rises = samples.rises(rate.value / 10)
    pause = samples.end - rises[-1] if len(rises) else samples.span
    if samples.max_drawdown < samples.rise and pause >= PAUSE_FACTOR * _longest_gap(samples, rises):
        return None
    low, high = rate.interval()
    # Another run rules out this leak in five times its longest pause, or its wait to begin.
    whole = window.whole.since(1)
    is_idle = whole.new_highs <= rate.value / 10 * np.diff(whole.x)
    wait = np.bincount(np.cumsum(~is_idle), np.diff(whole.x) * is_idle).max()
    wait = wait if is_widest else whole.end
    low, high = (
        max(low, float(floors.slopes.min()) * (1 - PRECISION)),
        max(high, floors.rise / floors.span),
    )
    return Fit("linear", rate.value, max(low, 0), high, min(5 * wait, window.whole.end * 3 / 4))


def _longest_gap(series: Series, rises: Floats) -> float:
    """Between two rises, which is at least as long as the samples at a rise are apart."""
    spacing = rises - series.x[np.searchsorted(series.x, rises) - 1]
    return float(np.append(np.diff(rises), spacing).max(initial=0))


def _staircase(series: Series, precision: float) -> Fit | None:
    """Jumps that are each used up by the next: a buffer that doubles, or a rare regular leak."""
    window = series.since_share(HISTORY / 2)
    highs = window.new_highs
    at = np.flatnonzero(highs > max(highs.max() / 20, window.prominence))[-4:]
    if len(at) < 3 or highs[at[-1]] < precision / 4 or at[-1] - at[-2] == 1:
        return None
    sizes, places = highs[at], (window.x[at] + window.x[at + 1] + 1) / 2
    rates = sizes[:-1] / np.diff(places)
    is_even = rates.max() <= STAIRCASE_FACTOR * rates.min() and sizes[-1] >= 0.8 * sizes[:-1].max()
    is_overdue = (series.end - places[-1]) * rates.min() > 1.15 * sizes[-1]
    if not is_even or is_overdue or sizes.sum() < window.rise / 2:
        return None
    doubles = sizes[-1] > STAIRCASE_FACTOR * sizes[0]
    # Three one-time jumps can line up by chance, but hardly with sizes in one ratio.
    if len(at) == 3 and not (doubles and abs(sizes[1] ** 2 / sizes[0] / sizes[2] - 1) < 0.15):
        return None
    rate = float(sizes[:-1].sum() / (places[-1] - places[0]))
    factor = STAIRCASE_FACTOR if doubles else 1 + PRECISION
    low, high = min(rate / factor, rates.min()), max(rate * factor, rates.max())
    return Fit("staircase", rate, low, high, series.end * 3 / 4)


def _level(window: _Window, precision: float, negligible_rate: float) -> Fit | None:
    """An equivalence test. The margin comes from the precision and the falls, never from a rise."""
    series, floors, history = window.whole, window.floors, window.history
    noise = history.since_share(WINDOWS[0]).noise
    margin = precision + NOISE_FACTOR * noise + negligible_rate * floors.span
    # A fall can hide a leak of its own size, so only one is allowed: that of a freed buffer.
    moves = np.diff(floors.y, prepend=floors.y[0])
    moves[moves.argmin()] = 0
    if max(floors.run_up, Series(floors.x, moves.cumsum()).max_drawdown) > margin:
        return None
    if window.moves(1, 4 * (margin - NOISE_FACTOR * noise)) or _drifts(
        series.since(window.start), precision
    ):
        return None
    # The last block's floor does not show what has just begun.
    if (
        series.y[-1]
        > floors.y.max() + margin + NOISE_FACTOR * series.since_share(HISTORY).prominence
    ):
        return None
    resolution = (floors.run_up + 2 * noise + precision / 4) / floors.span
    steps = history.x[1:][history.new_highs > precision + NOISE_FACTOR * noise]
    shape: Shape = "levels-off" if series.y[-1] - series.y[:2].max() > margin else "flat"
    if len(steps) and steps[-1] > series.end / 3:
        # The pause must be too long for a leak that comes in jumps.
        if series.end - steps[-1] < PAUSE_FACTOR * np.diff(steps).max(initial=0):
            return None
    if 0 < len(steps) <= 2 and history.new_highs.max() > history.run_up / 3:
        # One jump is no leak, but it is also all that would show of a leak that is this rare.
        shape, resolution = "jump", max(resolution, history.new_highs.max() / series.end)
    rate = window.rate
    return Fit(shape, rate.value, rate.bounds()[0], resolution)


def _drifts(samples: Series, precision: float) -> bool:
    """Both its lows and its highs climb evenly, as when a sawtooth hides a leak."""
    thirds = np.array_split(samples.y, 3)
    lows, highs = np.diff([[part.min(), part.max()] for part in thirds], axis=0).T
    is_even = lows.max() < NOISE_FACTOR * lows.min()
    return bool(len(samples) >= 2 * BLOCKS and is_even and min(*lows, *highs) > precision)
