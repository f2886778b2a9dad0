"""Compute confidence intervals that allow for correlated steps and for differences between runs."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

CONFIDENCE = 0.95
# No stated interval is narrower: malloc's headers and rounding are of this order.
PRECISION = 0.01


@functools.cache
def t_quantile(degrees_of_freedom: int, tail: float) -> float:
    """Return the value that Student's t exceeds with the chance `tail`.

    SciPy has it, but would bring its bounds on NumPy into the environments of users' tests.
    """
    low, high = 0.0, math.pi / 2
    for _ in range(56):
        angle = (low + high) / 2
        is_below = _t_within(degrees_of_freedom, angle) < 1 - 2 * tail
        low, high = (angle, high) if is_below else (low, angle)
    return math.sqrt(degrees_of_freedom) * math.tan(low) if degrees_of_freedom > 0 else math.nan


def _t_within(degrees_of_freedom: int, angle: float) -> float:
    """The chance that |t| < sqrt(freedom) tan(angle): Abramowitz and Stegun, 26.7.3 and 26.7.4."""
    odd = degrees_of_freedom % 2
    total, term = 0.0, math.cos(angle) ** odd
    for power in range(odd, degrees_of_freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total


@dataclass(frozen=True)
class Mean:
    value: float
    standard_error: float
    degrees_of_freedom: int

    def bounds(self, tail: float = (1 - CONFIDENCE) / 2) -> tuple[float, float]:
        """Return the interval that leaves out `tail` of the probability on each side."""
        error = self.standard_error
        margin = error and error * t_quantile(self.degrees_of_freedom, tail)
        return self.value - margin, self.value + margin

    def interval(self) -> tuple[float, float]:
        """Return the interval to state, which is never narrower than the precision."""
        (low, high), least = self.bounds(), abs(self.value) * PRECISION
        return min(low, self.value - least), max(high, self.value + least)


def mean_of(values: Floats) -> Mean:
    """Return the mean of two or more independent values."""
    standard_error = float(values.std(ddof=1) / len(values) ** 0.5)
    return Mean(float(values.mean()), standard_error, len(values) - 1)


def trimmed_mean_of(values: Floats) -> Mean:
    """Return the mean without the top and the bottom sixth, with Tukey and McLaughlin's error."""
    count, cut = len(values), len(values) // 6
    kept = np.sort(values)[cut : count - cut]
    spread = float(np.clip(values, kept[0], kept[-1]).std(ddof=1)) if count > 1 else 0
    return Mean(float(kept.mean()), spread * count**0.5 / len(kept), len(kept) - 1)
