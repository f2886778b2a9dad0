"""Judge a peak or retention: read the level of each run, and compare the levels of two arms.

A case may add a threshold, which is a memory budget for a peak and an allowance for retention. It
sorts each arm into `leak` or `no-leak`. Arms that it does not tell apart are compared by level.
"""

from dataclasses import replace
from statistics import median

import numpy as np

from leaklab.experiment.model import Metric
from leaklab.store.runs import Run
from leaklab.store.samples import phase_label
from leaklab.units import amount, as_shown, counted, share
from leaklab.verdict.columns import columns_of, gpu_counters, is_gpu_unknown, memory_counters
from leaklab.verdict.growth.series import Floats
from leaklab.verdict.intervals import Mean, mean_of
from leaklab.verdict.model import ArmRuns, ArmVerdict, Estimate, Level, PairOutcome, PairVerdict

# A smaller difference is none: other versions of the same code differ by as much.
LEAST_SHARE, LEAST_BYTES = 0.02, 2**20
_TREE = "tree_memory_bytes"
# For each level with no threshold: its clause, its name in a sentence, and the counter to draw.
_LEVELS = {
    "peak": ("peaks at {}", "host", _TREE),
    "gpu_peak": ("peaks at {} on the GPU", "GPU", "gpu_bytes"),
    "live": ("holds {} of live memory", "live", "heap_bytes"),
    "resident": ("has {} resident", "resident", _TREE),
    "gpu": ("holds {} on the GPU", "GPU", "gpu_bytes"),
}
_BY_THRESHOLD: dict[tuple[str, str], PairOutcome] = {
    ("leak", "no-leak"): "fixed",
    ("no-leak", "no-leak"): "not-reproduced",
    ("no-leak", "leak"): "regressed",
}
_MOST_TELLING_FIRST: tuple[PairOutcome, ...] = ("regressed", "reduced", "inconclusive", "not-fixed")


def memory_budget_bytes(reference: ArmRuns, factor: float) -> int | None:
    """Return the factor times the reference arm's highest peak, if all of its runs finished."""
    if any(record.status != "finished" for record in reference.records):
        return None
    sizes = (s.counters.get(_TREE, 0) for run in reference.runs for s in run.samples)
    return round(factor * max(sizes, default=0))


def judge_levels(arm: ArmRuns, metric: Metric, threshold_bytes: int | None) -> ArmVerdict:
    """Read an arm's levels, and hold them against the threshold if there is one."""
    if threshold_bytes is not None and metric.phase:
        return _against_allowance(arm, metric.phase, threshold_bytes)
    if threshold_bytes is not None:
        return _against_memory_budget(arm, threshold_bytes, metric.wording.name)
    runs = [levels_of(run, metric) for run in arm.runs]
    names = [name for name in runs[0] if all(name in run for run in runs)]
    if not names or any(is_gpu_unknown(columns_of(run.samples)) for run in arm.runs):
        return _unreadable(arm, on_gpu=bool(names))
    levels = tuple(Level(n, tuple(run[n] for run in runs), _LEVELS[n][2]) for n in names)
    reason = " and ".join(_LEVELS[one.name][0].format(amount(one.mean)) for one in levels)
    verdict, first = ArmVerdict("measured", reason, arm.steps, levels=levels), levels[0]
    if metric.kind == "peak":
        return replace(verdict, peak_bytes=tuple(map(round, first.runs)))
    return replace(verdict, held=_estimate(first) if len(runs) > 1 else None)


def _unreadable(arm: ArmRuns, *, on_gpu: bool = False) -> ArmVerdict:
    reason = f"has {'GPU ' * on_gpu}memory that cannot be read here"
    return ArmVerdict("inconclusive", reason, arm.steps)


def _estimate(level: Level) -> Estimate:
    return Estimate(level.mean, *mean_of(np.array(level.runs)).interval())


def levels_of(run: Run, metric: Metric) -> dict[str, float]:
    """Return a run's peaks, or what it holds after its last step."""
    if metric.kind == "peak":
        columns = columns_of(run.samples)
        # The kernel's own mark misses no peak, and the tree's total has the children too.
        peaks = np.concatenate([columns["peak_rss_bytes"], columns[_TREE]])
        found = {"peak": peaks, "gpu_peak": columns["gpu_bytes"]}
    else:
        last = columns_of(run.step_samples[1:][-1:])
        found = {"resident": last[_TREE], "gpu": last["gpu_bytes"]}
        if "heap_bytes" in (parts := memory_counters(last)):
            found = {"live": np.sum([last[name] for name in parts], axis=0), **found}
    highest = {name: float(np.fmax.reduce(values, initial=0)) for name, values in found.items()}
    return {name: size for name, size in highest.items() if size}


