"""Show that a counter leaks: its growth is real, keeps its pace, and has not stopped."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leaklab.verdict.growth.intervals import PRECISION, Mean, rate_of, slowing_of
from leaklab.verdict.growth.series import NOISY_BLOCKS, Series
from leaklab.verdict.model import Shape

# Each window runs from this share of the steps to the last. The second sees rare leaks, and the
# later ones see past a long warm-up.
WINDOWS = (1 / 4, 1 / 16, 1 / 2, 3 / 4)
LEAST_BLOCKS = 6
# The chance that a random walk passes one test of one view. Noise that is bounded passes far
# more rarely, and what passes must still keep its pace.
TAIL = 2e-4
# Growth that is this many times its deepest fall, in so many rises, needs no test.
MIN_RISE_PER_DRAWDOWN, LEAST_EVENTS = 10, 5.5
# The share of its pace that a leak may lose over the whole run, and that it may lose if the run
# is to end early. A logarithm, the slowest way to fill a cache, loses 1.1 to 2.6.
MOST_SLOWING, SETTLED_SLOWING = 0.3, 0.04
# Where growth was much faster at first, the chance of taking a cache for a leak is cut to this,
# and a short window needs more blocks: a few whole entries can be evenly spaced by chance.
TAIL_AFTER_SLOWING, BLOCKS_AFTER_SLOWING = 0.002, 9
# Growth has stopped after a pause this many times longer than any before it.
STOPPED_FACTOR = 3
# A buffer that doubles is between half full and full, so its rate is known to a factor of two.
STAIRCASE_FACTOR = 2


@dataclass(frozen=True)
class Leak:
    shape: Shape
    value: float
    low: float
    high: float
    settled: bool
    """It would be a leak by a much stricter test too."""
    min_steps_to_detect: float
    """The steps that another run needs, if it is to show that it has no such leak."""


@dataclass(frozen=True)
class _Growth:
    window: Series
    view: Series
    slowing: Mean

    @property
    def is_too_uneven_to_tell(self) -> bool:
        least, most = self.slowing.bounds()
        return least <= MOST_SLOWING and most >= 0


def find_leak(series: Series, smallest: float, late_onset_growth: float) -> Leak | None:
    """Find a leak of at least `smallest`. From `late_onset_growth` on, it may have begun late."""
    if np.ptp(series.since_share(1 / 32).y) < smallest:  # most counters, and in every window
        return None
    return _linear(series, smallest, late_onset_growth) or _staircase(series, smallest)


def _linear(series: Series, smallest: float, late_onset_growth: float) -> Leak | None:
    windows = [
        window for window in _windows(series, late_onset_growth) if len(window) > LEAST_BLOCKS
    ]
    # The median of three shaves a sawtooth's teeth, hence the margin.
    earlier_drawdown = 2 * series.since_share(WINDOWS[1]).without_spikes().max_drawdown
    views = [(window, _real_growth(window, smallest, earlier_drawdown)) for window in windows]
    growths = [_Growth(w, view, slowing_of(view, series.end)) for w, view in views if view]
    speeding_up = None
    for growth in growths:
        view, first = growth.view, growths[0]
        if growth.window.span > first.window.span and not first.is_too_uneven_to_tell:
            continue  # a wider window would only add warm-up
        # A burst at the very end is not yet a leak.
        first_half = (view.at(view.x[0] + view.span / 2) - view.y[0]) / view.rise
        if first_half > 0.1 and _is_not_slowing(series, growth, growths):
            if growth.slowing.bounds()[1] >= -MOST_SLOWING:
                return _leak(series, growth)
            if first_half > 0.25:  # it began or sped up within the window
                speeding_up = _leak(series, growth)
    return speeding_up


def _windows(series: Series, late_onset_growth: float) -> list[Series]:
    windows = [series.since_share(share) for share in WINDOWS]
    if (rise := windows[-1].rise) >= late_onset_growth:
        windows.append(series[int(np.flatnonzero(series.y <= series.y[-1] - 0.9 * rise)[-1]) :])
    return windows


def _real_growth(window: Series, smallest: float, earlier_drawdown: float) -> Series | None:
    """The view of the window that shows growth most precisely, if any shows it beyond doubt."""
    calm = window.without_spikes().without_jumps()
    if calm.rise >= max(smallest, earlier_drawdown, MIN_RISE_PER_DRAWDOWN * calm.max_drawdown):
        if _has_stopped(calm):
            return None
        if calm.effective_rises >= LEAST_EVENTS:
            return _since_onset(calm).edges()
    # Within one cycle, a sawtooth is a perfect leak.
    troughs = window.troughs()
    cycles = len(troughs) >= 3 and window.end - troughs.end < window.span / 3
    cycles = cycles and window.max_drawdown > earlier_drawdown / 4
    passing = [
        view
        for view in _views(window)
        if view.rise >= smallest
        and (cycles or view.rise > earlier_drawdown)
        and rate_of(view).bounds(TAIL)[0] > 0
    ]
    return min(passing, key=lambda view: rate_of(view).standard_error, default=None)


def _views(window: Series) -> Iterator[Series]:
    """Under noise, the minima: those of equal blocks, and those of a sawtooth's cycles."""
    if len(window) >= 3 * NOISY_BLOCKS and len(floors := window.floors()) >= LEAST_BLOCKS:
        yield floors
    troughs = window.troughs()
    spread = len(troughs) >= 5 and troughs.span > window.span / 2 and len(troughs.edges()) >= 5
    if spread and window.ceilings(3).rise > troughs.rise / 3:
        yield troughs.edges()


