"""Describe what an arm does, in clauses that have the arm as their subject."""

from leaklab.counters import COUNTED, COUNTERS, RESOURCES
from leaklab.store.inspection import Drift
from leaklab.units import StepWording, amount
from leaklab.verdict.growth.proof import ALL_SHARE
from leaklab.verdict.model import ArmVerdict, BoundedCache, Observations, Trend

# Less garbage for each step, and less growth of resident memory, are part of any program.
NOTABLE_GARBAGE_BYTES, NOTABLE_RESIDENT_BYTES = 64 * 2**10, 8 * 2**20
_NOUNS = {
    "shared_bytes": "of shared memory",
    "uncollected_bytes": "of garbage",
    "gpu_allocated_bytes": "of GPU memory",
    "gpu_other_bytes": "of GPU memory",
}
_DOWN_TO = "measured down to"
_QUIET_SHAPES = {
    "levels-off": "levels off",
    "bounded": "fills a bounded cache, and shows no other growth",
    "jump": "jumps once and then stays level",
    "fragmentation": "only fragments its heap",
}
_UNDECIDED_SHAPES = {
    "slowing": "grows ever more slowly",
    "draining": "still gives memory back, which can hide a leak",
}
_WHY_NO_PROOF = {
    "expires": "whose entries expire",
    "trims": "which trims itself at a size that it counts",
    "keeps": "whose keys may come up again",
}


def reason_for(arm: ArmVerdict, wording: StepWording) -> str:
    """Describe an arm's first family, its other leaks, and what was not seen."""
    reason = describe(arm, arm.families[0], wording)
    others = (trend for trend in arm.families[1:] if trend.verdict == "leak")
    for trend in others:
        is_drift = trend.counter == "references"
        reason += f", and {_drifts(arm, wording) if is_drift else _leaked(arm, trend, wording)}"
    labels = ", ".join(COUNTERS[name].noun for name in arm.unseen)
    if limits := "; ".join(filter(None, [not_scanned(arm), labels and f"not seen: {labels}"])):
        # Two pairs of brackets in a row would read badly.
        closes = reason.endswith(")") and f"({_DOWN_TO}" in reason[reason.rindex("(") :]
        reason = f"{f'{reason[:-1]}; ' if closes else f'{reason} ('}{limits})"
    return reason


def not_scanned(arm: ArmVerdict) -> str:
    """Say that a leak of memory rests on its curve alone, and why."""
    if not any(trend.proof == "curve" for trend in arm.families):
        return ""
    why = arm.observed.why_not_scanned
    return f"not scanned for lost memory{why and f', as {why}'}"


def lost_or_held(arm: ArmVerdict, wording: StepWording) -> str:
    """Say in a sentence how much of an arm's growth is lost and how much is held, if it grows."""
    if arm.levels:
        return (
            "Lost or held is not told: the scan finds what each step loses for good, and this is a "
            "level at one moment."
        )
    if not (arm.grows and arm.memory.grows):
        return ""
    observed, rate = arm.observed, arm.memory.rate.value
    if observed.lost_bytes is None:
        why = observed.why_not_scanned or "the run has too few scans for lost memory, or none"
        return f"Lost or held is not known, as {why}."
    lost_bytes = min(observed.lost_bytes, rate)
    if lost_bytes >= ALL_SHARE * rate:
        return "All of it is lost: nothing points to it."
    holder = f", by {observed.held_by}" if observed.held_by else ""
    if lost_bytes < 1:
        return f"None of it is shown to be lost. It is held{holder}."
    lost, held = wording.rate(lost_bytes), wording.rate(rate - lost_bytes)
    return f"At least {lost} is lost, and at most {held} is held{holder}."


def describe(arm: ArmVerdict, trend: Trend, wording: StepWording) -> str:
    """Describe one family of an arm's counters."""
    if trend.counter == "references":
        if trend.verdict == "inconclusive":
            return (
                f"has a reference count that falls, and needs more than {wording.span(arm.steps)}"
            )
        return _drifts(arm, wording) or "shows no harmful drift in any reference count"
    described = _shape(arm, trend, wording)
    if not trend.is_host_memory:
        return described
    observed = arm.observed
    if trend.grows or trend.shape == "slight":
        described += _where_it_goes(observed, trend, wording)
    if observed.caches:
        link = ": " if trend.verdict == "no-leak" else ", while "
        described += link + ", and ".join(map(_filling, observed.caches))
    if trend.verdict == "no-leak":
        if has_garbage(arm):
            described += f", but {_garbage(arm, wording)}"
        if has_resident_growth(arm):
            described += f", {'and' if has_garbage(arm) else 'but'} {_resident_growth(arm)}"
        if harmless := [drift for drift in observed.references if drift.per_step > 0]:
            described += f"; it {_drift(harmless[0], wording)}"
    return described


