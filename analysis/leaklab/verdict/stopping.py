"""When a run that has no number of steps has shown enough.

It is a group sequential test with Haybittle-Peto boundaries: a look before the budget's end must
pass a far stricter test than the last, so that all looks together add little to its error rate.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from leaklab.measure.process.pace import RunSoFar
from leaklab.results.runs import Baselines, Run
from leaklab.verdict.growth.pairs import coarsest_fix
from leaklab.verdict.growth.question import judge_levels
from leaklab.verdict.growth.wording import PAST_ORDINARY_CACHES, has_resident_growth
from leaklab.verdict.model import ArmVerdict

# Slow steps go past the budget: to this many, and on to the second number while in doubt.
LEAST_SAMPLES, STRETCHED_SAMPLES = 12, 24
DOUBTFUL_BYTES = 64 * 2**10
# The first look. Some things wait for a timer, and 128 entries are the commonest size of a cache.
# What comes in one step of 50 has shown by then, with a chance of 96%.
EARLIEST_SHARE, EARLIEST_STEP = 1 / 10, 160
# The run grows by this factor between looks, which makes at most 12.
LOOK_FACTOR = 1.22
# The equivalence margins, for each step: of the trend, which is half the smallest malloc, and of
# all that could hide, which includes one-time rises.
FINEST_BYTES, DETECTABLE_BYTES = 8.0, 64.0
# A case's repeats are pooled, which is coarser than each. So each sees a tenth of the least leak.
DETECTABLE_IN_A_CASE_BYTES = 1.5
# Pages are touched for the first time long after all is allocated.
SETTLING_BYTES = 32 * 2**10
# A leak that is uneven needs more steps, and the same verdict at several looks in a row.
STEPS_FOR_AN_UNEVEN_LEAK, LOOKS_IN_A_ROW = 1_000_000, 3
# From this share of the budget on, a run whose level wavers ends at the first look with no leak.
CLOSING_SHARE, CLOSING_FACTOR, WAVER_BYTES = 0.8, 1.03, 4096
# A test that is clean on this share of its budget ends there.
FIRST_LOOK_SHARE = 1 / 5


class _Baselines:
    """To rule out their leaks, a run needs their steps, and must see a tenth of their rates."""

    def __init__(self, runs: Sequence[Run], detectable_bytes: float) -> None:
        verdicts = [judge_levels(run.levels) for run in runs if run.levels]
        leaks = [verdict for verdict in verdicts if verdict.verdict == "leak"]
        shows_by = [round(trend.shows_by) + 1 for leak in leaks for trend in leak.families]
        shows_by += [v.steps for v in verdicts if v.verdict != "leak" and has_resident_growth(v)]
        rates = (coarsest_fix(leak.memory) for leak in leaks if leak.memory.verdict == "leak")
        self.least_steps = max(shows_by, default=0)
        self.detectable_bytes = min([detectable_bytes, *rates])


class StopWhenClear:
    def __init__(
        self, budget_s: float, baselines: Baselines = lambda: (), *, in_a_case: bool = False
    ) -> None:
        self._detectable_bytes = DETECTABLE_IN_A_CASE_BYTES if in_a_case else DETECTABLE_BYTES
        self._budget_s, self._baseline_runs = budget_s, baselines
        self._baselines: _Baselines | None = None
        self._looked_s = 0.0
        self._leaks_in_a_row = 0

    def __call__(self, so_far: RunSoFar) -> bool:
        samples, steps = len(so_far.levels) - 1, so_far.levels[-1].step
        share = so_far.stepping_s / self._budget_s
        if samples < LEAST_SAMPLES:
            return False
        if share >= 1:
            return samples >= STRETCHED_SAMPLES or _is_decided(judge_levels(so_far.levels))
        if so_far.has_grown_large:
            return judge_levels(so_far.levels).verdict == "leak"
        closing = share >= CLOSING_SHARE and samples >= STRETCHED_SAMPLES and _wavers(so_far)
        if share < EARLIEST_SHARE or (steps < EARLIEST_STEP and not closing):
            return False
        if self._baselines is None:
            if (runs := self._baseline_runs()) is None:
                return False
            self._baselines = _Baselines(runs, self._detectable_bytes)
        factor = CLOSING_FACTOR if closing else LOOK_FACTOR
        if self._looked_s < so_far.stepping_s < self._looked_s * factor:
            return False
        self._looked_s = so_far.stepping_s
        verdict = judge_levels(so_far.levels)
        self._leaks_in_a_row = self._leaks_in_a_row + 1 if verdict.verdict == "leak" else 0
        if steps < self._baselines.least_steps:
            return False
        if verdict.verdict == "leak":
            return self._is_clearly_a_leak(verdict, so_far)
        return _is_clearly_none(verdict, so_far, self._baselines, closing=closing)

    def _is_clearly_a_leak(self, verdict: ArmVerdict, so_far: RunSoFar) -> bool:
        """A settled leak's rate is over 13 standard errors above zero."""
        steps = verdict.steps
        if so_far.fills_a_cache and _scatter_bytes(so_far) > FINEST_BYTES * steps / 4:
            return False
        if not verdict.families[0].settled:
            return steps >= STEPS_FOR_AN_UNEVEN_LEAK and self._leaks_in_a_row >= LOOKS_IN_A_ROW
        in_a_child = verdict.families[0].counter.startswith("child_")  # where nothing is counted
        return steps >= (
            PAST_ORDINARY_CACHES if so_far.may_be_a_cache or in_a_child else EARLIEST_STEP
        )


