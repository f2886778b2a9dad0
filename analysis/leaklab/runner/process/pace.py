"""Decide how many steps to run before the next sample, and when there is no room for more."""

import math
import random
import resource
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from leaklab.counters import LIVE_GPU_MEMORY
from leaklab.experiment.model import RunLimits
from leaklab.store.inspection import NearLimit
from leaklab.store.samples import Sample
from leaklab.verdict.model import RunSoFar

# Sampling takes this share of the time. Levels that fall hide small leaks, and get a closer look.
QUIET_SHARE, NOISY_SHARE = 0.015, 0.25
NOISE_BYTES = 64 * 2**10
# Bounds on a stride, as shares of the steps so far. The first is for steps that cost more than
# a sample, and for the first instant of a run, which is never judged.
COARSEST, COARSE, FINE, FINEST = 1 / 5, 1 / 32, 1 / 200, 1 / 1000
FIRST_INSTANT_S = 0.08
# Slow steps may be decided on these alone.
EACH_OF_THE_FIRST = 16
# Strides vary by this share, so that they cannot keep time with a cycle in the program.
JITTER = 0.3
# Growth on the way to a ceiling, or a fixed number of steps, gets at least this many samples.
SAMPLES_TO_THE_END = 48
SHORTEST_BATCH_S = 0.02
# A verdict needs this many samples, for which a run goes as near to a limit as it can.
SAMPLES_FOR_A_VERDICT = 9
MAX_MAPPINGS = 65_530  # the kernel's default vm.max_map_count


StopRule = Callable[[RunSoFar], bool]


@dataclass(frozen=True)
class Pace:
    steps: int | None = None
    """Stop after this many, or else when the rule says so."""
    rule: StopRule | None = None
    every_step: bool = False
    """Sample each step and each phase, whatever that costs."""
    time_budget_s: float = math.inf


@dataclass(frozen=True)
class Batch:
    steps: int
    within_s: float


@dataclass(frozen=True)
class _Ceiling:
    level: Callable[[Sample], int]
    growth: float
    """Growth since the first quarter of the run that counts as large."""
    limit: NearLimit | None = None
    """The level at which the program, or the limit on it, would give way."""


def _ceilings(limits: RunLimits) -> list[_Ceiling]:
    def of(counter: str, growth: float, limit: NearLimit | None = None) -> _Ceiling:
        growth = min(growth, limit.size / 2) if limit else growth
        return _Ceiling(lambda sample: sample.counters.get(counter, 0), growth, limit)

    memory = NearLimit("memory", limits.memory)
    most_open = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return [
        # Pages that are never touched cost page tables only.
        _Ceiling(lambda sample: sample.live_bytes, 1.5 * 2**30, NearLimit("mapped memory", 2**42)),
        of("tree_memory_bytes", 1.5 * 2**30, memory),
        *(of(counter, 1.5 * 2**30) for counter in LIVE_GPU_MEMORY),
        of("uncollected_bytes", 1.5 * 2**30),
        of("shared_bytes", 1.5 * 2**30, memory),
        of("shared_files", 3000),
        of("descriptors", 3000, NearLimit("descriptors", most_open)),
        of("threads", 400, NearLimit("threads", 2000)),
        of("children", 80, NearLimit("processes", limits.processes)),
        of("mappings", 15_000, NearLimit("mappings", MAX_MAPPINGS)),
    ]


class Pacer:
    def __init__(self, pace: Pace, limits: RunLimits, *, may_end_itself: bool) -> None:
        self._pace, self._ceilings = pace, _ceilings(limits)
        self._may_end_itself = may_end_itself
        self._random = random.Random(0)
        self._worked_s = 0.0
        self._falls = 0
        self.near_limit: NearLimit | None = None
        """The one for which it has stopped the run."""

    def next_batch(self, so_far: RunSoFar, work_s: float, cost_s: float) -> Batch | None:
        """Plan a batch, or stop with None. The last took `work_s`, and its sample `cost_s`."""
        pace, step_samples, last = self._pace, so_far.step_samples, so_far.step_samples[-1]
        left = pace.steps - last.step if pace.steps else 2**62
        if left <= 0:
            return None
        if pace.every_step or len(step_samples) < 2:
            return Batch(1, 0)
        step_s = max(work_s, 1e-7) / (last.step - step_samples[-2].step)
        self.near_limit = self._limit_in_reach(step_samples)
        so_far = replace(so_far, has_grown_large=self._has_grown_large(step_samples))
        if self.near_limit or (pace.rule and pace.rule(so_far)):
            return None
        self._worked_s += work_s
        self._falls += last.live_bytes < step_samples[-2].live_bytes - NOISE_BYTES
        stride = self._stride(step_samples, step_s, cost_s)
        steps = max(1, min(left, round(stride * self._random.uniform(1 - JITTER, 1 + JITTER))))
        if last.step < EACH_OF_THE_FIRST:
            steps = 1
        return Batch(steps, max(2 * steps * step_s, SHORTEST_BATCH_S))

    def has_room_for(self, steps: int, step_samples: Sequence[Sample]) -> bool:
        """Tell whether so many steps with no sample between them stay clear of every limit."""
        earlier, last = step_samples[len(step_samples) // 2 - 1], step_samples[-1]
        share = steps / (last.step - earlier.step)
        return all(
            c.level(last) + share * (c.level(last) - c.level(earlier)) < 0.8 * c.limit.size
            for c in self._ceilings
            if c.limit
        )

    def _stride(self, step_samples: Sequence[Sample], step_s: float, cost_s: float) -> float:
        before, last = step_samples[-2:]
        noisy = self._falls >= 3
        affordable = cost_s / (NOISY_SHARE if noisy else QUIET_SHARE) / step_s
        starting = self._worked_s < FIRST_INSTANT_S and not self._may_end_itself
        bounds = [
            max(affordable, last.step * (FINEST if noisy else FINE)),
            last.step * (COARSEST if starting or step_s > cost_s else COARSE),
        ]
        if self._pace.steps:
            bounds.append(self._pace.steps / SAMPLES_TO_THE_END)
        for ceiling in self._ceilings:
            rate = (ceiling.level(last) - ceiling.level(before)) / (last.step - before.step)
            if rate > 0:
                bounds.append(ceiling.growth / SAMPLES_TO_THE_END / rate)
        return min(bounds)

    def _has_grown_large(self, step_samples: Sequence[Sample]) -> bool:
        quarter = step_samples[-1].step / 4
        warm = step_samples[bisect_left(step_samples, quarter, key=lambda sample: sample.step)]
        return any(c.level(step_samples[-1]) - c.level(warm) >= c.growth for c in self._ceilings)

    def _limit_in_reach(self, step_samples: Sequence[Sample]) -> NearLimit | None:
        """It keeps rising, and two more rises would take it too near a limit."""
        rises, share = (2, 0.9) if len(step_samples) >= SAMPLES_FOR_A_VERDICT else (1, 0.98)
        for ceiling in self._ceilings:
            recent = [ceiling.level(sample) for sample in step_samples[-3:]]
            rise = min(later - earlier for earlier, later in pairwise(recent))
            highest = share * ceiling.limit.size if ceiling.limit else math.inf
            if len(recent) == 3 and rise > 0 and recent[-1] + rises * rise > highest:
                return ceiling.limit
        return None
