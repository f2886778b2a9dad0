"""Confidence intervals that allow for correlated steps and for differences between runs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Levels = NDArray[np.float64]
"""One counter: a row for each run, and a column for each step."""

CONFIDENCE = 0.95
# Few blocks are long, so neighbours are nearly independent; fewer still would make t too wide.
BLOCKS = 6


@dataclass(frozen=True)
class Mean:
    value: float
    error: float
    freedom: float

    def bounds(self, tail: float = (1 - CONFIDENCE) / 2) -> tuple[float, float]:
        """The interval that leaves out `tail` of the probability on each side."""
        margin = self.error * float(stdtrit(self.freedom, 1 - tail)) if self.error else 0.0
        return self.value - margin, self.value + margin


def mean_of(values: NDArray[np.float64]) -> Mean:
    """The mean of two or more independent values."""
    return Mean(
        float(values.mean()), float(values.std(ddof=1) / len(values) ** 0.5), len(values) - 1
    )


def slope_of(levels: Levels) -> Mean:
    """The growth per step, by batch means.

    Repeats of a deterministic program are near copies, so they are averaged and never counted as
    more blocks. What they do differ by is added, with Welch-Satterthwaite degrees of freedom.
    """
    runs, steps = levels.shape[0], levels.shape[1] - 1
    edges = np.linspace(0, steps, min(BLOCKS, steps) + 1).round().astype(int)
    per_run = (levels[:, -1] - levels[:, 0]) / steps
    parts = [mean_of(np.diff(levels[:, edges].mean(axis=0)) / np.diff(edges))]
    if runs > 1:
        parts.append(mean_of(per_run))
    variance = sum(part.error**2 for part in parts)
    freedom = variance**2 / sum(part.error**4 / part.freedom for part in parts) if variance else 1
    return Mean(float(per_run.mean()), variance**0.5, freedom)
