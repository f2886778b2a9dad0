"""Which point to read next, and on which side of the change each lies. It runs nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from leaklab.units import StepWords
from leaklab.verdict.growth.pairs import compare_growth, family_of
from leaklab.verdict.model import ArmVerdict, PairVerdict, Trend, curve_of


@dataclass(frozen=True)
class Search:
    count: int
    verdicts: Mapping[int, ArmVerdict]
    """By index, with both ends."""
    words: StepWords

    @property
    def ends(self) -> PairVerdict:
        return compare_growth(self.verdicts[0], self.verdicts[self.count - 1], self.words)

    @property
    def _worse_and_better(self) -> tuple[ArmVerdict, ArmVerdict] | None:
        first, last = self.verdicts[0], self.verdicts[self.count - 1]
        if self.ends.verdict == "regressed":
            return last, first
        return (first, last) if self.ends.verdict in ("fixed", "reduced") else None

    @property
    def leak(self) -> ArmVerdict | None:
        """That of the end with the leak that is sought, if the ends differ."""
        return ends[0] if (ends := self._worse_and_better) else None

    def trend_in(self, verdict: ArmVerdict) -> Trend | None:
        """That of the resource in which the ends differ, or else of the first that leaks."""
        leaks = [v.families[0] for v in self.verdicts.values() if v.verdict == "leak"]
        if self.leak:
            leaks = [
                trend
                for trend in self.leak.families
                if trend.verdict == "leak" and curve_of(trend.counter) == self.ends.counter
            ]
            leaks = leaks or [self.leak.memory]
        family = family_of(leaks[0]) if leaks else "memory"
        return next((trend for trend in verdict.families if family_of(trend) == family), None)

    def has_the_leak(self, index: int) -> bool | None:
        """None where it is undecided. If both ends leak, the larger leak is the one sought."""
        verdict, ends = self.verdicts[index], self._worse_and_better
        if ends is None:
            return {"leak": True, "no-leak": False}.get(verdict.verdict)
        if index in (0, self.count - 1):
            return verdict is ends[0]
        worse, better, own = (self.trend_in(one) for one in (*ends, verdict))
        if not (worse and better and own) or own.verdict == "inconclusive":
            return None
        if own.verdict == "no-leak":
            seen = own.detectable < worse.rate.low and verdict.steps >= worse.shows_by
            return False if seen else None
        if better.verdict != "leak":
            return True
        middle = math.sqrt(worse.rate.value * better.rate.value)
        return True if own.rate.low > middle else False if own.rate.high < middle else None

    @property
    def changes(self) -> list[tuple[int, int]]:
        """Each two decided points that differ, with no decided one between them."""
        sides = ((index, self.has_the_leak(index)) for index in sorted(self.verdicts))
        decided = [(index, side) for index, side in sides if side is not None]
        return [(a, b) for (a, was), (b, now) in pairwise(decided) if was != now]

    def next_index(self, *, every: bool) -> int | None:
        unread = [index for index in range(self.count) if index not in self.verdicts]
        if every:
            return next(iter(unread), None)
        if self.leak is None or len(changes := self.changes) != 1:
            return None
        ((low, high),) = changes
        between = [index for index in unread if low < index < high]
        return between[len(between) // 2] if between else None
