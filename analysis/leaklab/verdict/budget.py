"""The budget question: at which step does the job exceed a memory budget?"""

from statistics import median

from leaklab.units import amount, counted
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairOutcome, PairVerdict

COUNTER = "tree_memory_bytes"


def budget_from(reference: ArmRuns, factor: float) -> int | None:
    """The same for every arm. The reference's highest run counts, so that all of its runs fit."""
    if any(record.status != "finished" for record in reference.records):
        return None
    levels = (s.counters.get(COUNTER, 0) for run in reference.runs for s in run.samples)
    return round(factor * max(levels, default=0))


def judge_budget(arm: ArmRuns, budget_bytes: int, step_name: str) -> ArmVerdict:
    steps = arm.steps
    runs = [[s for s in run.samples if COUNTER in s.counters] for run in arm.runs]
    peaks = tuple(max(s.counters[COUNTER] for s in run) for run in runs if run)
    over = ([s.step for s in run if s.counters[COUNTER] > budget_bytes] for run in runs)
    exceeded_at = tuple(min(steps) for steps in over if steps)
    if len(peaks) < len(arm.records):
        return ArmVerdict("inconclusive", "has memory that cannot be read here", steps)
    peak = f"peaks at {amount(median(peaks))}"
    if not exceeded_at:
        reason = f"stays within the budget for {counted(steps, step_name)} and {peak}"
        return ArmVerdict("no-leak", reason, steps, peak_bytes=peaks)
    if len(exceeded_at) < len(peaks):
        reason = f"exceeds the budget in only {len(exceeded_at)} of {len(peaks)} runs"
        return ArmVerdict("inconclusive", reason, steps, peak_bytes=peaks, exceeded_at=exceeded_at)
    first, last = min(exceeded_at), max(exceeded_at)
    when = f"{step_name} {first}{f' to {last}' if last > first else ''}" if last else "set-up"
    reason = f"exceeds the budget in {when} and {peak}"
    return ArmVerdict("leak", reason, steps, peak_bytes=peaks, exceeded_at=exceeded_at)


def compare_budget(before: ArmVerdict, after: ArmVerdict, budget_bytes: int) -> PairVerdict:
    reason = f"Before {before.reason}; after {after.reason}. The budget is {amount(budget_bytes)}."
    verdict: PairOutcome = "inconclusive"
    match before.verdict, after.verdict:
        case "leak", "no-leak" if after.steps < max(before.exceeded_at):
            reason += " After stops short of the step that before fails in."
        case "leak", "no-leak":
            verdict = "fixed"
        case "no-leak", "no-leak":
            verdict = "not-reproduced"
        case "no-leak", "leak" if before.steps >= max(after.exceeded_at):
            verdict = "regressed"
        case "leak", "leak" if min(after.exceeded_at) > max(before.exceeded_at):
            verdict = "reduced"
        case "leak", "leak":
            verdict = (
                "regressed" if max(after.exceeded_at) < min(before.exceeded_at) else "not-fixed"
            )
    removed = None
    if verdict in ("fixed", "reduced"):
        removed = max(0, 1 - median(after.peak_bytes) / median(before.peak_bytes))
    return PairVerdict(verdict, reason, removed, COUNTER)
