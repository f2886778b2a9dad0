"""The growth question: does something grow without bound, step after step?"""

from collections.abc import Sequence

import numpy as np

from leaklab.counters import COUNTERS
from leaklab.results.samples import Sample
from leaklab.units import StepWords, share
from leaklab.verdict.columns import (
    HANDLES,
    Columns,
    columns_of,
    gpu_counters,
    joined,
    memory_counters,
)
from leaklab.verdict.growth.memory import CLEAREST_FIRST, in_doubt, judge_memory
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.trend import MIN_STEPS, judge_counter
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, PairOutcome, PairVerdict, Trend

# Rates within a tenth of each other are the same leak.
MARGIN = 0.1
# Rates further apart than this are not called the same, however wide their intervals.
ALIKE_FACTOR = 1.5
_WORST_FIRST: tuple[PairOutcome, ...] = (
    "regressed",
    "not-fixed",
    "inconclusive",
    "reduced",
    "fixed",
    "not-reproduced",
)
_NOUNS = {
    "descriptors": "descriptors",
    "threads": "threads",
    "children": "child processes",
    "file_mappings": "file mappings",
    "gpu_allocated_bytes": "of GPU memory",
    "gpu_other_bytes": "of GPU memory",
}
_QUIET_SHAPES = {
    "levels-off": "levels off",
    "jump": "jumps once and then stays level",
    "fragmentation": "only fragments its heap",
}


def judge_growth(arm: ArmRuns, words: StepWords) -> ArmVerdict:
    return _judge([columns_of(run.levels) for run in arm.runs], arm.steps, words, on_gpu=arm.on_gpu)


def judge_levels(levels: Sequence[Sample]) -> ArmVerdict:
    """For the stopping rule: the verdict on a run that is still going."""
    return _judge([columns_of(levels)], levels[-1].step, StepWords(), on_gpu=False)


def _judge(runs: Sequence[Columns], steps: int, words: StepWords, *, on_gpu: bool) -> ArmVerdict:
    if min((len(run["step"]) for run in runs), default=0) <= MIN_STEPS:
        more = MIN_STEPS if steps < MIN_STEPS and not words.tick_s else "more samples"
        return ArmVerdict(
            "inconclusive", f"ran {words.span(steps)}, and a verdict needs {more}", steps
        )

    def judge(counter: str) -> Trend | None:
        whole = [Series(run["step"], run[counter]) for run in runs]
        seen = [series[np.flatnonzero(~np.isnan(series.y))] for series in whole]
        # A sample can miss a counter when a child ends in the middle of it.
        if any(len(s) <= max(MIN_STEPS, len(w) * 0.9) for s, w in zip(seen, whole, strict=True)):
            return None
        trend = judge_counter(counter, seen)
        if counter == "other_resident_bytes" and trend.verdict == "leak":
            return trend if all(map(_outgrows_the_heap, runs)) else in_doubt(trend)
        return trend

    samples = joined(runs)
    needed = memory_counters(samples)
    memory, parts = judge_memory(needed, judge)
    on_device = gpu_counters(samples, on_gpu=on_gpu)
    apart = {name: judge(name) for name in (*HANDLES, *on_device)}
    unseen = tuple(name for name, trend in apart.items() if trend is None)
    if memory is None or (on_gpu and set(on_device) <= set(unseen)):
        reason = f"has {'GPU ' if memory else ''}memory that cannot be read here"
        return ArmVerdict("inconclusive", reason, steps, unseen=unseen)
    if "heap_bytes" not in needed:
        unseen = ("heap_bytes", *unseen)
    others = [trend for trend in (*apart.values(), judge("file_mappings")) if trend]
    # A leaked thread or child brings memory with it, so a handle that leaks is named first.
    leaking = [trend for trend in others if trend.verdict == "leak"]
    families = [*leaking, memory, *(trend for trend in others if trend not in leaking)]
    families.sort(key=lambda trend: CLEAREST_FIRST.index(trend.verdict))
    reason = _describe(families[0], steps, words)
    if also := [_rate(t.rate.value, t, words) for t in families[1:] if t.verdict == "leak"]:
        reason += f", and {' and '.join(also)}"
    if unseen:
        labels = ", ".join(COUNTERS[name].noun for name in unseen)
        # Two pairs of brackets in a row would read badly.
        opening = f"{reason[:-1]}; " if reason.endswith(")") else f"{reason} ("
        reason = f"{opening}not seen: {labels})"
    return ArmVerdict(
        families[0].verdict, reason, steps, tuple(families), (*parts, *others), unseen
    )


def _outgrows_the_heap(run: Columns) -> bool:
    """Pages that malloc has had all along count as other pages when they are first touched."""
    other, live, free = (
        run[name][1:] for name in ("other_resident_bytes", "heap_bytes", "free_heap_bytes")
    )
    untouched = np.fmax.reduce(live + free) - live[0]
    return not np.fmax.reduce(other) - other[0] <= untouched