def _where_it_goes(observed: Observations, trend: Trend, wording: StepWording) -> str:
    lost_bytes = observed.lost_bytes or 0
    if trend.proof == "lost" and lost_bytes >= ALL_SHARE * trend.rate.value:
        return ", all of it lost"
    lost = f", of which at least {amount(lost_bytes * wording.per[1])} is lost"
    held = f"held by {observed.held_by}" if observed.held_by else "still reachable"
    if trend.proof == "lost":
        return lost + (f" and the rest {held}" if observed.held_by else "")
    if trend.proof == "curve":
        return f", {held}" if observed.held_by else ""
    if trend.proof == "holder":
        if observed.holder and not observed.held_by:
            part = amount(observed.holder.bytes_per_step * wording.per[1])
            return f", of which {part} goes into a container that is never trimmed"
        return f", {held}, which is never trimmed"
    if trend.proof:
        return f", {held} and past the size of ordinary caches"
    holder = observed.holder
    why = holder and trend.grows and (holder.trimming != "keeps" or holder.may_be_a_cache)
    if holder and why and holder.trimming in _WHY_NO_PROOF:
        return f", {held}, {_WHY_NO_PROOF[holder.trimming]}"
    return f", {held}" + ", so it may be a cache that is filling" * trend.grows


def _shape(arm: ArmVerdict, trend: Trend, wording: StepWording) -> str:
    rate, seen = _rate(trend.rate.value, trend, wording), wording.span(arm.steps)
    if trend.verdict == "leak":
        if trend.is_host_memory and arm.observed.stacks:
            return f"leaks {_leaked(arm, trend, wording)}"
        rate = f"about {rate}" if trend.shape == "staircase" else rate
        rate = f"at least {rate}" if trend.is_host_memory and arm.observed.is_hidden else rate
        if trend.counter == "uncollected_bytes":
            return f"leaks {rate}, in cycles that the collector is off for or would reach too late"
        return f"leaks {rate}"
    if trend.grows:
        return f"grows by {'about ' * (trend.shape == 'staircase')}{rate} for all {seen}"
    if trend.shape == "slight":
        return f"may grow by {rate}, which its curve does not show in {seen}"
    if trend.shape == "unlike-declared":
        return f"grows by {rate}, which fits neither the declared caches nor a leak beside them"
    if trend.verdict == "inconclusive":
        how = _UNDECIDED_SHAPES.get(trend.shape, "grows too unevenly to call it a leak")
        label = RESOURCES[trend.counter].noun
        return f"{how} ({label}, {rate} on average), and needs more than {seen} to decide"
    quiet = _QUIET_SHAPES.get(trend.shape, "shows no leak")
    return f"{quiet} in {seen} ({_DOWN_TO} {_rate(trend.detectable, trend, wording)})"


def _leaked(arm: ArmVerdict, trend: Trend, wording: StepWording) -> str:
    if trend.is_host_memory and (stacks := arm.observed.stacks):
        resident = wording.rate(stacks.resident, noun="of resident memory")
        return f"{resident}, beside {amount(stacks.reserved * wording.per[1])} reserved for stacks"
    return _rate(trend.rate.value, trend, wording)


def _rate(per_step: float, trend: Trend, wording: StepWording) -> str:
    if trend.counter in COUNTED:
        return wording.count_rate(per_step, COUNTED[trend.counter])
    return wording.rate(per_step, trend.rate.unit, _NOUNS.get(trend.counter, ""))


def _filling(cache: BoundedCache) -> str:
    entries = f"{cache.entries:,} of its {cache.bound:,} entries"
    return f"{cache.holder} has {entries} and will stop at about {amount(cache.full_bytes)}"


def _drifts(arm: ArmVerdict, wording: StepWording) -> str:
    return ", and ".join(_drift(d, wording) for d in arm.observed.references if d.per_step < 0)


def _drift(drift: Drift, wording: StepWording) -> str:
    rate = wording.count_rate(abs(drift.per_step), "reference", f" to {drift.object}")
    if drift.per_step > 0:
        return f"keeps {rate}, which costs no memory"
    return f"gives up {rate} that it does not own, which ends in a crash"


def has_garbage(arm: ArmVerdict) -> bool:
    """Tell whether a step leaves a notable amount for the collector."""
    return (arm.observed.garbage_bytes or 0) >= NOTABLE_GARBAGE_BYTES


def has_resident_growth(arm: ArmVerdict) -> bool:
    """Tell whether resident memory notably outgrows live memory."""
    return bool(arm.observed.resident and arm.observed.resident.low >= NOTABLE_RESIDENT_BYTES)


def _garbage(arm: ArmVerdict, wording: StepWording) -> str:
    rate = wording.rate(arm.observed.garbage_bytes or 0)
    return f"leaves {rate} in reference cycles, to wait for the collector"


def _resident_growth(arm: ArmVerdict) -> str:
    assert arm.observed.resident
    return f"gains {amount(arm.observed.resident.value)} of resident memory that is not live"
