"""Find the reason why growing memory is a leak. With none, it may be a cache that is filling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from leaklab.store.inspection import Holder, Scan
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.shapes import fit
from leaklab.verdict.growth.trend import EXACT_BYTES, MIN_STEPS
from leaklab.verdict.model import (
    GROWING,
    ArmVerdict,
    Estimate,
    Findings,
    Observations,
    Proof,
    Trend,
)

# Growth that has passed either of these is beyond ordinary caches, which fill steadily too.
CACHE_STEPS, CACHE_BYTES = 120_000, 512 * 2**20
# The scan must find so many more lost blocks. Each interval must lose this share of the best pace.
LEAST_BLOCKS, LEAST_PACE = 3, 1 / 4
# A container accounts for the growth if its new entries come to this share of the rate.
HOLDER_SHARE = 1 / 2
# The scan's figure is a lower bound, so this share of the rate stands for all of it.
ALL_SHARE = 0.9
_SCANNED, _OF_CHILDREN = ("heap_bytes", "python_bytes"), "child_memory_bytes"


def with_proof(
    memory: Trend, findings: Sequence[Findings], steps: int, has_filled_memory: bool
) -> tuple[Trend, Observations]:
    """Return the trend of host memory with its verdict, and what is known of where it goes."""
    scans = [one.scans for one in findings if len(one.scans) > 2]
    lost_bytes = fmean(map(_lost_per_step, scans)) if scans else None
    is_lost = bool(scans) and all(_keeps_losing(one, memory.grows) for one in scans)
    holders = [one.census.holder if one.census else None for one in findings]
    holder = holders[0] if all(h and _keeps_growing(h, memory) for h in holders) else None
    is_kept = bool(holder and holder.trimming == "keeps" and not holder.may_be_a_cache)
    shown = (lost_bytes or 0) * is_lost + (holder.bytes_per_step if holder and is_kept else 0)
    # Noise, a fall or a flush can hide from the curve what the scan and the holder show.
    if is_hidden := bool(shown) and not (memory.grows and memory.rate.high >= ALL_SHARE * shown):
        memory = _at_rate(memory, shown, steps)
    elif not memory.grows and scans and (rate := min(map(_children_per_step, scans))):
        memory, is_hidden = replace(_at_rate(memory, rate, steps), counter=_OF_CHILDREN), True
    if holder and not is_kept and holder.bytes_per_step < HOLDER_SHARE * memory.rate.value:
        holder = None
    why_not = next(filter(None, (one.why_not_scanned for one in findings)), "")
    is_scanned = any(len(one.scans) > 1 for one in findings)
    if is_scanned and not shown and not _is_in_reach(memory.counter, findings):
        is_scanned, lost_bytes, why_not = False, None, _outside(memory.counter)
    if memory.grows:
        has_a_limit = _has_a_limit(holder)
        proofs: dict[Proof, bool] = {
            "lost": is_lost,
            "holder": is_kept,
            "curve": not (is_scanned or has_a_limit),
            "size": has_filled_memory or memory.rate.value * steps >= CACHE_BYTES,
            "steps": steps >= CACHE_STEPS and not has_a_limit,
        }
        proof = next((name for name, holds in proofs.items() if holds), None)
        memory = replace(memory, verdict="leak" if proof else "inconclusive", proof=proof)
        if 0 < shown < HOLDER_SHARE * memory.rate.value:  # the rest may be a warm-up, and end
            memory = replace(memory, settled=False)
    elif memory.verdict == "no-leak":
        memory = _unless_in_doubt(memory, findings, holder)
    accounts = holder and holder.bytes_per_step >= HOLDER_SHARE * memory.rate.value
    held_by = holder.name if holder and accounts else None
    return memory, Observations(lost_bytes, why_not, holder, held_by, is_hidden)


def steps_to_settle(verdict: ArmVerdict) -> int:
    """Return the steps by which held growth has either stopped, or passed ordinary caches."""
    by_size = math.ceil(CACHE_BYTES / verdict.memory.rate.value)
    return by_size if _has_a_limit(verdict.observed.holder) else min(by_size, CACHE_STEPS)


def _has_a_limit(holder: Holder | None) -> bool:
    return bool(holder and holder.trimming in ("trims", "expires"))


def _is_in_reach(counter: str, findings: Sequence[Findings]) -> bool:
    if counter == _OF_CHILDREN:
        return all(_children_per_step(one.scans) for one in findings)
    return counter in _SCANNED


def _children_per_step(scans: Sequence[Scan]) -> float:
    """The steady growth of their live blocks, which pages show only once the free ones are full."""
    sizes = [(scan.step, scan.child_bytes) for scan in scans[-4:] if scan.child_bytes is not None]
    return _steady_pace(sizes) if len(sizes) > 2 and sizes[-1][1] > EXACT_BYTES else 0


def _steady_pace(sizes: Sequence[tuple[int, int]]) -> float:
    paces = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(sizes)]
    return paces[-1] if min(paces) > LEAST_PACE * max(paces) > 0 else 0


def _outside(counter: str) -> str:
    return f"it grows {'in a child process' if 'child' in counter else 'outside malloc'}"


def _lost_per_step(scans: Sequence[Scan]) -> float:
    return max(0, (scans[-1].lost_bytes - scans[-3].lost_bytes) / (scans[-1].step - scans[-3].step))


def _keeps_losing(scans: Sequence[Scan], curve_grows: bool) -> bool:
    """In each of the last three intervals, or in two if the curve grows as well."""
    wanted = 3 if curve_grows else 4
    last = scans[-wanted:]
    has_blocks = last[-1].lost_blocks - last[0].lost_blocks >= LEAST_BLOCKS
    sizes = [(scan.step, scan.lost_bytes) for scan in last]
    return len(last) == wanted and has_blocks and _steady_pace(sizes) > 0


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
    high = max(rate * 1.1, memory.rate.high, memory.detectable)
    counter = memory.counter if memory.counter in _SCANNED else "heap_bytes"
    estimate = Estimate(rate, rate * 0.9, high)
    return Trend(counter, "leak", "linear", estimate, high, False, steps / 2)


def _unless_in_doubt(memory: Trend, findings: Sequence[Findings], holder: Holder | None) -> Trend:
    """A level curve clears nothing while a container grows, and may not end a run that loses."""
    if holder:
        rate = Estimate(holder.bytes_per_step, 0, max(holder.bytes_per_step, memory.detectable))
        return Trend(memory.counter, "inconclusive", "slight", rate, rate.high)
    is_losing = any(
        (len(one.scans) < 2 and not one.why_not_scanned and one.scans)
        or (
            len(one.scans) > 1
            and one.scans[-1].lost_blocks >= one.scans[-2].lost_blocks + LEAST_BLOCKS
        )
        for one in findings
    )
    followed = [one.census.holder for one in findings if one.census and one.census.holder]
    is_young = any(h.lengths and h.lengths[-1][0] < 2 * h.lengths[0][0] for h in followed)
    return replace(memory, settled=memory.settled and not (is_losing or is_young))
