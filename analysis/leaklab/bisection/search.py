"""Choose the point to measure next, and tell on which side of the change each point lies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from leaklab.experiment.model import Metric
from leaklab.verdict.growth.pairs import family_of
from leaklab.verdict.judge import Judge
from leaklab.verdict.model import ArmVerdict, Level, PairVerdict, Trend, curve_of


@dataclass(frozen=True)
class Search:
    count: int
    verdicts: Mapping[int, ArmVerdict]
    """By index, with both ends."""
    metric: Metric

    @property
    def ends(self) -> PairVerdict:
        return Judge(self.metric).compare(self.verdicts[0], self.verdicts[self.count - 1])

    @property
    def _worse_and_better(self) -> tuple[ArmVerdict, ArmVerdict] | None:
        first, last = self.verdicts[0], self.verdicts[self.count - 1]
        if self.ends.verdict == "regressed":
            return last, first
        return (first, last) if self.ends.verdict in ("fixed", "reduced") else None

    @property
    def worse_end(self) -> ArmVerdict | None:
        """Return the verdict of the end that has the leak, if the ends differ."""
        return ends[0] if (ends := self._worse_and_better) else None

    def trend_in(self, verdict: ArmVerdict) -> Trend | None:
        """Return an arm's trend in the resource in which the ends differ, or that leaks first."""
        leaks = [v.families[0] for v in self.verdicts.values() if v.grows]
        if self.worse_end:
            leaking = (trend for trend in self.worse_end.families if trend.grows)
            leaks = [trend for trend in leaking if curve_of(trend.counter) == self.ends.counter]
            leaks = leaks or [self.worse_end.memory]
        family = family_of(leaks[0]) if leaks else "memory"
        return next((trend for trend in verdict.families if family_of(trend) == family), None)

    def has_the_leak(self, index: int) -> bool | None:
        """Tell whether a point has the larger of the ends' leaks. None means undecided."""
        verdict, ends = self.verdicts[index], self._worse_and_better
        if ends is None:
            return {"leak": True, "no-leak": False}.get(verdict.verdict)
        if index in (0, self.count - 1):
            return verdict is ends[0]
        if self.metric.kind != "growth":
            return self._is_nearer_to_the_worse(*ends, verdict)
        worse, better, own = (self.trend_in(one) for one in (*ends, verdict))
        if not (worse and better and own) or (own.verdict == "inconclusive" and not own.grows):
            return None
        if own.verdict == "no-leak":
            seen = own.detectable < worse.rate.low and verdict.steps >= worse.min_steps_to_detect
            return False if seen else None
        if not better.grows:
            return True
        middle = math.sqrt(worse.rate.value * better.rate.value)
        return True if own.rate.low > middle else False if own.rate.high < middle else None

    def is_skipped(self, index: int) -> bool:
        """Tell whether a point has told the search nothing."""
        is_measured = self.verdicts[index].verdict == "measured" and self.worse_end is None
        return self.has_the_leak(index) is None and not is_measured

    def level_in(self, verdict: ArmVerdict) -> Level | None:
        """Return an arm's level in the counter in which the ends differ most clearly."""
        return min(verdict.levels, key=lambda one: one.counter != self.ends.counter, default=None)

    def _is_nearer_to_the_worse(self, *verdicts: ArmVerdict) -> bool | None:
        worse, better, own = map(self.level_in, verdicts)
        if not (worse and better and own):
            return None
        middle = (worse.mean + better.mean) / 2
        return True if min(own.runs) > middle else False if max(own.runs) < middle else None

    @property
    def changes(self) -> list[tuple[int, int]]:
        """Return the neighbouring decided points that lie on different sides."""
        sides = ((index, self.has_the_leak(index)) for index in sorted(self.verdicts))
        decided = [(index, side) for index, side in sides if side is not None]
        return [(a, b) for (a, was), (b, now) in pairwise(decided) if was != now]

    def next_index(self, *, every: bool) -> int | None:
        """Return the point to measure next, or None when the search is over."""
        unread = [index for index in range(self.count) if index not in self.verdicts]
        if every:
            return next(iter(unread), None)
        if self.worse_end is None or len(changes := self.changes) != 1:
            return None
        ((low, high),) = changes
        between = [index for index in unread if low < index < high]
        return between[len(between) // 2] if between else None
