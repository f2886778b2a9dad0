"""Find what a run shows beside live memory: garbage, threads' stacks and resident pages."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from leaklab.verdict.columns import Columns
from leaklab.verdict.model import Estimate, Stacks, Trend

_LIVE_PAGES = ("heap_bytes", "python_bytes", "other_resident_bytes")


def garbage_per_step(runs: Sequence[Columns]) -> float | None:
    """Return the garbage of single steps. In a batch, the collector may have run."""
    single = [run["garbage_bytes"][2:][np.diff(run["step"])[1:] == 1] for run in runs]
    sizes = np.concatenate(single)
    return float(np.median(sizes)) if len(sizes) and not np.isnan(sizes).any() else None


def first_rise(runs: Sequence[Columns], counters: Sequence[str]) -> float:
    """Return what live memory gains from set-up to the first sample after it."""
    # Pages of a mapping would count a second time.
    parts = [name for name in counters if "resident" not in name and name != "child_mapped_bytes"]
    return float(np.median([np.nansum([run[n][1] - run[n][0] for n in parts]) for run in runs]))


def thread_stack_growth(
    runs: Sequence[Columns], families: Sequence[Trend], parts: Sequence[Trend]
) -> Stacks | None:
    """Split the growth into stacks and pages, if threads leak and mappings outgrow pages."""
    leaks = {t.counter: t.rate.value for t in (*families, *parts) if t.verdict == "leak"}
    reserved = leaks.get("other_mapped_bytes") or leaks.get("anon_mapped_bytes")
    if not (reserved and "threads" in leaks):
        return None
    # The median passes over one-time jumps.
    slopes = [np.diff(run["anon_resident_bytes"]) / np.diff(run["step"]) for run in runs]
    resident = float(np.median(np.concatenate([s[len(s) // 4 :] for s in slopes])))
    return Stacks(reserved, max(resident, 0)) if resident < reserved / 2 else None


def resident_growth(runs: Sequence[Columns], own_bytes: Sequence[int]) -> Estimate | None:
    """Return how far resident memory outgrows live memory, from step 2 to the last quarter.

    `own_bytes` is what each run's censuses have added.
    """
    ranges = []
    for run, by_censuses in zip(runs, own_bytes, strict=True):
        resident = run["anon_resident_bytes"]
        live = np.nansum([run[name] for name in _LIVE_PAGES], axis=0)
        if np.isnan(resident).any() or np.isnan(run["heap_bytes"]).any():
            return None
        late = run["step"] >= run["step"][-1] * 3 / 4
        gained = resident[late] - resident[1:3].max() - np.maximum(live[late] - live[1:3].min(), 0)
        gained -= by_censuses
        ranges.append(np.maximum([np.median(gained), gained.min(), gained.max()], 0))
    values, lows, highs = np.array(ranges).T
    return Estimate(fmean(values), float(lows.min()), float(highs.max()))
