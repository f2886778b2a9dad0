"""Decide when a run that has no number of steps has shown enough.

The curve is looked at six times, at fixed shares of the time budget. Proof of a leak needs no
statistics, so it is looked for each time that the steps have doubled.
"""

from bisect import bisect_right
from collections.abc import Sequence

from leaklab.store.samples import Baselines, Sample
from leaklab.verdict.growth.pairs import max_undetected_rate
from leaklab.verdict.growth.proof import CACHE_STEPS
from leaklab.verdict.growth.question import FINE_BYTES, judge_so_far
from leaklab.verdict.growth.trend import PAGES_BYTES
from leaklab.verdict.growth.wording import has_resident_growth
from leaklab.verdict.model import LEAST_SAMPLES, ArmVerdict, RunSoFar

LOOK_SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)
# No curve ends a run sooner. What comes in one step of 50 has shown by then, with a chance of 96%.
LEAST_STEPS = 160
# A container that is pruned now and then has shown that by so many steps.
HOLDER_STEPS = 1024
# With proof, this much growth is enough to measure its rate, however short the time.
ENOUGH_BYTES = 16 * 2**20
# From this share of the budget on, a leak needs neither proof nor a narrow interval to end a run.
PATIENT_SHARE = 1 / 4
COARSE_BYTES = 1024


class _Baselines:
    """To rule out their leaks, a run needs their steps, and must see a twentieth of their rates."""

    def __init__(self, runs: Sequence[Sequence[Sample]]) -> None:
        verdicts = [judge_so_far(step_samples) for step_samples in runs if step_samples]
        leaks = [verdict for verdict in verdicts if verdict.grows]
        steps = [round(t.min_steps_to_detect) + 1 for leak in leaks for t in leak.families]
        steps += [v.steps for v in verdicts if not v.grows and has_resident_growth(v)]
        rates = (max_undetected_rate(v.memory) / 2 for v in leaks if v.memory.grows)
        self.least_steps = max(steps, default=0)
        self.detectable_bytes = min([COARSE_BYTES, *rates])


class StopWhenClear:
    def __init__(self, time_budget_s: float, baselines: Baselines = lambda: ()) -> None:
        self._time_budget_s, self._baseline_runs = time_budget_s, baselines
        self._baselines: _Baselines | None = None
        self._looks = self._looked_step = 0
        self._has_said_stop = False
        """A scan or a census may follow, and then the same look is made again."""

    def __call__(self, so_far: RunSoFar) -> bool:
        steps, share = so_far.step_samples[-1].step, so_far.stepping_s / self._time_budget_s
        if len(so_far.step_samples) <= LEAST_SAMPLES or share >= 1:
            return len(so_far.step_samples) > LEAST_SAMPLES
        if so_far.has_grown_large:
            return judge_so_far(so_far.step_samples).grows
        if self._baselines is None and (runs := self._baseline_runs()) is not None:
            self._baselines = _Baselines(runs)
        if self._baselines is None or steps < self._baselines.least_steps:
            return False
        looks = bisect_right(LOOK_SHARES, share) if steps >= LEAST_STEPS else 0
        is_a_look = looks > self._looks or self._has_said_stop
        if not (is_a_look or steps >= 2 * self._looked_step):
            return False
        self._looks, self._looked_step = looks, self._looked_step if is_a_look else steps
        verdict = judge_so_far(so_far.step_samples, so_far.findings())
        if verdict.verdict == "leak":
            self._has_said_stop = _is_clearly_a_leak(verdict, so_far, share, is_a_look)
        else:
            is_clear = _is_clearly_no_leak(verdict, so_far, share, self._baselines)
            self._has_said_stop = is_a_look and is_clear
        return self._has_said_stop


def _is_clearly_a_leak(
    verdict: ArmVerdict, so_far: RunSoFar, share: float, is_a_look: bool
) -> bool:
    trend = verdict.families[0]
    if not (trend.settled or share >= PATIENT_SHARE):
        return False
    has_enough = share >= LOOK_SHARES[0] or trend.rate.value * verdict.steps >= ENOUGH_BYTES
    match trend.proof:
        case "lost":
            has_scans = len(so_far.findings().scans) > 3
            has_steps = verdict.steps >= LEAST_STEPS or share >= LOOK_SHARES[2]
            is_patient = has_scans and share >= PATIENT_SHARE
            return is_patient or (has_enough and has_steps and not so_far.fills_a_cache)
        case "holder":
            return has_enough and verdict.steps >= HOLDER_STEPS
        case None:  # handles, and a GPU's memory
            return is_a_look
    is_past_caches = verdict.steps >= CACHE_STEPS and is_a_look and share >= PATIENT_SHARE
    return not so_far.fills_a_cache and (trend.proof == "size" or is_past_caches)


def _is_clearly_no_leak(
    verdict: ArmVerdict, so_far: RunSoFar, share: float, baselines: _Baselines
) -> bool:
    if verdict.verdict != "no-leak" or not all(trend.settled for trend in verdict.families):
        return False
    is_settled, found = all(trend.settled for trend in verdict.counters), so_far.findings()
    # Noise hides neither lost blocks nor a container, so a scanned run needs less resolution.
    is_patient = share >= PATIENT_SHARE and len(found.scans) > 3 and not found.why_not_scanned
    finest_bytes = min(COARSE_BYTES if is_patient else FINE_BYTES, baselines.detectable_bytes)
    is_fine = verdict.memory.detectable <= finest_bytes
    return is_settled and is_fine and not _gains_pages(so_far.step_samples)


def _gains_pages(step_samples: Sequence[Sample]) -> bool:
    """A leak inside another allocator's reserve shows here first, and so does fragmentation."""
    last = step_samples[-1].step
    pages = [(s.step * 4 // last, s.counters.get("anon_resident_bytes", 0)) for s in step_samples]
    earlier, later = (
        min((size for quarter, size in pages if quarter >= first), default=0) for first in (1, 3)
    )
    return later - earlier > PAGES_BYTES / 8 + last
