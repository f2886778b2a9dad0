"""Judge whether something in an arm grows without bound, step after step."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from leaklab.counters import HANDLES, LIVE_ELSEWHERE, V8_HEAP
from leaklab.experiment.model import DeclaredCache
from leaklab.store.inspection import FillingCache
from leaklab.store.samples import Sample
from leaklab.units import StepWording
from leaklab.verdict.columns import (
    Columns,
    columns_of,
    gpu_counters,
    joined,
    memory_counters,
)
from leaklab.verdict.growth import caches, observations, proof, references
from leaklab.verdict.growth.few_steps import judge_few_steps
from leaklab.verdict.growth.memory import CLEAREST_FIRST, as_inconclusive, judge_memory
from leaklab.verdict.growth.series import Series
from leaklab.verdict.growth.trend import MIN_STEPS, PAGES_BYTES, judge_counter
from leaklab.verdict.growth.wording import reason_for
from leaklab.verdict.model import ArmRuns, ArmVerdict, Findings, Trend

# What V8 learns about functions as they turn hot lies in its heap, and adds up to about this.
V8_WARM_UP_BYTES = 128 * 2**10
# A coarser "no leak" may come from a cache that is cleared now and then, and is worth refining.
FINE_BYTES = 64


def judge_growth(
    arm: ArmRuns, wording: StepWording, declared: Sequence[DeclaredCache] = ()
) -> ArmVerdict:
    """Return the verdict on an arm's runs, without the growth of its bounded caches."""
    if arm.steps < MIN_STEPS and not declared and (found := judge_few_steps(arm, wording)):
        return found
    filling = [[*filter(caches.is_steady, record.caches)] for record in arm.records]
    runs = [columns_of(run.step_samples) for run in arm.runs]
    findings = [Findings(r.scans, r.why_not_scanned, r.census) for r in arm.records]
    error_bytes = _error_bytes(arm.runs[0].step_samples)
    curves = _Curves(runs, filling, findings, error_bytes, arm.precision_bytes)
    is_full = any(r.near_limit and r.near_limit.name == "memory" for r in arm.records)
    verdict = _judge(curves, declared, arm.steps, wording, arm.on_gpu, is_full)
    loop_ended = any(record.loop and record.loop.ended for record in arm.records)
    return dataclasses.replace(
        verdict, observed=dataclasses.replace(verdict.observed, loop_ended=loop_ended)
    )


def judge_so_far(step_samples: Sequence[Sample], findings: Findings | None = None) -> ArmVerdict:
    """Return the verdict on a run that is still going, for the stopping rule."""
    curves = _Curves(
        [columns_of(step_samples)], [[]], [findings or Findings()], _error_bytes(step_samples)
    )
    return _judge(curves, (), step_samples[-1].step, StepWording())


def _error_bytes(step_samples: Sequence[Sample]) -> float:
    return V8_WARM_UP_BYTES if step_samples and V8_HEAP in step_samples[-1].counters else 0


@dataclasses.dataclass
class _Curves:
    """The counters of an arm's runs."""

    runs: Sequence[Columns]
    filling: Sequence[Sequence[FillingCache]]
    findings: Sequence[Findings]
    error_bytes: float = 0
    precision_bytes: float | None = None
    subtracted: bool = False

    @property
    def census_bytes(self) -> list[int]:
        """Return the freed pages that each run's censuses have left in RAM."""
        return [one.census.resident_bytes if one.census else 0 for one in self.findings]

    def judge(self, counter: str) -> Trend | None:
        """Without what bounded caches hold. None if it was not read."""
        seen = self._series(counter)
        if seen is None:
            return None
        error = self.error_bytes * counter.endswith("bytes")
        trend = judge_counter(counter, seen, self.precision_bytes, error)
        if trend.verdict != "no-leak" or trend.detectable > FINE_BYTES:
            trend = self._without_caches(trend, seen)
        if counter == "other_resident_bytes" and trend.verdict != "no-leak":
            if all(map(_follows_the_heap, self.runs)):
                return dataclasses.replace(trend, verdict="no-leak", shape="flat", settled=False)
            return (
                trend
                if all(map(_outgrows_the_heap, self.runs, self.census_bytes))
                else as_inconclusive(trend)
            )
        return trend

    def with_arrow(self, counters: Sequence[str]) -> list[str]:
        """Where Arrow's pools are what grows, their own count is finer than that of their pages."""
        if not any(run["arrow_bytes"].any() for run in self.runs):
            return [*counters]
        names = ("arrow_bytes", "other_resident_bytes", "other_mapped_bytes")
        seen = [self._series(name) for name in names]
        if None in seen:
            return [*counters]
        pools, resident, mapped = (
            judge_counter(n, s or []) for n, s in zip(names, seen, strict=True)
        )
        others = [t for t in (resident, mapped) if (t.verdict, t.shape) == ("leak", "linear")]
        if pools.verdict == "no-leak" or any(t.rate.low > 2 * pools.rate.high for t in others):
            return [*counters]
        return ["arrow_bytes" if name == "other_mapped_bytes" else name for name in counters]

    def _series(self, counter: str) -> list[Series] | None:
        whole = [Series(run["step"], run[counter]) for run in self.runs]
        seen = [series[np.flatnonzero(~np.isnan(series.y))] for series in whole]
        # A sample can miss a counter when a child ends in the middle of it.
        if any(len(s) <= max(MIN_STEPS, len(w) * 0.9) for s, w in zip(seen, whole, strict=True)):
            return None
        return seen

    def _without_caches(self, whole: Trend, seen: Sequence[Series]) -> Trend:
        counter = whole.counter
        left = [
            caches.subtract_caches(c, counter, s) for c, s in zip(self.filling, seen, strict=True)
        ]
        if all(a is b for a, b in zip(left, seen, strict=True)) or min(map(len, left)) <= MIN_STEPS:
            return whole
        error = max(map(caches.table_error_bytes, self.filling)) if counter.endswith("bytes") else 0
        trend = judge_counter(counter, left, error=error)
        # Fewer samples are left, which can blur a leak that the caches have little part in.
        if whole.verdict == "leak" != trend.verdict and trend.rate.value > whole.rate.low * 0.9:
            return whole
        if whole.verdict == "no-leak" and trend.detectable > whole.detectable:
            return whole
        self.subtracted = True
        return trend


