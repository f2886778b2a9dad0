"""Turn the growth of two arms into the verdict on a fix."""

from leaklab.counters import COUNTERS
from leaklab.units import StepWording, amount, as_shown, share
from leaklab.verdict.growth.wording import (
    describe,
    has_garbage,
    has_resident_growth,
    not_scanned,
)
from leaklab.verdict.model import ArmVerdict, Estimate, PairOutcome, PairVerdict, Trend, curve_of

# Rates within a tenth of each other are the same leak.
MARGIN = 0.1
# Rates further apart than this are not called the same, however wide their intervals.
ALIKE_FACTOR = 1.5
# Growth that slows, or that ends with its loop, counts as none if it is under this share of a leak.
NEGLIGIBLE_SHARE = 0.001
NOTABLE_JUMP_BYTES = 64 * 2**10
_WORST_FIRST = ("regressed", "not-fixed", "inconclusive", "reduced", "fixed", "not-reproduced")


def compare_growth(before: ArmVerdict, after: ArmVerdict, wording: StepWording) -> PairVerdict:
    """Compare each family of counters on its own, and return the worst outcome."""
    if not (before.families and after.families):
        name, arm = ("After", after) if before.families else ("Before", before)
        return PairVerdict("inconclusive", f"{name} {arm.reason}.")
    afters = {family_of(trend): trend for trend in after.families}
    pairs = [(trend, afters.get(family_of(trend))) for trend in before.families]
    for was, now in pairs:
        if now is None and was.grows:
            return PairVerdict("inconclusive", f"After {after.reason}.")
    # What only after has, such as GPU memory, has nothing to be compared with.
    befores = {family_of(trend) for trend in before.families}
    if any(trend.verdict != "no-leak" for name, trend in afters.items() if name not in befores):
        return PairVerdict("inconclusive", f"Before {before.reason}; after {after.reason}.")
    outcomes = [
        (_outcome(was, now, after), was, now)
        for was, now in pairs
        # Doubt about before does not matter where after is clean and another leak reproduces.
        if now and not (before.grows and (_state(was), _state(now)) == ("unclear", "level"))
    ]
    verdict, was, now = min(outcomes, key=lambda outcome: _WORST_FIRST.index(outcome[0]))
    clauses = _describe_in(before, was, wording), _describe_in(after, now, wording)
    reason = "Before {}; after {}.".format(*clauses)
    removed, counter = None, curve_of((now if verdict == "regressed" else was).counter)
    if verdict == "fixed":
        removed = 1.0
    elif verdict == "reduced":
        removed = 1 - now.rate.value / was.rate.value
        reason += f" That removes {share(_share_shown(was.rate, now.rate))} of the leak."
    elif verdict == "inconclusive" and "unclear" not in (_state(was), _state(now)):
        reason += " That is too coarse to tell them apart."
    elif verdict == "not-reproduced" and (pair := _without_a_leak(before, after, reason, wording)):
        verdict, reason = pair.verdict, pair.reason
        removed, counter = pair.share_removed, pair.counter
    reason += _first_jump(before, after, was) if removed else ""
    return PairVerdict(verdict, reason + _limits(before, after), removed, counter)


def _limits(before: ArmVerdict, after: ArmVerdict) -> str:
    limit = not_scanned(before) or not_scanned(after)
    unseen = ", ".join(COUNTERS[n].noun for n in dict.fromkeys([*before.unseen, *after.unseen]))
    return (limit and f" It was {limit}.") + (unseen and f" Not seen: {unseen}.")


def _share_shown(was: Estimate, now: Estimate) -> float:
    if was.unit != "bytes":
        return 1 - now.value / was.value
    return 1 - as_shown(now.value) / as_shown(was.value)


def _first_jump(before: ArmVerdict, after: ArmVerdict, leak: Trend) -> str:
    """A sentence on one that stands out in a chart of both, where it would look like the leak."""
    if not (leak.is_host_memory and leak.grows):
        return ""
    size = after.observed.first_rise_bytes or 0
    leaked_bytes = leak.rate.value * min(before.steps, after.steps)
    if size < max(leaked_bytes / 4, NOTABLE_JUMP_BYTES):
        return ""
    return f" After also takes {amount(size)} once, at its start."