def _against_memory_budget(arm: ArmRuns, memory_budget_bytes: int, step_name: str) -> ArmVerdict:
    runs = [[s for s in run.samples if _TREE in s.counters] for run in arm.runs]
    if not all(runs):
        return _unreadable(arm)
    peaks = tuple(max(s.counters[_TREE] for s in run) for run in runs)
    over = ([s.step for s in run if s.counters[_TREE] > memory_budget_bytes] for run in runs)
    exceeded_at = tuple(min(steps) for steps in over if steps)
    levels, peak = (Level("peak", peaks, _TREE),), f"peaks at {amount(median(peaks))}"
    found = ArmVerdict(
        "leak", "", arm.steps, peak_bytes=peaks, exceeded_at=exceeded_at, levels=levels
    )
    if not exceeded_at:
        reason = f"stays within the budget for {counted(arm.steps, step_name)} and {peak}"
        return replace(found, verdict="no-leak", reason=reason)
    if len(exceeded_at) < len(peaks):
        reason = f"exceeds the budget in only {len(exceeded_at)} of {len(peaks)} runs"
        return replace(found, verdict="inconclusive", reason=reason)
    first, last = min(exceeded_at), max(exceeded_at)
    when = f"{step_name} {first}{f' to {last}' if last > first else ''}" if last else "set-up"
    return replace(found, reason=f"exceeds the budget in {when} and {peak}")


def _against_allowance(arm: ArmRuns, phase: str, allowance_bytes: int) -> ArmVerdict:
    steps, label = arm.steps, phase_label(phase)
    phases = [[s for s in run.samples if (s.kind, s.phase) == ("phase", label)] for run in arm.runs]
    if not all(phases):
        return ArmVerdict(
            "error", f"never reached the phase {phase!r}; step() must yield it", steps
        )
    samples = columns_of([s for run in arm.runs for s in run.samples if s.kind != "time"])
    on_device = gpu_counters(samples, on_gpu=arm.on_gpu)
    parts = [*memory_counters(samples), *on_device]
    runs = [
        columns_of([*run.step_samples[:1], *at]) for run, at in zip(arm.runs, phases, strict=True)
    ]

    def rise(*counters: str) -> Floats:
        """Return how far their sum rises in each run, from set-up to its highest at the phase."""
        totals = (np.sum([run[name] for name in counters], axis=0) for run in runs)
        return np.array([np.fmax.reduce(total[1:], initial=np.nan) - total[0] for total in totals])

    held = rise(*parts)
    if np.isnan(held).any() or any(run["step"][0] for run in runs):
        return _unreadable(arm, on_gpu=bool(on_device and np.isnan(rise(*on_device)).any()))
    holds = f"holds {amount(held.mean())}{' on host and GPU together' if on_device else ''}"
    if len(held) < 2:
        return ArmVerdict("inconclusive", f"{holds} in one run, and a verdict needs two", steps)
    level = Level("held", tuple(held.tolist()), max(parts, key=lambda part: rise(part).mean()))
    estimate = _estimate(level)
    found = ArmVerdict("leak", holds, steps, held=estimate, levels=(level,))
    if estimate.low > allowance_bytes:
        return found
    if estimate.high > allowance_bytes:
        return replace(
            found, verdict="inconclusive", reason=f"{holds}, too near the allowance to tell"
        )
    freed_bytes = np.minimum(rise("free_heap_bytes"), rise("anon_resident_bytes") - held).mean()
    if freed_bytes > allowance_bytes:
        holds += f", while malloc keeps {amount(freed_bytes)} of freed memory in RAM"
    return replace(found, verdict="no-leak", reason=holds)


