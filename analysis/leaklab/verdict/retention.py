"""The retention question: how much stays held at a named phase?"""

import numpy as np
import pandas as pd

from leaklab.measure.samples import phase_label
from leaklab.units import amount, share
from leaklab.verdict.growth import MARGIN
from leaklab.verdict.intervals import mean_of
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, PairOutcome, PairVerdict
from leaklab.verdict.tables import gpu_counters, memory_counters, with_idle_allocator


def judge_retention(arm: ArmRuns, phase: str, allowance_bytes: int) -> ArmVerdict:
    steps = arm.steps
    samples = with_idle_allocator(arm.samples[arm.samples["kind"] != "time"].set_index("repeat"))
    on_device = gpu_counters(samples, on_gpu=arm.on_gpu)
    parts = [*memory_counters(samples), *on_device]
    live = samples[parts].sum(axis=1, skipna=False)
    at_phase = (samples["kind"] == "phase") & (samples["phase"] == phase_label(phase))
    if samples.index[at_phase].nunique() < len(arm.records):
        return ArmVerdict(
            "error", f"never reached the phase {phase!r}; step() must yield it", steps
        )

    def rise(levels: "pd.Series[float]") -> "pd.Series[float]":
        return levels[at_phase].groupby("repeat").max() - levels[samples["kind"] == "ready"]

    held = rise(live)
    if held.isna().any():
        return ArmVerdict("inconclusive", "has memory that cannot be read here", steps)
    holds = f"holds {amount(held.mean())}{' on host and GPU together' if on_device else ''}"
    if len(held) < 2:
        return ArmVerdict("inconclusive", f"{holds} in one run, and a verdict needs two", steps)
    mean = mean_of(np.array(held, dtype=np.float64))
    estimate = Estimate(mean.value, *mean.interval())
    if estimate.low > allowance_bytes:
        rises = {part: rise(samples[part]).mean() for part in parts}
        largest = max(rises, key=rises.__getitem__)
        return ArmVerdict("leak", holds, steps, held=estimate, held_in=largest)
    if estimate.high <= allowance_bytes:
        unused = rise(samples["anon_resident_bytes"]) - held
        freed_bytes = np.minimum(rise(samples["free_heap_bytes"]), unused).mean()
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
    saving = f" That saves {amount(was.value - now.value)}, or {share(removed)}."
    return PairVerdict(verdict, reason + saving, removed, before.held_in)
