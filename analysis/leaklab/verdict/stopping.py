"""When a run that has no number of steps has shown enough."""

from collections.abc import Sequence
from itertools import pairwise

from leaklab.measure.process.pace import RunSoFar
from leaklab.results.runs import Run
from leaklab.verdict.growth.question import coarsest_fix, judge_levels
from leaklab.verdict.model import ArmVerdict

# Slow steps go past the budget: to this many, and on to the second number while in doubt.
LEAST_SAMPLES, STRETCHED_SAMPLES = 12, 24
DOUBTFUL_BYTES = 64 * 2**10
# Some things wait for a timer, so only a run that has grown large ends before this share.
EARLIEST_SHARE = 1 / 8
# A leak is called early only past the size of ordinary caches, which fill at a steady pace too.
STEPS_FOR_A_LEAK = 120_000
# One that is uneven needs more steps, and the same verdict at several looks in a row.
STEPS_FOR_AN_UNEVEN_LEAK, LOOKS_IN_A_ROW = 1_000_000, 3
# Its absence is called early only after so many steps, and if half the smallest malloc would show.
STEPS_FOR_NO_LEAK, FINEST_BYTES = 10_000, 8.0
# From this share of the budget on, a run whose level wavers ends at the first look with no leak.
CLOSING_SHARE, WAVER_BYTES = 0.8, 4096
# The run grows by this share between looks: each is one more chance for noise to pass.
LOOK_SHARE = 0.15
# A test that is clean on this share of its budget ends there.
FIRST_LOOK_SHARE = 1 / 5


class StopWhenClear:
    def __init__(self, budget_s: float, baselines: Sequence[Run] = ()) -> None:
        """To rule out a leak of the baselines, it needs their steps and a tenth of their rate."""
        verdicts = (judge_levels(run.levels) for run in baselines if run.levels)
        leaks = [verdict for verdict in verdicts if verdict.verdict == "leak"]
        shows_by = (round(trend.shows_by) + 1 for leak in leaks for trend in leak.families)
        rates = (coarsest_fix(leak.memory) for leak in leaks if leak.memory.verdict == "leak")
        self._budget_s = budget_s
        self._least_steps = max(shows_by, default=0)
        self._finest_bytes = min([FINEST_BYTES, *rates])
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
        if share < EARLIEST_SHARE or (steps < STEPS_FOR_NO_LEAK and not closing):
            return False
        if (
            self._looked_s
            < so_far.stepping_s
            < self._looked_s * (1 + LOOK_SHARE / (1 + 4 * closing))
        ):
            return False
        self._looked_s = so_far.stepping_s
        return self._ends_early(judge_levels(so_far.levels), closing=closing)

    def _ends_early(self, verdict: ArmVerdict, *, closing: bool) -> bool:
        steps = verdict.steps
        self._leaks_in_a_row = self._leaks_in_a_row + 1 if verdict.verdict == "leak" else 0
        if verdict.verdict == "leak":
            if verdict.families[0].settled:
                return steps >= STEPS_FOR_A_LEAK
            return steps >= STEPS_FOR_AN_UNEVEN_LEAK and self._leaks_in_a_row >= LOOKS_IN_A_ROW
        # A jump may be a rare leak's first, and what fades by the step may be steady by the clock.
        if verdict.verdict != "no-leak" or not all(trend.settled for trend in verdict.counters):
            return False
        # Only noise is cut short: a quiet run may yet reach the step at which a leak begins.
        memory = verdict.memory
        if steps < self._least_steps:
            return False
        if closing and memory.rate.high - memory.rate.low > FINEST_BYTES:
            return True
        return steps >= STEPS_FOR_NO_LEAK and memory.detectable <= self._finest_bytes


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
