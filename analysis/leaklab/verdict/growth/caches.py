"""Subtract what bounded caches explain. What is left is judged like any other curve."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.experiment.model import DeclaredCache
from leaklab.store.inspection import FillingCache
from leaklab.verdict.growth.series import Series
from leaklab.verdict.model import BoundedCache, Estimate, Trend

# A container's own size is known to this share: the rest is malloc's headers and rounding.
TABLE_PRECISION = 0.05
# Entries are not steady if their size gains this share from each third of them to the next.
MOST_ENTRY_GROWTH = 0.1
# A case's `entry_size` is taken to be right to this share.
DECLARED_PRECISION = 0.1
# Of all that the caches hold, one with less than this share is not named.
NAMED_SHARE = 0.05
# These see again what another counter has seen.
_SECOND_VIEWS = ("other_resident_bytes", "anon_mapped_bytes", "anon_resident_bytes", "arrow_bytes")


def _held_bytes(cache: FillingCache) -> Series:
    """Against the number of entries."""
    sizes = {n: np.array(held) for n, held in cache.held.items() if COUNTERS[n].unit == "bytes"}
    total = sum((held for n, held in sizes.items() if n not in _SECOND_VIEWS), np.zeros(1))
    entries, first = np.unique(cache.entries, return_index=True)
    total = np.maximum(total, sizes.get("arrow_bytes", 0))
    return Series(entries * 1.0, np.broadcast_to(total, len(cache.entries))[first])


def is_steady(cache: FillingCache) -> bool:
    """Tell whether entries keep their size. If not, a bound on them is none on memory."""
    held = _held_bytes(cache)
    if len(held) < 6 or held.rise <= 0:
        return True
    first, second, third = np.diff([held.at(x) for x in np.linspace(held.x[0], held.end, 4)])
    return bool(min(second - first, third - second) <= second * MOST_ENTRY_GROWTH)


def subtract_caches(caches: Sequence[FillingCache], counter: str, series: Series) -> Series:
    """Subtract what the caches hold, at the steps at which they were measured."""
    holding = [cache for cache in caches if counter in cache.held]
    if not holding:
        return series
    steps = np.array(holding[0].steps, float)
    held = np.sum([cache.held[counter] for cache in holding], axis=0)
    _, in_series, in_steps = np.intersect1d(series.x, steps, return_indices=True)
    return Series(series.x[in_series], series.y[in_series] - held[in_steps])


def table_error_bytes(caches: Sequence[FillingCache]) -> float:
    """Return how far the sizes of the caches' own containers may be off."""
    return TABLE_PRECISION * sum(cache.table_bytes for cache in caches)


def describe_caches(caches: Sequence[FillingCache]) -> tuple[BoundedCache, ...]:
    """Describe the caches that hold a notable share, the largest first."""
    # One that is pruned after so many steps may have passed the length at which it was tried.
    caches = [dataclasses.replace(c, bound=max(c.bound, *c.entries)) for c in caches]
    held = [(cache, _held_bytes(cache)) for cache in caches]
    total = sum(series.rise for _, series in held)
    found = [
        BoundedCache(c.holder, c.entries[-1], c.bound, round(series.rise / series.span * c.bound))
        for c, series in held
        if series.span and series.rise >= NAMED_SHARE * total
    ]
    return tuple(sorted(found, key=lambda cache: -cache.full_bytes))


def subtract_declared_caches(
    memory: Trend, declared: Sequence[DeclaredCache], steps: int
) -> tuple[Trend, tuple[BoundedCache, ...]]:
    """Return the leak that is left beside the declared caches that still fill, and those."""
    filling = [cache for cache in declared if cache.entries_per_step * steps <= cache.entries]
    if memory.verdict != "leak" or not filling:
        return memory, ()
    explained = sum(cache.entry_bytes * cache.entries_per_step for cache in filling)
    error, rate = DECLARED_PRECISION * explained, memory.rate
    left = Estimate(
        rate.value - explained, rate.low - explained - error, rate.high - explained + error
    )
    if left.low > 0:
        memory = dataclasses.replace(memory, rate=left, detectable=left.high)
    elif abs(left.value) <= error:
        memory = Trend(memory.counter, "no-leak", "bounded", left, left.high)
    else:
        memory = dataclasses.replace(memory, verdict="inconclusive", shape="unlike-declared")
    return memory, tuple(
        BoundedCache(
            f"{cache.name} (as declared)",
            round(cache.entries_per_step * steps),
            cache.entries,
            round(cache.entry_bytes * cache.entries),
        )
        for cache in filling
    )
