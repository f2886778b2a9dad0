"""Judge memory as a whole, from the trends of its parts."""

import dataclasses
from collections.abc import Callable, Sequence

from leaklab.verdict.model import Estimate, Trend

CLEAREST_FIRST = ("leak", "inconclusive", "no-leak")
# The same memory, seen another way. An allocator that reserves much at once shows its growth only
# in the pages that it touches, and a leak that is never touched shows only in what is mapped.
_SECOND_VIEWS = {
    "other_mapped_bytes": "other_resident_bytes",
    "anon_mapped_bytes": "anon_resident_bytes",
    "child_memory_bytes": "child_mapped_bytes",
}


def judge_memory(
    counters: Sequence[str], judge: Callable[[str], Trend | None], *, knows_its_allocators: bool
) -> tuple[Trend | None, list[Trend]]:
    """Return the trend of the whole and of its parts, or None if a part was not seen."""
    parts: list[Trend] = []
    for counter in counters:
        trend = judge(counter)
        if trend is None:
            return None, []
        second = judge(_SECOND_VIEWS[counter]) if counter in _SECOND_VIEWS else None
        if second and _sees_more(second, trend, parts):
            # A fixed buffer that is touched as it fills looks the same, until it wraps around.
            trend = dataclasses.replace(second, settled=False)
        elif second and second.rate.value > 0 and not (knows_its_allocators and second.settled):
            # An allocator's reserve hides all that its pages do not show.
            trend = dataclasses.replace(trend, detectable=max(trend.detectable, second.detectable))
        parts.append(trend)
    parts = _downgrade_idle_tables(parts)
    whole = _together(parts)
    if whole.verdict == "no-leak" and "heap_bytes" in counters:
        free = judge("free_heap_bytes")
        if free and free.shape in ("linear", "slowing"):
            whole = dataclasses.replace(whole, shape="fragmentation")
    return whole, parts


def _sees_more(second: Trend, first: Trend, exact: Sequence[Trend]) -> bool:
    """Pages also follow the growth that malloc and Python have already accounted for."""
    if second.rate.value <= 2 * sum(max(trend.rate.value, 0) for trend in exact):
        return False
    if second.verdict == "leak" == first.verdict:
        return second.shape == "linear" and (
            first.shape == "staircase"
            or second.rate.low > 2 * first.rate.high
            or (first.rate.low < second.rate.low and second.rate.high < first.rate.high)
        )
    return CLEAREST_FIRST.index(second.verdict) < CLEAREST_FIRST.index(first.verdict)


def _downgrade_idle_tables(parts: Sequence[Trend]) -> list[Trend]:
    """A table doubles on schedule until its entries stop, and only they show when that is."""
    ending = any(trend.shape == "slowing" or trend.ended_late for trend in parts)
    return [
        as_inconclusive(trend) if ending and trend.shape == "staircase" else trend
        for trend in parts
    ]


def as_inconclusive(trend: Trend) -> Trend:
    """Return the trend with its verdict withdrawn."""
    return dataclasses.replace(trend, verdict="inconclusive", shape="irregular")


def _together(trends: Sequence[Trend]) -> Trend:
    """Named after its largest part. What could hide in the other parts widens the interval."""
    first = min(trends, key=lambda t: (CLEAREST_FIRST.index(t.verdict), -t.rate.value))
    if first.verdict == "no-leak":
        first = next((trend for trend in trends if trend.shape != "flat"), trends[0])
    rates = [trend.rate for trend in trends if trend.verdict == first.verdict]
    doubt = sum(max(t.rate.high, 0) for t in trends if t.verdict == "inconclusive" != first.verdict)
    noise = sum(max(t.rate.high, 0) for t in trends if t.verdict == "no-leak" != first.verdict)
    value, low, high = map(sum, zip(*((r.value, r.low, r.high) for r in rates), strict=True))
    rate = Estimate(value, low, high + doubt + noise)
    detectable = sum(trend.detectable for trend in trends)
    settled = first.settled and doubt <= max(rate.value, 0) / 4
    return dataclasses.replace(first, rate=rate, detectable=detectable, settled=settled)
