"""Judge a run that reaches its memory limit in too few steps for the statistics."""

import numpy as np

from leaklab.store.runs import Run
from leaklab.units import StepWording
from leaklab.verdict.columns import columns_of, memory_counters
from leaklab.verdict.intervals import mean_of
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, Trend

# So many steps after the first must each keep the same, to within this share.
LEAST_RISES, SAME_SHARE = 3, 0.05
# Of the limit. Less may be a set-up that nearly fills it, and a program that settles in.
LEAST_GROWTH_SHARE = 1 / 3


def judge_few_steps(arm: ArmRuns, wording: StepWording) -> ArmVerdict | None:
    """Return a leak if, in every run, each step kept the same until no other would fit."""
    trends = [*map(_even_growth, arm.runs)]
    limit = arm.records[0].near_limit
    if not (all(trends) and trends[0] and limit):
        return None
    rate = wording.rate(trends[0].rate.value)
    kept = f"leaks {rate}, the same in each of {wording.span(arm.steps)}"
    reason = kept if arm.records[0].failed else f"{kept}, up to {limit}"
    return ArmVerdict("leak", reason, arm.steps, (trends[0],), (trends[0],))


def _even_growth(run: Run) -> Trend | None:
    limit, columns = run.record.near_limit, columns_of(run.step_samples[1:])
    has_rises = len(run.step_samples) >= LEAST_RISES + 2
    if not limit or limit.name != "memory" or run.record.caches or not has_rises:
        return None
    parts = {name: np.diff(columns[name]) for name in memory_counters(columns)}
    rises = np.sum([*parts.values()], axis=0) / np.diff(columns["step"])
    rate = mean_of(rises)
    is_even = np.abs(rises - rate.value).max() <= SAME_SHARE * rate.value
    if not (is_even and rate.value * run.record.steps >= LEAST_GROWTH_SHARE * limit.size):
        return None
    counter = max(parts, key=lambda name: parts[name].sum())
    estimate = Estimate(rate.value, *rate.interval())
    return Trend(
        counter, "leak", "linear", estimate, estimate.high, False, run.record.steps, "size"
    )
