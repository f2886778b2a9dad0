"""Judge reference counts that drift. One that rises costs nothing, and one that falls may crash."""

from collections.abc import Sequence

import numpy as np

from leaklab.store.inspection import Census, Drift
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.shapes import fit
from leaklab.verdict.growth.trend import MIN_STEPS
from leaklab.verdict.model import Estimate, Trend

# A count must go on falling at this share of the pace that no reference accounts for.
LEAST_PACE = 1 / 2


def judge_references(censuses: Sequence[Census | None]) -> tuple[tuple[Drift, ...], Trend | None]:
    """Return the drifts that every run has, and the trend of the worst, if there was a census."""
    taken = [census for census in censuses if census]
    if not taken:
        return (), None
    found = [{(d.object, d.per_step > 0) for d in census.drifts} for census in taken]
    common = [d for d in taken[0].drifts if all((d.object, d.per_step > 0) in f for f in found)]
    falling = {drift: _reaches_zero(drift) for drift in common if drift.per_step < 0}
    drifts = tuple(drift for drift in common if falling.get(drift, True))
    error = 1 / 4 / taken[0].interval_steps  # what can fall on either side of a count
    worst = max(falling, key=lambda drift: [False, None, True].index(falling[drift]), default=None)
    if worst is None or falling[worst] is False:
        level = Estimate(0, 0, 0, "count")
        return drifts, Trend("references", "no-leak", "flat", level, error, settled=True)
    rate = Estimate(-worst.per_step, -worst.per_step - error, -worst.per_step + error, "count")
    if falling[worst]:
        return drifts, Trend("references", "leak", "falling", rate, rate.high, settled=True)
    return drifts, Trend("references", "inconclusive", "slight", rate, rate.high)


def _reaches_zero(drift: Drift) -> bool | None:
    """Whether the count itself fell in a line from the census to the end. None is too few steps."""
    counts = Series(*np.array(drift.counts, float).reshape(-1, 2).T)
    if len(counts) <= MIN_STEPS:
        return None
    found = fit(Series(counts.x, -counts.y), 0)
    if found.shape != "linear" or found.value < -LEAST_PACE * drift.per_step:
        return False
    return True if counts.end >= 2 * counts.x[0] else None
