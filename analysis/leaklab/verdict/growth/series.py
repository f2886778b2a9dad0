"""Hold one counter of one run at the steps that were sampled, and offer views of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Series:
    x: Floats
    """Steps, ascending. A whole series starts at 0, after set-up."""
    y: Floats

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | NDArray[np.intp]) -> "Series":
        return Series(self.x[which], self.y[which])

    @property
    def end(self) -> float:
        return float(self.x[-1])

    @property
    def span(self) -> float:
        return float(self.x[-1] - self.x[0])

    @property
    def rise(self) -> float:
        return float(self.y[-1] - self.y[0])

    @cached_property
    def max_drawdown(self) -> float:
        """Return the deepest fall. A rise that small may well come down again."""
        return float((np.maximum.accumulate(self.y) - self.y).max())

    @cached_property
    def new_highs(self) -> Floats:
        """Return by how much each sample after the first exceeds all before it."""
        return np.diff(np.maximum.accumulate(self.y))

    @property
    def slopes(self) -> Floats:
        return np.diff(self.y) / np.diff(self.x)

    @property
    def run_up(self) -> float:
        """Return the greatest rise from one sample to any later one."""
        return float((self.y - np.minimum.accumulate(self.y)).max())

    @property
    def prominence(self) -> float:
        """Return the most that has come and then gone again."""
        before, after = np.minimum.accumulate(self.y), np.minimum.accumulate(self.y[::-1])[::-1]
        return float((self.y - np.maximum(before, after)).max())

    @property
    def noise(self) -> float:
        """Return the second deepest fall: the deepest may be a buffer that was freed for good."""
        moves = np.diff(self.y)
        falls = np.bincount(np.cumsum(moves > 0), np.maximum(-moves, 0), minlength=2)
        return min(float(np.sort(falls)[-2]), self.prominence)

    def since(self, step: float) -> "Series":
        """Return the part from the last sample at or before that step, without set-up."""
        return self[max(int(np.searchsorted(self.x, max(step, 1), "right")) - 1, 0) :]

    def since_share(self, share: float) -> "Series":
        """Return the part from that share of the steps on."""
        return self.since(self.end * share)

    def at(self, step: float) -> float:
        """Interpolate the value at a step."""
        return float(np.interp(step, self.x, self.y))

    def rises(self, least_rate: float) -> Floats:
        """Return the steps at which it has set a new high, by more than this for each step."""
        return self.x[1:][self.new_highs > least_rate * np.diff(self.x)]

    def floors(self, width: float, start: float) -> "Series":
        """Return the lowest level in each block, which is least hidden by what comes and goes.

        Blocks are counted back from the last step. The slope since `start` is taken out first, or
        the lowest level of a line would be that of its block's first sample.
        """
        numbers = (self.end - self.x) // width
        firsts = np.flatnonzero(np.diff(numbers, prepend=np.inf))
        x = np.add.reduceat(self.x, firsts) / np.diff(firsts, append=len(self))
        rough = self[np.lexsort((self.y, -numbers))[firsts]]
        slopes = rough.slopes[rough.x[:-1] >= start]
        slope = float(np.median(slopes)) if len(slopes) else 0
        return Series(x, np.minimum.reduceat(self.y - slope * self.x, firsts) + slope * x)