def _rate(per_step: float, trend: Trend, words: StepWords) -> str:
    return words.rate(per_step, trend.rate.unit, _NOUNS.get(trend.counter, ""))


def _describe(trend: Trend, steps: int, words: StepWords) -> str:
    rate, seen = _rate(trend.rate.value, trend, words), words.span(steps)
    if trend.verdict == "leak":
        return f"leaks {'about ' if trend.shape == 'staircase' else ''}{rate}"
    if trend.verdict == "inconclusive":
        how = "ever more slowly" if trend.shape == "slowing" else "too unevenly to call it a leak"
        label = COUNTERS[trend.counter].noun
        return f"grows {how} ({label}, {rate} on average), and needs more than {seen} to decide"
    quiet = _QUIET_SHAPES.get(trend.shape, "shows no leak")
    return f"{quiet} in {seen} (a leak of {_rate(trend.detectable, trend, words)} would have shown)"


def _describe_in(arm: ArmVerdict, trend: Trend, words: StepWords) -> str:
    """One family of an arm. If only another one leaks, the arm must not read as clean."""
    described = _describe(trend, arm.steps, words)
    if arm.verdict == "leak" != trend.verdict:
        return f"{_describe(arm.families[0], arm.steps, words)}, and otherwise {described}"
    return described


def compare_growth(before: ArmVerdict, after: ArmVerdict, words: StepWords) -> PairVerdict:
    """Each family is compared on its own, and the worst outcome stands."""
    if not (before.families and after.families):
        name, arm = ("After", after) if before.families else ("Before", before)
        return PairVerdict("inconclusive", f"{name} {arm.reason}.")
    afters = {family_of(trend): trend for trend in after.families}
    pairs = [(trend, afters.get(family_of(trend))) for trend in before.families]
    for was, now in pairs:
        if now is None and was.verdict == "leak":
            return PairVerdict("inconclusive", f"After {after.reason}.")
    # What only after has, such as GPU memory, has nothing to be compared with.
    befores = {family_of(trend) for trend in before.families}
    if any(trend.verdict != "no-leak" for name, trend in afters.items() if name not in befores):
        return PairVerdict("inconclusive", f"Before {before.reason}; after {after.reason}.")
    outcomes = [
        (_outcome(was, now, after.steps), was, now)
        for was, now in pairs
        # Doubt about before does not matter where after is clean and another leak reproduces.
        if now and (before.verdict, was.verdict, now.verdict) != ("leak", "inconclusive", "no-leak")
    ]
    verdict, was, now = min(outcomes, key=lambda outcome: _WORST_FIRST.index(outcome[0]))
    reason = f"Before {_describe_in(before, was, words)}; after {_describe_in(after, now, words)}."
    removed = None
    if verdict == "fixed":
        removed = 1.0
    elif verdict == "reduced":
        removed = 1 - now.rate.value / was.rate.value
        reason += f" That removes {share(removed)} of the leak."
    elif verdict == "inconclusive" and "inconclusive" not in (was.verdict, now.verdict):
        reason += " That is too coarse to tell them apart; run more steps."
    if unseen := dict.fromkeys([*before.unseen, *after.unseen]):
        reason += f" Not seen: {', '.join(COUNTERS[name].noun for name in unseen)}."
    shown = now if verdict == "regressed" else was
    return PairVerdict(verdict, reason, removed, shown.counter)


def family_of(trend: Trend) -> str:
    return "memory" if trend.is_host_memory else trend.counter


def _outcome(was: Trend, now: Trend, steps_after: int) -> PairOutcome:
    match was.verdict, now.verdict:
        case "no-leak", "no-leak":
            return "not-reproduced"
        case "no-leak", "leak" if now.rate.low > was.detectable:
            return "regressed"
        case "leak", "no-leak" if steps_after < was.shows_by:
            return "inconclusive"
        case "leak", "no-leak" if now.detectable <= coarsest_fix(was):
            return "fixed"
        case "leak", "leak" if now.rate.high < (1 - MARGIN) * was.rate.low:
            return "reduced"
        case "leak", "leak" if now.rate.low > (1 + MARGIN) * was.rate.high:
            return "regressed"
        case "leak", "leak" if _are_alike(was.rate, now.rate):
            return "not-fixed"
    return "inconclusive"


def _are_alike(was: Estimate, now: Estimate) -> bool:
    """Jumps only raise the upper end. Before's alone may be a rare leak that the fix has ended."""
    return (
        1 / ALIKE_FACTOR < now.value / was.value < ALIKE_FACTOR
        and was.high < ALIKE_FACTOR * now.high
    )


def coarsest_fix(leak: Trend) -> float:
    """How much may go unseen in a fix of this leak. Handles are whole, so none hides in part."""
    return leak.rate.low * (MARGIN if leak.rate.unit == "bytes" else 1 - MARGIN)
