"""Cut a recorded curve where its process was restarted. Each piece is then a run."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from leaklab.curves.model import Curve
from leaklab.errors import InputError
from leaklab.verdict.growth.series import Floats, Series
from leaklab.verdict.growth.trend import MIN_STEPS

# A restart gives back this share of all growth at once, and is this many times the usual move.
RESTART_SHARE, ABOVE_NOISE = 0.7, 10
GAP_FACTOR = 1.9
LEAST_FALL_BYTES = 2**20
# With no other sign of a restart, more falls or shallower ones may as well be a collector's.
MOST_BARE_FALLS, DEEP_SHARE = 2, 1 / 10
# A piece that is shorter than this share of the longest may be all warm-up.
LEAST_SHARE = 1 / 4


@dataclass(frozen=True)
class Segments:
    runs: list[Series]
    """Each starts at 0, and is in the curve's own seconds or steps."""
    restarts: int
    bare_falls: int
    """Those of the restarts for which the fall is the only sign."""
    left_out: int
    is_doubtful: bool


def segments_of(curve: Curve, *, cut_at_falls: bool) -> Segments:
    """Split a curve at its restarts, and leave out the segments that are too short to judge."""
    y, processes = curve.sizes.values, np.array(curve.processes or [""] * len(curve.sizes.values))
    x = np.arange(len(y), dtype=float) if curve.x is None else curve.x
    kept = np.flatnonzero(np.isfinite(x) & np.isfinite(y) & (y > 0))
    if len(kept) < 2:
        raise InputError("has fewer than two samples. Record for longer.")
    if (y[kept] >= 2**53).any():
        raise InputError("has sizes that no machine has. Check --unit and --column.")
    if np.median(np.diff(x[kept])) < 0:  # the newest comes first
        kept = kept[::-1]
    x, y, processes = x[kept], y[kept], processes[kept]
    moves, changed = np.diff(x), processes[1:] != processes[:-1]
    if changed.mean() > 1 / 3 or (moves <= 0).mean() > 1 / 3:
        raise InputError(
            "has several rows for each moment, as of several processes. Keep those of one."
        )
    falls = _falls(y)
    sure = changed | (moves < 0) | (falls & (moves > GAP_FACTOR * np.median(moves)))
    bare = falls & ~sure & cut_at_falls
    cuts = [0, *(np.flatnonzero(sure | bare) + 1), len(x)]
    pieces = [Series(x[a:b] - x[a], y[a:b]) for a, b in pairwise(cuts)]
    longest = max(pieces, key=len)
    runs = [p for p in pieces if len(p) > MIN_STEPS and p.span >= LEAST_SHARE * longest.span]
    if not runs and bare.any():
        return segments_of(curve, cut_at_falls=False)
    runs = runs or [longest]
    doubtful = bare.sum() > MOST_BARE_FALLS or (-np.diff(y) < DEEP_SHARE * y[:-1])[bare].any()
    return Segments(runs, len(pieces) - 1, int(bare.sum()), len(pieces) - len(runs), bool(doubtful))


def _falls(y: Floats) -> np.ndarray:
    """Those that last, and that take the level most of the way back to where it started."""
    drops, found, start = -np.diff(y), np.zeros(len(y) - 1, bool), 0
    noise = ABOVE_NOISE * np.median(np.abs(drops))
    base = np.quantile(y, 1 / 10)  # the very first samples may be of a process that is starting
    for at in np.flatnonzero(drops > max(noise, LEAST_FALL_BYTES)):
        level = np.median(y[max(start, at - 4) : at + 1])  # and not a spike's
        gained, stays_down = level - base, np.median(y[at + 1 : at + 4])
        if level - y[at + 1] >= RESTART_SHARE * gained > noise and level - stays_down > gained / 3:
            found[at], start = True, int(at) + 1
    return found
