"""Does it peak lower, or hold less afterwards? Two arms are compared, with no threshold."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leaklab.results.runs import Run
from leaklab.units import amount, share
from leaklab.verdict.columns import columns_of, is_gpu_unknown, memory_counters
from leaklab.verdict.growth.intervals import Mean, mean_of
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, Level, PairOutcome, PairVerdict

LevelQuestion = Literal["peak", "retention"]
# A smaller difference is none: other versions of the same code differ by as much.
LEAST_SHARE, LEAST_BYTES = 0.02, 2**20
LEAST_RUNS = 3


@dataclass(frozen=True)
class _Kind:
    words: str
    counter: str


_KINDS = {
    "peak": _Kind("peaks at {}", "tree_memory_bytes"),
    "gpu_peak": _Kind("peaks at {} on the GPU", "gpu_bytes"),
    "live": _Kind("holds {} of live memory", "heap_bytes"),
    "resident": _Kind("has {} resident", "tree_memory_bytes"),
    "gpu": _Kind("holds {} on the GPU", "gpu_bytes"),
}


def _levels_of(run: Run, question: LevelQuestion) -> dict[str, float]:
    if question == "peak":
        columns = columns_of(run.samples)
        # The kernel's own mark misses no peak, and the tree's total has the children too.
        peaks = np.concatenate([columns["peak_rss_bytes"], columns["tree_memory_bytes"]])
        found = {"peak": peaks, "gpu_peak": columns["gpu_bytes"]}
    else:
        last = columns_of(run.levels[1:][-1:])
        found = {"resident": last["tree_memory_bytes"], "gpu": last["gpu_bytes"]}
        if "heap_bytes" in (parts := memory_counters(last)):
            found = {"live": np.sum([last[name] for name in parts], axis=0), **found}
    levels = {name: float(np.fmax.reduce(values, initial=0)) for name, values in found.items()}
    return {name: level for name, level in levels.items() if level}


def judge_level(arm: ArmRuns, question: LevelQuestion) -> ArmVerdict:
    """One arm alone has no verdict."""
    runs = [_levels_of(run, question) for run in arm.runs]
    names = [name for name in runs[0] if all(name in run for run in runs)]
    if not names or len(runs) < LEAST_RUNS:
        return ArmVerdict("inconclusive", "has memory that cannot be read here", arm.steps)
    if any(is_gpu_unknown(columns_of(run.samples)) for run in arm.runs):
        return ArmVerdict("inconclusive", "has GPU memory that cannot be read here", arm.steps)
    levels = tuple(Level(name, tuple(run[name] for run in runs)) for name in names)
    reason = " and ".join(_KINDS[one.name].words.format(amount(one.mean)) for one in levels)
    return ArmVerdict("measured", reason, arm.steps, levels=levels)


def compare_levels(before: ArmVerdict, after: ArmVerdict) -> PairVerdict:
    reason = f"Before {before.reason}; after {after.reason}."
    afters = {level.name: level for level in after.levels}
    changes = [
        (*_change(was, afters[was.name]), was) for was in before.levels if was.name in afters
    ]
    if not changes or len(before.levels) != len(after.levels):
        return PairVerdict("inconclusive", reason)
    outcomes = {outcome for outcome, _, _ in changes}
    order: tuple[PairOutcome, ...] = ("regressed", "reduced", "inconclusive", "not-fixed")
    verdict, saving, was = min(changes, key=lambda change: order.index(change[0]))
    of = f" in {was.name.replace('gpu', 'GPU')} memory" if len(changes) > 1 else ""
    low, high = sorted(x if saving.value >= 0 else -x for x in (saving.low, saving.high))
    reason += (
        f" That is {amount(abs(saving.value))} {'less' if saving.value >= 0 else 'more'}"
        f"{of.replace('GPU_peak', 'GPU').replace('peak', 'host')}, or "
        f"{share(abs(saving.value) / was.mean)} (95% interval: {amount(low)} to {amount(high)}, "
        f"from {len(was.runs)} runs of each)."
    )
    if {"reduced", "regressed"} <= outcomes:
        verdict, reason = "inconclusive", f"{reason} One figure rises and another falls."
    elif verdict == "not-fixed":
        reason += f" Less than {amount(_margin(was))} counts as no change."
    removed = saving.value / was.mean if verdict == "reduced" else None
    return PairVerdict(verdict, reason, removed, _KINDS[was.name].counter, saving=saving)


def _margin(before: Level) -> float:
    return max(LEAST_BYTES, LEAST_SHARE * before.mean)


def _change(before: Level, after: Level) -> tuple[PairOutcome, Estimate]:
    """Welch's interval, with the degrees of freedom of the smaller arm."""
    was, now = (mean_of(np.array(level.runs)) for level in (before, after))
    error, freedom = float(np.hypot(was.error, now.error)), min(was.freedom, now.freedom)
    low, high = Mean(was.value - now.value, error, freedom).interval()
    saving, margin = Estimate(was.value - now.value, low, high), _margin(before)
    if low > margin:
        return "reduced", saving
    if high < -margin:
        return "regressed", saving
    return "not-fixed" if -margin <= low and high <= margin else "inconclusive", saving