def _has_stopped(window: Series) -> bool:
    rising = window.rising()
    pause = window.end - window.x[rising[-1]]
    never_paused = len(rising) == rising[-1]
    return bool(pause > (0 if never_paused else STOPPED_FACTOR * window.longest_gap()))


def _since_onset(window: Series) -> Series:
    """Without the flat stretch before a leak that begins early in the window."""
    growing = window[window.rising()[0] :]
    waited = window.x[window.rising()[0] - 1] - window.x[0]
    begins = waited > 0 and window.span / 3 > waited > window.longest_gap()
    return growing if begins and len(growing) > LEAST_BLOCKS else window


def _is_not_slowing(series: Series, growth: _Growth, others: list[_Growth]) -> bool:
    """It is not shown to slow down, and is shown to do so less than a filling cache would."""
    view, steps = growth.view, series.end
    bar = as_a_logarithm = _slowing_of_a_logarithm(view, steps)
    # A cache slows alike in every window, though a short one is too noisy to show it.
    for other in others:
        if other.window.span > growth.window.span and other.slowing.bounds()[0] > MOST_SLOWING:
            degree = other.slowing.value / _slowing_of_a_logarithm(other.view, steps)
            bar = min(bar, max(as_a_logarithm * degree / 2, MOST_SLOWING))
    least, most = growth.slowing.bounds()
    # A line gains an eighth as much in the three doublings before the last three.
    start, eighth = series.at(max(steps / 64, 1)), series.at(steps / 8)
    if eighth - start > (series.y[-1] - eighth) / 3:
        most = growth.slowing.bounds(TAIL_AFTER_SLOWING)[1]
        if len(view) <= BLOCKS_AFTER_SLOWING and growth.window.span < steps / 2:
            return False
    return least <= MOST_SLOWING and most < bar


def _slowing_of_a_logarithm(view: Series, steps: float) -> float:
    return slowing_of(Series(view.x, np.log(view.x + 1)), steps).value


def _leak(series: Series, growth: _Growth) -> Leak:
    window, view, slowing = growth.window, growth.view, growth.slowing
    rate = rate_of(view)
    low, high = rate.interval()
    calm = window.without_spikes()
    jumps = (calm.rise - calm.without_jumps().rise) / window.span
    late = window.x[0] > series.end * WINDOWS[0]
    least, most = slowing.bounds()
    settled = not late and least <= SETTLED_SLOWING and most < 2 * MOST_SLOWING
    settled = settled and high - low < 0.3 * rate.value
    steps = series.end if late else 5 * _longest_pause(series, rate.value)
    return Leak("linear", rate.value, max(low, 0), high + jumps, settled, steps)


def _longest_pause(series: Series, rate: float) -> float:
    growing = np.flatnonzero(series.new_highs > rate / 10 * np.diff(series.x))
    # The first step allocates in any program, so it is no sign that the leak has begun.
    growing = growing[growing > 0]
    starts, ends = np.append(0, series.x[growing + 1]), np.append(series.x[growing], series.end)
    return float((ends - starts).max())


def _staircase(series: Series, smallest: float) -> Leak | None:
    """Jumps that are each used up by the next: a buffer that doubles, or a rare regular leak."""
    for share in (1 / 32, 1 / 8):
        window = series.since_share(share).without_spikes()
        new_highs = window.new_highs
        jumps = np.flatnonzero(new_highs > max(new_highs.max() / 20, 4 * window.max_drawdown))
        sizes, places = new_highs[jumps], (window.x[jumps] + window.x[jumps + 1] + 1) / 2
        if len(jumps) < 3 or sizes[-1] < smallest or sizes.sum() < 0.7 * window.rise:
            continue
        gaps = np.diff(places)
        rates = sizes[:-1] / gaps
        doubles = bool((sizes[1:] >= 1.2 * sizes[:-1]).all())
        even = rates.max() <= (STAIRCASE_FACTOR if doubles else 1.25) * rates.min()
        paced = rates[-1] >= 0.8 * np.median(rates) and sizes[-1] >= 0.8 * sizes[-2]
        overdue = series.end - places[-1] > 1.15 * sizes[-1] / rates[-1]
        # What rises at most samples has had its test, and may have failed it by stopping.
        stepwise = np.diff(jumps)[-1] > 1 and places[-1] - places[0] > series.end / 3
        # Three late one-time jumps can line up by chance, but hardly with sizes in one ratio.
        enough = len(jumps) >= 4 or (doubles and 0.85 < sizes[1] ** 2 / sizes[0] / sizes[2] < 1.15)
        if even and paced and stepwise and enough and not overdue:
            rate = float(sizes[:-1].sum() / gaps.sum())
            factor = STAIRCASE_FACTOR if doubles else 1 + PRECISION
            low, high = min(rate / factor, rates.min()), max(rate * factor, rates.max())
            settled = len(jumps) >= 4 and places[-1] > 0.8 * series.end
            return Leak("staircase", rate, low, high, bool(settled), series.end)
    return None