def _is_clearly_none(
    verdict: ArmVerdict, so_far: RunSoFar, baselines: _Baselines, *, closing: bool
) -> bool:
    # A jump may be a rare leak's first, and what fades by the step may be steady by the clock.
    if verdict.verdict != "no-leak" or not all(trend.settled for trend in verdict.counters):
        return False
    memory, rate = verdict.memory, verdict.memory.rate
    # Only noise is cut short: a quiet run may yet reach the step at which a leak begins.
    if closing and rate.high - rate.low > FINEST_BYTES:
        return True
    # Twice the 95% interval's reach leaves under 0.2% above it, for 7 degrees of freedom or more.
    highest = rate.value + 2 * (rate.high - rate.value)
    is_fine = highest <= FINEST_BYTES and memory.detectable <= baselines.detectable_bytes
    return is_fine and not _gains_pages(so_far)


def _scatter_bytes(so_far: RunSoFar) -> float:
    """How far a sample usually is off the pace. A leak beside a cache must stand out from that."""
    later = so_far.levels[len(so_far.levels) // 2 :]
    moves = [(b.step - a.step, b.live_bytes - a.live_bytes) for a, b in pairwise(later)]
    rate = median(rise / steps for steps, rise in moves)
    return median(abs(rise - rate * steps) for steps, rise in moves)


def _gains_pages(so_far: RunSoFar) -> bool:
    """A leak inside another allocator's reserve shows here first, and so does fragmentation."""
    last = so_far.levels[-1].step
    pages = [(s.step * 4 // last, s.counters.get("anon_resident_bytes", 0)) for s in so_far.levels]
    earlier, later = (
        min((size for quarter, size in pages if quarter >= first), default=0) for first in (1, 3)
    )
    return later - earlier > SETTLING_BYTES + FINEST_BYTES * last / 2


class StopEarlyIfClean:
    """For tests: most are clean, and a suite has many."""

    def __init__(self, budget_s: float) -> None:
        self._first: StopWhenClear | None = StopWhenClear(budget_s * FIRST_LOOK_SHARE)
        self._whole = StopWhenClear(budget_s)

    def __call__(self, so_far: RunSoFar) -> bool:
        if self._first is None:
            return self._whole(so_far)
        if not self._first(so_far):
            return False
        self._first = None
        return judge_levels(so_far.levels).verdict == "no-leak" or self._whole(so_far)


def _wavers(so_far: RunSoFar) -> bool:
    levels = [sample.live_bytes for sample in so_far.levels[-STRETCHED_SAMPLES:]]
    return any(later < earlier - WAVER_BYTES for earlier, later in pairwise(levels))


def _is_decided(verdict: ArmVerdict) -> bool:
    if verdict.verdict == "no-leak":
        return verdict.memory.detectable <= DOUBTFUL_BYTES
    return verdict.verdict == "leak"
