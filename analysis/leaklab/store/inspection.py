"""Define what a look inside the process adds to a run's record."""

from dataclasses import dataclass
from typing import Literal

from leaklab.experiment.model import Strict
from leaklab.units import amount


@dataclass(frozen=True)
class FillingCache(Strict):
    """A container with a declared bound that still gained entries in the later half of the run."""

    holder: str
    bound: int
    """In entries."""
    steps: tuple[int, ...]
    """Some of the sampled steps, from set-up to the last."""
    entries: tuple[int, ...]
    """Its length at each of them."""
    held: dict[str, tuple[int, ...]]
    """By counter: what those of its entries that it had by then hold at the end of the run."""
    table_bytes: int
    """The container's own size at the end. Its size at each step is part of `held`."""


@dataclass(frozen=True)
class Holder(Strict):
    """The container with no declared bound that gains the most."""

    name: str
    entries_per_step: float
    bytes_per_step: float
    """As far as `sys.getsizeof` tells."""
    may_be_a_cache: bool
    """Code removes items from it, or its keys come up again."""


@dataclass(frozen=True)
class Drift(Strict):
    """A steady change in a reference count that no reference accounts for."""

    object: str
    per_step: float
    of_class: bool

    @property
    def is_harmless(self) -> bool:
        """Tell whether it keeps references to a class, which lives on anyway."""
        return self.of_class and self.per_step > 0


@dataclass(frozen=True)
class Census(Strict):
    """From counts of all objects, `interval_steps` apart."""

    interval_steps: int
    holder: Holder | None
    drifts: tuple[Drift, ...]
    objects_grow: bool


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
