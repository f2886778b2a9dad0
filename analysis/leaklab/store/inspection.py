"""Define what a look inside the process adds to a run's record."""

from dataclasses import dataclass
from typing import Literal

from leaklab.experiment.model import Strict
from leaklab.units import amount


@dataclass(frozen=True)
class FillingCache(Strict):
    """A container with a bound whose length still changed late in the run."""

    holder: str
    bound: int
    """In entries."""
    steps: tuple[int, ...]
    """Some of the sampled steps, from the one at which it was found to the last."""
    entries: tuple[int, ...]
    """Its length at each of them."""
    held: dict[str, tuple[int, ...]]
    """By counter: what those of its entries that it had by then hold at the end of the run."""
    table_bytes: int
    """The container's own size at the end. Its size at each step is part of `held`."""


Trimming = Literal["keeps", "trims", "expires", "untested"]
"""What a container did when it was padded, and when the clocks were set forward."""


@dataclass(frozen=True)
class Scan(Strict):
    """The blocks that nothing pointed to after a step."""

    step: int
    lost_bytes: int
    lost_blocks: int
    child_bytes: int | None = None
    """What the live blocks of its children have gained, if all of them were scanned too."""


@dataclass(frozen=True)
class Holder(Strict):
    """A container with no known bound that has only grown since a census found it."""

    name: str
    entries_per_step: float
    bytes_per_step: float
    may_be_a_cache: bool
    """It is a dict or a set whose keys may come up again, since it gains entries unevenly."""
    trimming: Trimming = "untested"
    lengths: tuple[tuple[int, int], ...] = ()
    """Steps since the census, each with its length."""


@dataclass(frozen=True)
class Drift(Strict):
    """A steady change in a reference count that no reference accounts for."""

    object: str
    per_step: float
    of_class: bool
    counts: tuple[tuple[int, int], ...] = ()
    """If it falls: steps since the census, each with the count."""


@dataclass(frozen=True)
class Census(Strict):
    """From counts of all objects, `interval_steps` apart."""

    interval_steps: int
    holder: Holder | None
    drifts: tuple[Drift, ...]
    resident_bytes: int = 0
    """What the counting itself has added to resident memory."""
    objects_grow: bool | None = None
    """Only results from before the scan for lost memory have it, and no verdict reads it."""


@dataclass(frozen=True)
class Loop(Strict):
    """The loop of a script with no step(), whose passes were the steps."""

    line: int
    place: str
    """The line in words, which in a notebook name its cell."""
    text: str
    others: tuple[int, ...]
    """The lines of other loops that may have been meant."""
    objection: str
    """Why it is not run past its end unasked, if it is not."""
    can_go_on: bool
    """A number of steps would run it past its end all the same."""
    written_passes: int | None = None
    """Where it would have ended, if it was run past that."""
    ended: bool = False
    """It ended before the run would have."""


@dataclass(frozen=True)
class NearLimit(Strict):
    """A limit that a run was stopped short of, or exceeded with no bounded cache filling."""

    name: Literal["memory", "mapped memory", "processes", "descriptors", "threads", "mappings"]
    size: int

    def __str__(self) -> str:
        if self.name.endswith("memory"):
            return f"its {self.name} limit of {amount(self.size)}"
        return f"its limit of {self.size:,} {self.name}"
