"""Describe a curve as a file has it, and the flags that say how to read it."""

from dataclasses import dataclass

from leaklab.curves.values import Sizes
from leaklab.verdict.growth.series import Floats


@dataclass(frozen=True)
class ReadOptions:
    """Named as the flags are."""

    match: str | None = None
    column: str | None = None
    unit: str | None = None
    restarts: bool | None = None


@dataclass(frozen=True)
class Curve:
    what: str
    """The column, series or lines that were read."""
    sizes: Sizes
    x: Floats | None = None
    """Without it, each sample is a step."""
    is_timed: bool = False
    """Then x is in seconds, and else in steps."""
    processes: tuple[str, ...] = ()
    """For each sample, what tells one process from the next."""
    step_name: str = "step"
