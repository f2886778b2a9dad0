"""The budget question: at which step does the job exceed a memory budget?"""

from statistics import median

from leaklab.units import amount, counted
from leaklab.verdict.model import ArmRuns, ArmVerdict, PairOutcome, PairVerdict

COUNTER = "tree_memory_bytes"


def budget_from(reference: ArmRuns, factor: float) -> int | None:
    """The same for every arm. The reference's highest run counts, so that all of its runs fit."""
    if any(record.status != "finished" for record in reference.records):
        return None
    return round(factor * float(reference.samples[COUNTER].max()))


def judge_budget(arm: ArmRuns, budget_bytes: int, step_name: str) -> ArmVerdict:
    steps = arm.steps
    samples = arm.samples.dropna(subset=COUNTER)
    peaks = tuple(int(peak) for peak in samples.groupby("repeat")[COUNTER].max())
    over = samples[samples[COUNTER] > budget_bytes].groupby("repeat")["step"].min()
    passed_at = tuple(int(step) for step in over)
    if len(peaks) < len(arm.records):
        return ArmVerdict("inconclusive", "has memory that cannot be read here", steps)
    peak = f"peaks at {amount(median(peaks))}"
    if not passed_at:
        reason = f"stays within the budget for {counted(steps, step_name)} and {peak}"
        return ArmVerdict("no-leak", reason, steps, peak_bytes=peaks)
    if len(passed_at) < len(peaks):
        reason = f"exceeds the budget in only {len(passed_at)} of {len(peaks)} runs"
        return ArmVerdict("inconclusive", reason, steps, peak_bytes=peaks, passed_at=passed_at)
    first, last = min(passed_at), max(passed_at)
    when = f"{step_name} {first}{f' to {last}' if last > first else ''}" if last else "set-up"
    reason = f"exceeds the budget in {when} and {peak}"
    return ArmVerdict("leak", reason, steps, peak_bytes=peaks, passed_at=passed_at)


def compare_budget(before: ArmVerdict, after: ArmVerdict, budget_bytes: int) -> PairVerdict:
    reason = f"Before {before.reason}; after {after.reason}. The budget is {amount(budget_bytes)}."
    verdict: PairOutcome = "inconclusive"
    match before.verdict, after.verdict:
        case "leak", "no-leak" if after.steps < max(before.passed_at):
            reason += " After stops short of the step that before fails in."
        case "leak", "no-leak":
            verdict = "fixed"
        case "no-leak", "no-leak":
            verdict = "not-reproduced"
        case "no-leak", "leak" if before.steps >= max(after.passed_at):
            verdict = "regressed"
        case "leak", "leak" if min(after.passed_at) > max(before.passed_at):
            verdict = "reduced"
        case "leak", "leak":
            verdict = "regressed" if max(after.passed_at) < min(before.passed_at) else "not-fixed"
    removed = None
    if verdict in ("fixed", "reduced"):
        removed = max(0, 1 - median(after.peak_bytes) / median(before.peak_bytes))
    return PairVerdict(verdict, reason, removed, COUNTER)