def family_of(trend: Trend) -> str:
    """Return the name under which two arms' trends are compared."""
    return "memory" if trend.is_host_memory else trend.counter


def _state(trend: Trend) -> str:
    """A pair is decided by the change in growth, whether or not that is shown to be a leak."""
    return "grows" if trend.grows else "level" if trend.verdict == "no-leak" else "unclear"


def _outcome(was: Trend, now: Trend, after: ArmVerdict) -> PairOutcome:
    has_an_end = now.shape == "slowing" or (after.observed.loop_ended and now.verdict != "leak")
    is_negligible = has_an_end and now.rate.high < NEGLIGIBLE_SHARE * was.rate.low
    match _state(was), "level" if was.grows and is_negligible else _state(now):
        case "level", "level":
            return "not-reproduced"
        case "level", "grows" if now.rate.low > was.detectable:
            return "regressed"
        case "grows", "level" if after.steps < was.min_steps_to_detect:
            return "inconclusive"
        case "grows", "level" if now.detectable <= max_undetected_rate(was):
            return "fixed"
        case "grows", "grows" if now.rate.high < (1 - MARGIN) * was.rate.low:
            return "reduced"
        case "grows", "grows" if now.rate.low > (1 + MARGIN) * was.rate.high:
            return "regressed"
        case "grows", "grows" if _are_alike(was.rate, now.rate):
            return "not-fixed"
    return "inconclusive"


def _are_alike(was: Estimate, now: Estimate) -> bool:
    """Jumps only raise the upper end. Before's alone may be a rare leak that the fix has ended."""
    return (
        1 / ALIKE_FACTOR < now.value / was.value < ALIKE_FACTOR
        and was.high < ALIKE_FACTOR * now.high
    )


def max_undetected_rate(leak: Trend) -> float:
    """Return how much may go unseen in a fix of this leak. No handle hides in part."""
    return leak.rate.low * (MARGIN if leak.rate.unit == "bytes" else 1 - MARGIN)


def _describe_in(arm: ArmVerdict, trend: Trend, wording: StepWording) -> str:
    """One family of an arm. If only another one leaks, the arm must not read as clean."""
    described = describe(arm, trend, wording)
    if arm.grows and not trend.grows:
        return f"{describe(arm, arm.families[0], wording)}, and otherwise {described}"
    return described


def _without_a_leak(
    before: ArmVerdict, after: ArmVerdict, reason: str, wording: StepWording
) -> PairVerdict | None:
    """A change may still have cured garbage that waits, or resident memory that grows."""
    was, now = before.observed, after.observed
    if has_garbage(before) and was.garbage_bytes and now.garbage_bytes is not None:
        counter, what = "garbage_bytes", "garbage"
        left = most_left = now.garbage_bytes / was.garbage_bytes
        change = f"from {amount(was.garbage_bytes)} to {wording.rate(now.garbage_bytes)}"
    elif has_resident_growth(before) and was.resident and now.resident:
        counter, what = "anon_resident_bytes", "growth of resident memory"
        left = now.resident.value / was.resident.value
        most_left = now.resident.high / was.resident.low
        change = f"from {amount(was.resident.value)} to {amount(now.resident.value)}"
        if after.steps < before.steps * 3 / 4 and most_left <= 1 / ALIKE_FACTOR:
            return PairVerdict("inconclusive", f"{reason} After ran too few steps to compare that.")
    else:
        return None
    if most_left > 1 / ALIKE_FACTOR:
        reason += f" The change does not cure the {what}."
        return PairVerdict("not-reproduced", reason, counter=counter)
    verdict: PairOutcome = "fixed" if most_left <= MARGIN else "reduced"
    reason += f" Neither leaks, but the change cuts the {what} {change}."
    return PairVerdict(verdict, reason, 1 - left, counter)