def _judge(
    curves: _Curves,
    declared: Sequence[DeclaredCache],
    steps: int,
    wording: StepWording,
    on_gpu: bool = False,
    has_filled_memory: bool = False,
) -> ArmVerdict:
    runs, findings = curves.runs, curves.findings
    if min((len(run["step"]) for run in runs), default=0) <= MIN_STEPS:
        more = MIN_STEPS if steps < MIN_STEPS and not wording.tick_s else "more samples"
        return ArmVerdict(
            "inconclusive", f"ran {wording.span(steps)}, and a verdict needs {more}", steps
        )
    samples = joined(runs)
    needed = curves.with_arrow(memory_counters(samples))
    needed += [name for name in LIVE_ELSEWHERE if (samples[name] > 0).any()]
    is_python = not np.isnan(samples["python_blocks"]).all()
    memory, parts = judge_memory(needed, curves.judge, knows_its_allocators=is_python)
    is_uncounted = any(run["allocator_unknown"][-1] > 0 for run in runs)
    # Where only Python's objects lie in such an allocator, it still tells how many there are.
    hides_objects = is_uncounted and is_python and "heap_bytes" in needed
    if memory and is_uncounted:
        memory = _by_pages(memory, curves, hides_objects=hides_objects)
    on_device = gpu_counters(samples, on_gpu=on_gpu)
    apart = {name: curves.judge(name) for name in (*HANDLES, *on_device)}
    unseen = tuple(name for name, trend in apart.items() if trend is None)
    is_blind = bool(on_device) and set(on_device) <= set(unseen)
    reason = f"has {'GPU ' if memory else ''}memory that cannot be read here"
    unreadable = ArmVerdict("inconclusive", reason, steps, unseen=unseen)
    if memory is None or (on_gpu and is_blind):
        return unreadable
    if "heap_bytes" not in needed or hides_objects:
        unseen = ("python_bytes" if hides_objects else "heap_bytes", *unseen)
    others = [trend for trend in (*apart.values(), curves.judge("file_mappings")) if trend]
    blocks = curves.judge("python_blocks") if hides_objects else None
    if blocks and blocks.verdict == "leak" and memory.verdict == "no-leak":
        others.append(dataclasses.replace(blocks, verdict="inconclusive", shape="slight"))
    memory, bounded = caches.subtract_declared_caches(memory, declared, steps)
    parts = [memory] if bounded else parts
    if curves.subtracted:
        bounded += caches.describe_caches(max(curves.filling, key=len))
        if memory.verdict == "no-leak":
            memory = dataclasses.replace(memory, shape="bounded")
    stacks = observations.thread_stack_growth(runs, others, parts)
    memory, observed = proof.with_proof(memory, findings, steps, has_filled_memory, bool(bounded))
    # A leaked thread or child brings memory with it, so a handle that leaks is named first.
    leaking = [trend for trend in others if trend.verdict == "leak"]
    families = [*leaking, memory, *(trend for trend in others if trend not in leaking)]
    drifts, falling = references.judge_references([one.census for one in findings])
    families += [falling] if falling else []
    families.sort(key=lambda trend: (CLEAREST_FIRST.index(trend.verdict), not trend.grows))
    if is_blind and families[0].verdict == "no-leak":
        return unreadable
    observed = dataclasses.replace(
        observed,
        caches=bounded,
        references=drifts,
        garbage_bytes=observations.garbage_per_step(runs),
        resident=observations.resident_growth(runs, curves.census_bytes),
        first_rise_bytes=observations.first_rise(runs, needed),
        stacks=stacks,
    )
    arm = ArmVerdict(
        families[0].verdict, "", steps, tuple(families), (*parts, *others), unseen, observed
    )
    return dataclasses.replace(arm, reason=reason_for(arm, wording))


def _by_pages(memory: Trend, curves: _Curves, *, hides_objects: bool) -> Trend:
    """At the resolution that is left where an allocator gives no account."""
    if hides_objects:
        hidden = (curves.judge("other_resident_bytes") or memory).detectable
    else:  # malloc may have room for a leak in all of its pages
        room = max(np.nanmax(run["tree_memory_bytes"]) / run["step"][-1] for run in curves.runs)
        hidden = float(room) if memory.verdict == "no-leak" else 0
    return dataclasses.replace(memory, detectable=memory.detectable + hidden)


def _follows_the_heap(run: Columns) -> bool:
    """Live blocks touch the free pages that they are given, which looks like other growth."""
    late = run["step"] >= run["step"][-1] / 4
    other, live = (
        Series(run["step"][late], run[name][late])
        for name in ("other_resident_bytes", "heap_bytes")
    )
    return other.run_up <= live.run_up + PAGES_BYTES


def _outgrows_the_heap(run: Columns, census_bytes: int) -> bool:
    """Pages that malloc has had all along count as other pages when they are first touched."""
    other, live, free = (
        run[name][1:] for name in ("other_resident_bytes", "heap_bytes", "free_heap_bytes")
    )
    untouched = np.fmax.reduce(live + free) - live[0] - census_bytes
    return not np.fmax.reduce(other) - other[0] <= untouched
