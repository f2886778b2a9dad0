"""Decide when a run that has no number of steps has shown enough.

It is a group sequential test with Haybittle-Peto boundaries: a look before the budget's end must
pass a far stricter test than the last, so that all looks together add little to its error rate.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from leaklab.store.samples import Baselines, Sample
from leaklab.verdict.growth.pairs import max_undetected_rate
from leaklab.verdict.growth.question import judge_so_far
from leaklab.verdict.growth.wording import PAST_ORDINARY_CACHES, has_resident_growth
from leaklab.verdict.model import ArmVerdict, RunSoFar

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
# Pooled repeats are coarser than each, so a run looks this many times finer than a fix requires.
POOLING_FACTOR = 2
# Pages are touched for the first time long after all is allocated.
SETTLING_BYTES = 32 * 2**10
# A leak that is uneven needs more steps, and the same verdict at several looks in a row.
STEPS_FOR_AN_UNEVEN_LEAK, LOOKS_IN_A_ROW = 1_000_000, 3
# From this share of the budget on, a run whose level wavers ends at the first look with no leak.
CLOSING_SHARE, CLOSING_FACTOR, NOISE_BYTES = 0.8, 1.03, 4096


class _Baselines:
    """To rule out their leaks, a run needs their steps, and must see a tenth of their rates."""

    def __init__(self, runs: Sequence[Sequence[Sample]]) -> None:
        verdicts = [judge_so_far(step_samples) for step_samples in runs if step_samples]
        leaks = [verdict for verdict in verdicts if verdict.verdict == "leak"]
        steps = [round(t.min_steps_to_detect) + 1 for leak in leaks for t in leak.families]
        steps += [v.steps for v in verdicts if v.verdict != "leak" and has_resident_growth(v)]
        rates = (max_undetected_rate(v.memory) for v in leaks if v.memory.verdict == "leak")
        self.least_steps = max(steps, default=0)
        self.detectable_bytes = min([DETECTABLE_BYTES, *(rate / POOLING_FACTOR for rate in rates)])


class StopWhenClear:
    def __init__(self, time_budget_s: float, baselines: Baselines = lambda: ()) -> None:
        self._time_budget_s, self._baseline_runs = time_budget_s, baselines
        self._baselines: _Baselines | None = None
        self._looked_s = 0.0
        self._leaks_in_a_row = 0

    def __call__(self, so_far: RunSoFar) -> bool:
        samples, steps = len(so_far.step_samples) - 1, so_far.step_samples[-1].step
        share = so_far.stepping_s / self._time_budget_s
        if samples < LEAST_SAMPLES:
            return False
        if share >= 1:
            return samples >= STRETCHED_SAMPLES or _is_decided(judge_so_far(so_far.step_samples))
        if so_far.has_grown_large:
            return judge_so_far(so_far.step_samples).verdict == "leak"
        closing = share >= CLOSING_SHARE and samples >= STRETCHED_SAMPLES and _is_noisy(so_far)
        if share < EARLIEST_SHARE or (steps < EARLIEST_STEP and not closing):
            return False
        if self._baselines is None:
            if (runs := self._baseline_runs()) is None:
                return False
            self._baselines = _Baselines(runs)
        factor = CLOSING_FACTOR if closing else LOOK_FACTOR
        if self._looked_s < so_far.stepping_s < self._looked_s * factor:
            return False
        self._looked_s = so_far.stepping_s
        verdict = judge_so_far(so_far.step_samples)
        self._leaks_in_a_row = self._leaks_in_a_row + 1 if verdict.verdict == "leak" else 0
        if steps < self._baselines.least_steps:
            return False
        if verdict.verdict == "leak":
            return self._is_clearly_a_leak(verdict, so_far)
        return _is_clearly_no_leak(verdict, so_far, self._baselines, closing=closing)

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


def _is_clearly_no_leak(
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
    later = so_far.step_samples[len(so_far.step_samples) // 2 :]
    moves = [(b.step - a.step, b.live_bytes - a.live_bytes) for a, b in pairwise(later)]
    rate = median(rise / steps for steps, rise in moves)
    return median(abs(rise - rate * steps) for steps, rise in moves)


def _gains_pages(so_far: RunSoFar) -> bool:
    """A leak inside another allocator's reserve shows here first, and so does fragmentation."""
    last = so_far.step_samples[-1].step
    pages = [
        (s.step * 4 // last, s.counters.get("anon_resident_bytes", 0)) for s in so_far.step_samples
    ]
    earlier, later = (
        min((size for quarter, size in pages if quarter >= first), default=0) for first in (1, 3)
    )
    return later - earlier > SETTLING_BYTES + FINEST_BYTES * last / 2


def _is_noisy(so_far: RunSoFar) -> bool:
    sizes = [sample.live_bytes for sample in so_far.step_samples[-STRETCHED_SAMPLES:]]
    return any(later < earlier - NOISE_BYTES for earlier, later in pairwise(sizes))


def _is_decided(verdict: ArmVerdict) -> bool:
    if verdict.verdict == "no-leak":
        return verdict.memory.detectable <= DOUBTFUL_BYTES
    return verdict.verdict == "leak"