def compare_levels(
    before: ArmVerdict, after: ArmVerdict, metric: Metric, threshold_bytes: int | None
) -> PairVerdict:
    """Give the verdict on two arms: by the threshold if that decides it, and else by level."""
    reason = f"Before {before.reason}; after {after.reason}."
    if threshold_bytes is not None:
        reason += f" The {'allowance' if metric.phase else 'budget'} is {amount(threshold_bytes)}."
    counter = before.levels[0].counter if before.levels else _TREE
    undecided = PairVerdict("inconclusive", reason, counter=counter)
    are_alike = [one.name for one in before.levels] == [one.name for one in after.levels]
    if "inconclusive" in (before.verdict, after.verdict) or not (before.levels and are_alike):
        return undecided
    if outcome := _BY_THRESHOLD.get((before.verdict, after.verdict)):
        pair = replace(undecided, verdict=outcome)
        pair = _with_share_removed(pair, before, after) if outcome == "fixed" else pair
    elif min(len(before.levels[0].runs), len(after.levels[0].runs)) < 2:
        return replace(undecided, reason=f"{reason} To compare them, each arm needs two runs.")
    else:
        pair = _by_level(before, after, reason)
    if _is_cut_short(pair.verdict, before, after, metric):
        return replace(undecided, reason=f"{reason} One arm stops too soon to compare them.")
    return pair


def _is_cut_short(
    outcome: PairOutcome, before: ArmVerdict, after: ArmVerdict, metric: Metric
) -> bool:
    """The arm with the lower level must have got as far as the other needed to show its own."""
    if metric.phase or outcome in ("inconclusive", "not-reproduced"):
        return False
    if outcome == "not-fixed":
        return before.steps != after.steps
    lower, higher = (before, after) if outcome == "regressed" else (after, before)
    return lower.steps < (max(higher.exceeded_at) if lower.verdict == "no-leak" else higher.steps)


def _with_share_removed(pair: PairVerdict, before: ArmVerdict, after: ArmVerdict) -> PairVerdict:
    if before.held is None or after.held is None:
        removed = max(0, 1 - median(after.peak_bytes) / median(before.peak_bytes))
        return replace(pair, share_removed=removed)
    was, now = before.held.value, max(after.held.value, 0)
    saved = as_shown(was) - as_shown(now)
    reason = f"{pair.reason} That saves {amount(saved)}, or {share(saved / as_shown(was))}."
    return replace(pair, reason=reason, share_removed=1 - now / was)


def _by_level(before: ArmVerdict, after: ArmVerdict, reason: str) -> PairVerdict:
    changes = [
        (*change_between(was, now), was)
        for was, now in zip(before.levels, after.levels, strict=True)
    ]
    verdict, saving, was = min(changes, key=lambda change: _MOST_TELLING_FIRST.index(change[0]))
    low, high = sorted(x if saving.value >= 0 else -x for x in (saving.low, saving.high))
    reason += (
        f" That is {amount(abs(saving.value))} {'less' if saving.value >= 0 else 'more'}"
        f"{f' in {_LEVELS[was.name][1]} memory' if len(changes) > 1 else ''}, or "
        f"{share(abs(saving.value) / was.mean)} (95% interval: {amount(low)} to {amount(high)}, "
        f"from {len(was.runs)} runs of each)."
    )
    if {"reduced", "regressed"} <= {outcome for outcome, _, _ in changes}:
        verdict, reason = "inconclusive", f"{reason} One figure rises and another falls."
    elif verdict == "not-fixed":
        reason += f" Less than {amount(_margin(was))} counts as no change."
    removed = saving.value / was.mean if verdict == "reduced" else None
    return PairVerdict(verdict, reason, removed, was.counter, saving=saving)


def _margin(before: Level, least: float = LEAST_BYTES) -> float:
    return max(least, LEAST_SHARE * before.mean)


def change_between(
    before: Level, after: Level, least: float = LEAST_BYTES
) -> tuple[PairOutcome, Estimate]:
    """Return the outcome, and the saving with Welch's interval for the smaller arm's freedom."""
    was, now = (mean_of(np.array(level.runs)) for level in (before, after))
    standard_error = float(np.hypot(was.standard_error, now.standard_error))
    low, high = Mean(
        was.value - now.value, standard_error, min(was.degrees_of_freedom, now.degrees_of_freedom)
    ).interval()
    saving, margin = Estimate(was.value - now.value, low, high), _margin(before, least)
    if low > margin:
        return "reduced", saving
    if high < -margin:
        return "regressed", saving
    return "not-fixed" if -margin <= low and high <= margin else "inconclusive", saving
