"""The growth question: does something grow without bound, step after step?"""

import dataclasses
from collections.abc import Sequence

from leaklab.counters import COUNTERS
from leaklab.units import amount, counted, share
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, PairOutcome, PairVerdict, Trend
from leaklab.verdict.tables import HANDLES, at_steps, by_step, memory_counters
from leaklab.verdict.trend import MIN_STEPS, judge_counter

# Rates within a tenth of each other are the same leak.
MARGIN = 0.1
_WORST_FIRST: tuple[PairOutcome, ...] = (
    "regressed",
    "not-fixed",
    "inconclusive",
    "reduced",
    "fixed",
    "not-reproduced",
)
_CLEAREST_FIRST = ("leak", "inconclusive", "no-leak")
_NOUNS = {"descriptors": "descriptors", "threads": "threads", "children": "child processes"}
_QUIET_SHAPES = {
    "levels-off": "levels off",
    "jump": "jumps once and then stays level",
    "fragmentation": "fragments its heap, and leaks nothing",
}


def judge_growth(arm: ArmRuns, step_name: str) -> ArmVerdict:
    steps = arm.steps
    if steps < MIN_STEPS:
        reason = f"ran {counted(steps, step_name)}, and a verdict needs {MIN_STEPS}"
        return ArmVerdict("inconclusive", reason, steps)
    samples = at_steps(arm.samples[arm.samples["step"] <= steps])
    memory = memory_counters(samples)
    seen = [name for name in (*memory, *HANDLES) if samples[name].notna().all()]
    unseen = tuple(name for name in (*memory, *HANDLES) if name not in seen)
    if not set(seen) >= set(memory):
        return ArmVerdict(
            "inconclusive", "has memory that cannot be read here", steps, unseen=unseen
        )

    def judge(counter: str) -> Trend:
        return judge_counter(counter, by_step(samples, counter).to_numpy(float), len(seen))

    counters = tuple(map(judge, seen))
    together = _together(counters[: len(memory)])
    if "heap_bytes" not in memory:
        unseen = ("heap_bytes", *unseen)
    elif together.verdict == "no-leak" and judge("free_heap_bytes").verdict == "leak":
        together = dataclasses.replace(together, shape="fragmentation")
    # A leaked thread or child brings memory with it, so a handle that leaks is named first.
    families = sorted(
        [together, *counters[len(memory) :]],
        key=lambda t: (_CLEAREST_FIRST.index(t.verdict), t.verdict == "leak" and t is together),
    )
    reason = _describe(families[0], steps, step_name)
    if unseen:
        reason += f" (not seen: {', '.join(COUNTERS[name].label.lower() for name in unseen)})"
    return ArmVerdict(families[0].verdict, reason, steps, tuple(families), counters, unseen)


def _together(trends: Sequence[Trend]) -> Trend:
    """Memory as a whole, named after its largest part. An undecided part widens the interval."""
    first = min(trends, key=lambda t: (_CLEAREST_FIRST.index(t.verdict), -t.rate.value))
    if first.verdict == "no-leak":
        first = next((trend for trend in trends if trend.shape != "flat"), trends[0])
    rates = [trend.rate for trend in trends if trend.verdict == first.verdict]
    doubt = sum(max(t.rate.high, 0) for t in trends if t.verdict == "inconclusive" != first.verdict)
    rate = Estimate(
        sum(rate.value for rate in rates),
        sum(rate.low for rate in rates),
        sum(rate.high for rate in rates) + doubt,
    )
    return dataclasses.replace(first, rate=rate, detectable=sum(t.detectable for t in trends))


def _amount(value: float, trend: Trend) -> str:
    return f"{amount(value, trend.rate.unit)} {_NOUNS.get(trend.counter, '')}".strip()


def _describe(trend: Trend, steps: int, step_name: str) -> str:
    rate, seen = f"{_amount(trend.rate.value, trend)} per {step_name}", counted(steps, step_name)
    if trend.verdict == "leak":
        return f"leaks {'about ' if trend.shape == 'staircase' else ''}{rate}"
    if trend.verdict == "inconclusive":
        how = "ever more slowly" if trend.shape == "slowing" else "too unevenly to call it a leak"
        label = COUNTERS[trend.counter].label.lower()
        return f"grows {how} ({label}, {rate} on average), and needs more than {seen} to decide"
    quiet = _QUIET_SHAPES.get(trend.shape, "shows no leak")
    return f"{quiet} in {seen}, down to {_amount(trend.detectable, trend)} per {step_name}"


def compare_growth(before: ArmVerdict, after: ArmVerdict, step_name: str) -> PairVerdict:
    """Memory and each kind of handle are compared on their own, and the worst outcome stands."""
    if not (before.families and after.families):
        name, arm = ("After", after) if before.families else ("Before", before)
        return PairVerdict("inconclusive", f"{name} {arm.reason}.")
    afters = {_family(trend): trend for trend in after.families}
    pairs = [(trend, afters.get(_family(trend))) for trend in before.families]
    for was, now in pairs:
        if now is None and was.verdict == "leak":
            return PairVerdict("inconclusive", f"After {after.reason}.")
    outcomes = [
        (_outcome(was, now), was, now)
        for was, now in pairs
        # Doubt about before does not matter where after is clean and another leak reproduces.
        if now and (before.verdict, was.verdict, now.verdict) != ("leak", "inconclusive", "no-leak")
    ]
    verdict, was, now = min(outcomes, key=lambda outcome: _WORST_FIRST.index(outcome[0]))
    reason = (
        f"Before {_describe(was, before.steps, step_name)}; "
        f"after {_describe(now, after.steps, step_name)}."
    )
    removed = None
    if verdict == "fixed":
        removed = 1.0
    elif verdict == "reduced":
        removed = 1 - now.rate.value / was.rate.value
        reason += f" That removes {share(removed)} of the leak."
    elif verdict == "inconclusive" and "inconclusive" not in (was.verdict, now.verdict):
        reason += " That is too coarse to tell them apart; run more steps."
    if unseen := dict.fromkeys([*before.unseen, *after.unseen]):
        reason += f" Not seen: {', '.join(COUNTERS[name].label.lower() for name in unseen)}."
    shown = now if verdict == "regressed" else was
    return PairVerdict(verdict, reason, removed, shown.counter)


def _family(trend: Trend) -> str:
    return "memory" if trend.rate.unit == "bytes" else trend.counter


def _outcome(was: Trend, now: Trend) -> PairOutcome:
    match was.verdict, now.verdict:
        case "no-leak", "no-leak":
            return "not-reproduced"
        case "no-leak", "leak" if now.rate.low > was.detectable:
            return "regressed"
        case "leak", "no-leak" if now.detectable <= _coarsest(was):
            return "fixed"
        case "leak", "leak" if now.rate.high < (1 - MARGIN) * was.rate.low:
            return "reduced"
        case "leak", "leak" if now.rate.low > (1 + MARGIN) * was.rate.high:
            return "regressed"
        case "leak", "leak":
            return "not-fixed"
    return "inconclusive"


def _coarsest(leak: Trend) -> float:
    """How much may go unseen in a fix of this leak. Handles are whole, so none hides in part."""
    return leak.rate.low * (MARGIN if leak.rate.unit == "bytes" else 1 - MARGIN)
