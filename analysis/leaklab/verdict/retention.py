"""The retention question: how much stays held at a named phase?"""

import numpy as np

from leaklab.results.samples import phase_label
from leaklab.units import amount, as_shown, share
from leaklab.verdict.columns import columns_of, gpu_counters, memory_counters
from leaklab.verdict.growth.intervals import mean_of
from leaklab.verdict.growth.pairs import MARGIN
from leaklab.verdict.growth.series import Floats
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, PairOutcome, PairVerdict


def judge_retention(arm: ArmRuns, phase: str, allowance_bytes: int) -> ArmVerdict:
    steps, label = arm.steps, phase_label(phase)
    phases = [[s for s in run.samples if (s.kind, s.phase) == ("phase", label)] for run in arm.runs]
    if not all(phases):
        reason = f"never reached the phase {phase!r}; step() must yield it"
        return ArmVerdict("error", reason, steps)
    samples = columns_of([s for run in arm.runs for s in run.samples if s.kind != "time"])
    on_device = gpu_counters(samples, on_gpu=arm.on_gpu)
    parts = [*memory_counters(samples), *on_device]
    runs = [columns_of([*run.levels[:1], *at]) for run, at in zip(arm.runs, phases, strict=True)]

    def rise(*counters: str) -> Floats:
        """Of their sum in each run, from set-up to its highest level at the phase."""
        totals = (np.sum([run[name] for name in counters], axis=0) for run in runs)
        return np.array([np.fmax.reduce(total[1:], initial=np.nan) - total[0] for total in totals])

    held = rise(*parts)
    if np.isnan(held).any() or any(run["step"][0] for run in runs):
        where = "GPU " if on_device and np.isnan(rise(*on_device)).any() else ""
        return ArmVerdict("inconclusive", f"has {where}memory that cannot be read here", steps)
    holds = f"holds {amount(held.mean())}{' on host and GPU together' if on_device else ''}"
    if len(held) < 2:
        return ArmVerdict("inconclusive", f"{holds} in one run, and a verdict needs two", steps)
    mean = mean_of(held)
    estimate = Estimate(mean.value, *mean.interval())
    if estimate.low > allowance_bytes:
        largest = max(parts, key=lambda part: rise(part).mean())
        return ArmVerdict("leak", holds, steps, held=estimate, held_in=largest)
    if estimate.high <= allowance_bytes:
        unused = rise("anon_resident_bytes") - held
        freed_bytes = np.minimum(rise("free_heap_bytes"), unused).mean()
        if freed_bytes > allowance_bytes:
            holds += f", while malloc keeps {amount(freed_bytes)} of freed memory in RAM"
        return ArmVerdict("no-leak", holds, steps, held=estimate)
    reason = f"{holds}, too near the allowance to tell"
    return ArmVerdict("inconclusive", reason, steps, held=estimate)


def compare_retention(before: ArmVerdict, after: ArmVerdict, allowance_bytes: int) -> PairVerdict:
    reason = (
        f"Before {before.reason}; after {after.reason}. The allowance is {amount(allowance_bytes)}."
    )
    was, now = before.held, after.held
    if was is None or now is None or "inconclusive" in (before.verdict, after.verdict):
        return PairVerdict("inconclusive", reason)
    verdict: PairOutcome = "not-fixed"
    if after.verdict == "no-leak":
        verdict = "fixed" if before.verdict == "leak" else "not-reproduced"
    elif before.verdict == "no-leak" or now.low > (1 + MARGIN) * was.high:
        verdict = "regressed"
    elif now.high < (1 - MARGIN) * was.low:
        verdict = "reduced"
    if verdict not in ("fixed", "reduced"):
        return PairVerdict(verdict, reason, counter=before.held_in)
    removed = 1 - max(now.value, 0) / was.value
    held, left = as_shown(was.value), as_shown(max(now.value, 0))
    saving = f" That saves {amount(held - left)}, or {share(1 - left / held)}."
    return PairVerdict(verdict, reason + saving, removed, before.held_in)
