"""Rank stacks by their growth per step, and fold them into a flame graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leaklab.store.traces import AllocationSite, Flame, Frame
from leaklab.verdict.growth.series import Floats, Series

MAX_SITES = 300
# Of all growth. What is smaller is not shown, and a site is then kept only to compare arms.
LEAST_SHARE = 0.01
MAX_FLAME_DEPTH = 120
MAX_FRAMES = 12


@dataclass(frozen=True)
class Stack:
    frames: tuple[Frame, ...]
    values: Floats
    """Its live bytes at each checkpoint after warm-up."""
    source: str = ""


def steady_growth(series: Series) -> float:
    """Return the growth per step, without what comes and goes, jumps once or has stopped."""
    later = series[max(int(np.searchsorted(series.x, series.end / 2, "right")) - 1, 1) :]
    rises = np.count_nonzero(series.new_highs > series.rise / 1000)
    if series.rise <= 2 * series.max_drawdown or rises < 2 or not later.span:
        return 0
    return max(0, min(series.rise / series.span, later.rise / later.span))


def rank(
    steps: Sequence[int], stacks: Iterable[Stack]
) -> tuple[float, list[AllocationSite], list[Flame]]:
    """Return the total growth per step, its largest sites, and its flame graph."""
    groups: dict[object, list[Stack]] = defaultdict(list)
    for stack in stacks:
        site = AllocationSite(0, stack.frames, "")
        groups[site.line, site.native and site.native.function].append(stack)
    x = np.array(steps, float)
    sites, weighted = [], []
    for group in groups.values():
        if rate := steady_growth(Series(x, np.sum([stack.values for stack in group], axis=0))):
            rises = np.array([max(stack.values[-1] - stack.values[0], 0) for stack in group])
            largest = group[rises.argmax()]
            sites.append(AllocationSite(round(rate, 3), _innermost(largest.frames), largest.source))
            weighted += [
                (_without_recursion(stack.frames), float(rate * rise / rises.sum()))
                for stack, rise in zip(group, rises, strict=True)
            ]
    total = sum(site.bytes_per_step for site in sites)
    sites.sort(key=lambda site: -site.bytes_per_step)
    least = total * LEAST_SHARE
    kept = [
        site
        if site.bytes_per_step >= least or site is sites[0]
        else replace(site, frames=tuple(filter(None, (site.line, site.native))))
        for site in sites[:MAX_SITES]
    ]
    return round(total, 3), kept, _flames(weighted, 0, least)


def _label(frame: Frame) -> str:
    return frame.function if frame.native else str(frame)


def _innermost(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Of Python, and of native code."""
    python, native = ([f for f in frames if f.native is kind] for kind in (False, True))
    return (*python[-MAX_FRAMES:], *native[-MAX_FRAMES:])


def _without_recursion(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Each function where it first appears, so that callers of any depth fold together."""
    first: dict[str, Frame] = {}
    line = AllocationSite(0, tuple(frames), "").line
    for frame in frames:
        # Only the innermost keeps its line, or each caller's line would split the graph.
        if frame.function and frame is not line:
            frame = replace(frame, line=0)
        first.setdefault(_label(frame), frame)
    return tuple(first.values())


def _flames(
    weighted: Sequence[tuple[tuple[Frame, ...], float]], depth: int, least: float
) -> list[Flame]:
    groups: dict[tuple[str, bool], list[tuple[tuple[Frame, ...], float]]] = defaultdict(list)
    for frames, rate in weighted:
        if depth < min(len(frames), MAX_FLAME_DEPTH):
            groups[_label(frames[depth]), frames[depth].native].append((frames, rate))
    rates = {key: sum(rate for _, rate in group) for key, group in groups.items()}
    return [
        Flame(key[0], round(rate, 3), key[1], tuple(_flames(groups[key], depth + 1, least)))
        for key, rate in sorted(rates.items(), key=lambda item: -item[1])
        if rate >= least > 0
    ]
