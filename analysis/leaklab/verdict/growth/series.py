"""Hold one counter of one run at the steps that were sampled, and offer views of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Few blocks are long, so neighbours are nearly independent; fewer still would make t too wide.
EDGE_BLOCKS, NOISY_BLOCKS = 12, 8
# So many rises, each this many times larger than any other, are one-time jumps.
MAX_JUMPS, JUMP_FACTOR = 3, 4
# A stretch that grows at less than this share of the average pace is a pause.
PAUSE_SHARE = 0.1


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
    def effective_rises(self) -> float:
        """Return how many rises of equal size the growth is worth. One large jump is 1."""
        new_highs = self.new_highs
        return float(new_highs.sum() ** 2 / (new_highs**2).sum()) if new_highs.any() else 0.0

    def since(self, step: float) -> "Series":
        """Return the part from the last sample at or before that step, without set-up."""
        return self[max(int(np.searchsorted(self.x, max(step, 1), "right")) - 1, 0) :]

    def since_share(self, share: float) -> "Series":
        """Return the part from that share of the steps on."""
        return self.since(self.end * share)

    def at(self, step: float) -> float:
        """Interpolate the value at a step."""
        return float(np.interp(step, self.x, self.y))

    def rising(self) -> NDArray[np.intp]:
        """Return the indices of the samples that end a stretch of growth."""
        new_highs = self.new_highs
        least = PAUSE_SHARE * new_highs.sum() / self.span * np.diff(self.x)
        return np.flatnonzero(new_highs > least) + 1

    def longest_gap(self) -> float:
        """Return the most steps from one stretch of growth to the next."""
        rising = self.rising()
        spacing = self.x[rising] - self.x[rising - 1]
        return float(np.concatenate([spacing, np.diff(self.x[rising]), [0]]).max())

    def without_spikes(self) -> "Series":
        """Take the median of each three samples, which keeps growth and jumps."""
        y = self.y.copy()
        y[1:-1] = np.sort([self.y[:-2], self.y[1:-1], self.y[2:]], axis=0)[1]
        return Series(self.x, y)

    def without_jumps(self) -> "Series":
        """Subtract the few rises that are far larger than all others."""
        rises, widths = np.diff(self.y), np.diff(self.x)
        usual = np.median(rises / widths) * widths
        excess = rises - usual
        # Among few samples, three would be most of the growth.
        most = min(MAX_JUMPS, len(rises) // 6)
        others = max(np.sort(np.abs(excess))[-most - 1], usual.max() / JUMP_FACTOR)
        removed = np.where(excess > JUMP_FACTOR * others, excess, 0)
        return Series(self.x, self.y - np.concatenate([[0], removed.cumsum()]))

    def edges(self) -> "Series":
        """Keep the samples that are nearest to the edges of equally long blocks."""
        wanted = np.linspace(self.x[0], self.x[-1], min(EDGE_BLOCKS + 1, len(self)))
        return self[np.unique(np.abs(self.x[:, None] - wanted).argmin(axis=0))]

    def blocks(self, count: int = NOISY_BLOCKS) -> Iterator["Series"]:
        """Yield so many equally long blocks."""
        cuts = np.searchsorted(self.x, np.linspace(self.x[0], self.x[-1], count + 1)[1:-1])
        return (self[a:b] for a, b in pairwise([0, *cuts.tolist(), len(self)]) if a < b)

    def floors(self, count: int = NOISY_BLOCKS) -> "Series":
        """Return each block's lowest value, which is least hidden by what comes and goes."""
        return _of([(block.x.mean(), block.y.min()) for block in self.blocks(count)])

    def ceilings(self, count: int = NOISY_BLOCKS) -> "Series":
        """Return each block's highest value."""
        return _of([(block.x.mean(), block.y.max()) for block in self.blocks(count)])

    def medians(self) -> "Series":
        """Return each block's median."""
        return _of([(block.x.mean(), median(block.y.tolist())) for block in self.blocks()])

    def troughs(self) -> "Series":
        """Keep the samples that follow a deep fall, which start a sawtooth's cycles."""
        return self[np.flatnonzero(np.diff(self.y) < -self.max_drawdown / 2) + 1]


def _of(points: list[tuple[float, float]]) -> Series:
    x, y = np.array(points, float).T
    return Series(x, y)
