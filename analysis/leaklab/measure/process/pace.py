"""How many steps to run before the next sample, and when there is no room for more."""

import random
import resource
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from leaklab.counters import LIVE_GPU_MEMORY
from leaklab.measure.process.limits import RunLimits
from leaklab.results.samples import Sample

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
MAX_MAPPINGS = 65_530  # the kernel's default vm.max_map_count


@dataclass(frozen=True)
class RunSoFar:
    """What a run has shown so far."""

    levels: Sequence[Sample]
    stepping_s: float
    has_grown_large: bool
    """It has grown by more than any ordinary cache holds."""


StopRule = Callable[[RunSoFar], bool]


@dataclass(frozen=True)
class Pace:
    steps: int | None = None
    """Stop after this many, or else when the rule says so."""
    rule: StopRule | None = None
    every_step: bool = False
    """Sample each step and each phase, whatever that costs."""


@dataclass(frozen=True)
class Batch:
    steps: int
    within_s: float


@dataclass(frozen=True)
class _Ceiling:
    level: Callable[[Sample], int]
    growth: float
    """Growth since the first quarter of the run that counts as large."""
    highest: float
    """The level at which the program, or the limit on it, would give way."""


def _ceilings(limits: RunLimits) -> list[_Ceiling]:
    def of(counter: str, growth: float, highest: float) -> _Ceiling:
        return _Ceiling(lambda s: s.counters.get(counter, 0), min(growth, highest / 2), highest)

    return [
        # Pages that are never touched cost page tables only.
        _Ceiling(lambda sample: sample.live_bytes, 1.5 * 2**30, 2**42),
        of("tree_memory_bytes", 1.5 * 2**30, limits.memory),
        *(of(counter, 1.5 * 2**30, 2**42) for counter in LIVE_GPU_MEMORY),
        of("descriptors", 3000, resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
        of("threads", 400, 2000),
        of("children", 80, limits.processes),
        of("mappings", 15_000, MAX_MAPPINGS),
    ]


class Pacer:
    def __init__(self, pace: Pace, limits: RunLimits, *, may_end_itself: bool) -> None:
        self._pace, self._ceilings = pace, _ceilings(limits)
        self._may_end_itself = may_end_itself
        self._random = random.Random(0)
        self._worked_s = 0.0
        self._falls = 0

    def next_batch(self, levels: Sequence[Sample], work_s: float, cost_s: float) -> Batch | None:
        """None to stop. The last batch took `work_s`, and the sample after it `cost_s`."""
        pace, last = self._pace, levels[-1]
        left = pace.steps - last.step if pace.steps else 2**62
        if left <= 0:
            return None
        if pace.every_step or len(levels) < 2:
            return Batch(1, 0)
        if self._is_full(levels):
            return None
        stepping_s = last.time_s - levels[0].time_s
        if pace.rule and pace.rule(RunSoFar(levels, stepping_s, self._has_grown_large(levels))):
            return None
        step_s = max(work_s, 1e-7) / (last.step - levels[-2].step)
        self._worked_s += work_s
        self._falls += last.live_bytes < levels[-2].live_bytes - NOISE_BYTES
        stride = self._stride(levels, step_s, cost_s)
        steps = max(1, min(left, round(stride * self._random.uniform(1 - JITTER, 1 + JITTER))))
        if last.step < EACH_OF_THE_FIRST:
            steps = 1
        return Batch(steps, max(2 * steps * step_s, SHORTEST_BATCH_S))

    def _stride(self, levels: Sequence[Sample], step_s: float, cost_s: float) -> float:
        before, last = levels[-2:]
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

    def _has_grown_large(self, levels: Sequence[Sample]) -> bool:
        warm = levels[bisect_left(levels, levels[-1].step / 4, key=lambda sample: sample.step)]
        return any(c.level(levels[-1]) - c.level(warm) >= c.growth for c in self._ceilings)

    def _is_full(self, levels: Sequence[Sample]) -> bool:
        """It keeps rising, and two more rises would take it too near a limit."""
        for ceiling in self._ceilings:
            recent = [ceiling.level(sample) for sample in levels[-3:]]
            rise = min(later - earlier for earlier, later in pairwise(recent))
            if len(recent) == 3 and rise > 0 and recent[-1] + 2 * rise > 0.9 * ceiling.highest:
                return True
        return False
