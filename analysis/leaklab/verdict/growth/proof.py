"""Find the reason why growing memory is a leak. With none, it may be a cache that is filling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal

import numpy as np

from leaklab.store.inspection import Holder, Scan
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.shapes import fit
from leaklab.verdict.growth.trend import MIN_STEPS
from leaklab.verdict.model import (
    GROWING,
    ArmVerdict,
    Estimate,
    Findings,
    Observations,
    Proof,
    Trend,
)
from leaklab.verdict.scans import children_per_step, has_just_lost, keeps_losing, lost_per_step

# Growth that has passed either of these is beyond ordinary caches, which fill steadily too.
CACHE_STEPS, CACHE_BYTES = 120_000, 512 * 2**20
# A container accounts for the growth if its new entries come to this share of the rate.
HOLDER_SHARE = 1 / 2
# The scan's figure is a lower bound, so this share of the rate stands for all of it.
ALL_SHARE = 0.9
# Less steady growth of a server's workers may be garbage that waits for the collector.
WORKERS_BYTES = 2**20
_SCANNED, _OF_CHILDREN = ("heap_bytes", "python_bytes"), "child_memory_bytes"


def with_proof(
    memory: Trend,
    findings: Sequence[Findings],
    steps: int,
    has_filled_memory: bool,
    fills_a_cache: bool,
) -> tuple[Trend, Observations]:
    """Return the trend of host memory with its verdict, and what is known of where it goes."""
    # Where there was time for two scans only, all that was lost before the first is an interval.
    scans = [(Scan(0, 0, 0),) * (len(f.scans) == 2) + f.scans for f in findings if len(f.scans) > 1]
    lost_bytes = fmean(map(lost_per_step, scans)) if scans else None
    # A curve that grows too, if only by its caches, stands in for the third interval.
    intervals = 2 if memory.grows or fills_a_cache else 3
    is_lost = bool(scans) and all(keeps_losing(one, intervals) for one in scans)
    holders = [one.census.holder if one.census else None for one in findings]
    holder = holders[0] if all(h and _keeps_growing(h, memory) for h in holders) else None
    is_kept = bool(holder and holder.trimming == "keeps" and not holder.may_be_a_cache)
    proven = (lost_bytes or 0) * is_lost + (holder.bytes_per_step if holder and is_kept else 0)
    of_children = min(map(children_per_step, scans), default=0)
    why_not = next(filter(None, (one.why_not_scanned for one in findings)), "")
    if why_not:  # the scans are of a server's workers, whose garbage is not collected first
        lost_bytes = None
        if memory.verdict == "no-leak":
            memory = _with_workers(memory, of_children, scans)
        of_children *= of_children * steps > WORKERS_BYTES
    # Noise, a fall or a flush can hide from the curve what the scans and the holder show.
    curve = memory
    if proven and not (memory.grows and memory.rate.high >= ALL_SHARE * proven):
        memory = _at_rate(memory, proven, steps)
    elif of_children and not memory.grows:
        memory = replace(_at_rate(memory, of_children, steps), counter=_OF_CHILDREN)
    is_hidden = memory is not curve
    accounts = bool(holder and holder.bytes_per_step >= HOLDER_SHARE * memory.rate.value)
    holder = holder if accounts or is_kept else None
    is_scanned = bool(scans) and not why_not
    is_in_reach = memory.counter in _SCANNED or (memory.counter == _OF_CHILDREN and of_children)
    if is_scanned and not (proven or is_in_reach):
        place = "in a child process" if "child" in memory.counter else "outside malloc"
        is_scanned, lost_bytes, why_not = False, None, f"it grows {place}"
    if memory.grows:
        proofs: dict[Proof, bool] = {
            "lost": is_lost,
            "holder": is_kept,
            "curve": not (is_scanned or _has_a_limit(holder)),
            "size": has_filled_memory or memory.rate.value * steps >= CACHE_BYTES,
            "steps": steps >= CACHE_STEPS and not _has_a_limit(holder),
        }
        proof = next((name for name, holds in proofs.items() if holds), None)
        # Where the proof covers little of the growth, the rest may be a warm-up that ends.
        settled = memory.settled and not 0 < proven < HOLDER_SHARE * memory.rate.value
        verdict: Literal["leak", "inconclusive"] = "leak" if proof else "inconclusive"
        memory = replace(memory, verdict=verdict, proof=proof, settled=settled)
    elif memory.verdict == "no-leak":
        memory = _unless_in_doubt(memory, findings, holder)
    held_by = holder.name if holder and accounts else None
    return memory, Observations(lost_bytes, why_not, holder, held_by, is_hidden)


def _with_workers(memory: Trend, rate: float, scans: Sequence[Sequence[Scan]]) -> Trend:
    """Their pages hide a leak for as long as it fits into memory that they have freed."""
    settled = memory.settled and not rate and all(len(one) > 4 for one in scans)
    return replace(memory, detectable=memory.detectable + rate, settled=settled)


def steps_to_settle(verdict: ArmVerdict) -> int:
    """Return the steps by which held growth has either stopped, or passed ordinary caches."""
    by_size = math.ceil(CACHE_BYTES / verdict.memory.rate.value)
    return by_size if _has_a_limit(verdict.observed.holder) else min(by_size, CACHE_STEPS)


def _has_a_limit(holder: Holder | None) -> bool:
    return bool(holder and holder.trimming in ("trims", "expires"))


def _keeps_growing(holder: Holder, memory: Trend) -> bool:
    """By its own lengths if it was followed for long enough, and else by the curve of memory."""
    lengths = Series(*np.array(holder.lengths, float).reshape(-1, 2).T)
    if len(lengths) > MIN_STEPS and lengths.end >= 2 * lengths.x[0]:
        return fit(lengths, 0).shape in GROWING
    is_rising = len(lengths) < 2 or lengths.y[-1] > lengths.y[-2]
    accounts = holder.bytes_per_step >= HOLDER_SHARE * memory.rate.value
    return memory.grows and is_rising and accounts


def _at_rate(memory: Trend, rate: float, steps: int) -> Trend:
    """The rate is a lower bound, and the curve says how much more there could be."""
    high = max(rate / ALL_SHARE, memory.rate.high, memory.detectable)
    counter = memory.counter if memory.counter in _SCANNED else "heap_bytes"
    estimate = Estimate(rate, rate * ALL_SHARE, high)
    return Trend(counter, "leak", "linear", estimate, high, False, steps / 2)


def _unless_in_doubt(memory: Trend, findings: Sequence[Findings], holder: Holder | None) -> Trend:
    """A level curve clears nothing while a container grows, and may not end a run that loses."""
    if holder:
        rate = Estimate(holder.bytes_per_step, 0, max(holder.bytes_per_step, memory.detectable))
        return Trend(memory.counter, "inconclusive", "slight", rate, rate.high)
    is_losing = any(len(one.scans) == 1 or has_just_lost(one.scans) for one in findings)
    followed = [one.census.holder for one in findings if one.census and one.census.holder]
    is_young = any(h.lengths and h.lengths[-1][0] < 2 * h.lengths[0][0] for h in followed)
    return replace(memory, settled=memory.settled and not (is_losing or is_young))
