"""Find what a run shows beside live memory: holders, references, garbage and resident pages."""

import dataclasses
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from leaklab.store.inspection import Census, Drift
from leaklab.verdict.columns import Columns
from leaklab.verdict.model import Estimate, Stacks, Trend

# A container holds a leak if Python's sizes of its new entries come to this share of the rate.
HOLDER_SHARE = 1 / 4
NATIVE = "native code or a lost reference"
_IN_THE_PROCESS = ("heap_bytes", "python_bytes", "other_mapped_bytes", "other_resident_bytes")
_LIVE_PAGES = ("heap_bytes", "python_bytes", "other_resident_bytes")


def holder_of(memory: Trend, census: Census | None) -> str | None:
    """Name what holds a leak, if the census shows it."""
    if census is None or memory.verdict == "no-leak" or memory.counter not in _IN_THE_PROCESS:
        return None
    least = 0 if memory.shape == "slight" else HOLDER_SHARE * memory.rate.value
    if census.holder and census.holder.bytes_per_step >= least:
        return census.holder.name
    # A container may hold objects whose memory is native, such as tensors.
    return None if census.holder or census.objects_grow else NATIVE


def downgrade_if_container_grows(censuses: Sequence[Census], memory: Trend) -> Trend:
    """Call a rise that is too small to judge inconclusive, if a container grows with it."""
    holders = [census.holder for census in censuses]
    agree = all(
        h and not h.may_be_a_cache and h.bytes_per_step <= memory.detectable for h in holders
    )
    if memory.shape in ("flat", "bounded") and memory.rate.low > 0 and holders and agree:
        return dataclasses.replace(memory, verdict="inconclusive", shape="slight")
    return memory


def drifts_in(censuses: Sequence[Census], *, at_rest: bool) -> tuple[Drift, ...]:
    """Return the drifts that every run has. A gain counts only if nothing else grows."""
    found = [{(d.object, d.per_step > 0) for d in census.drifts} for census in censuses]
    return tuple(
        drift
        for drift in censuses[0].drifts
        if (at_rest or drift.per_step < 0)
        and all((drift.object, drift.per_step > 0) in drifts for drifts in found)
    )


def references_trend(drifts: Sequence[Drift], interval_steps: int) -> Trend:
    """Turn drifts into a trend, whose error is what can fall on either side of the census."""
    error = 1 / 4 / interval_steps
    drifts = [drift for drift in drifts if not drift.is_harmless]
    if not drifts:
        return Trend("references", "no-leak", "flat", Estimate(0, 0, 0, "count"), 2 * error, True)
    rate = abs(drifts[0].per_step)
    estimate = Estimate(rate, rate - error, rate + error, "count")
    shape = "linear" if drifts[0].per_step > 0 else "falling"
    return Trend("references", "leak", shape, estimate, estimate.high, True)  # type: ignore[arg-type]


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


def resident_growth(runs: Sequence[Columns]) -> Estimate | None:
    """Return how far resident memory outgrows live memory, from step 2 to the last quarter."""
    ranges = []
    for run in runs:
        resident = run["anon_resident_bytes"]
        live = np.nansum([run[name] for name in _LIVE_PAGES], axis=0)
        if np.isnan(resident).any() or np.isnan(run["heap_bytes"]).any():
            return None
        late = run["step"] >= run["step"][-1] * 3 / 4
        gained = resident[late] - resident[1:3].max() - np.maximum(live[late] - live[1:3].min(), 0)
        ranges.append(np.maximum([np.median(gained), gained.min(), gained.max()], 0))
    values, lows, highs = np.array(ranges).T
    return Estimate(fmean(values), float(lows.min()), float(highs.max()))
