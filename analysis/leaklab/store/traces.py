"""Define what a traced run has found. It is stored as it is, so add to it and change nothing."""

from dataclasses import dataclass
from typing import Literal

from leaklab.experiment.model import Strict
from leaklab.store.runs import Host

STARTED_AT = ", started at "


@dataclass(frozen=True)
class Frame:
    function: str
    """Empty under tracemalloc, which keeps only lines."""
    file: str
    """Below the folder that it is imported from. Empty for native code without debug data."""
    line: int
    native: bool = False

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.file and self.line else self.file
        return f"{self.function} ({place})" if self.function and place else self.function or place


@dataclass(frozen=True)
class AllocationSite:
    """All stacks that end in one line of Python and one native function."""

    bytes_per_step: float
    frames: tuple[Frame, ...]
    """Those of its largest stack, outermost first."""
    source: str
    """The text of its line of Python."""

    @property
    def line(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if not frame.native), None)

    @property
    def native(self) -> Frame | None:
        return self.frames[-1] if self.frames and self.frames[-1].native else None


@dataclass(frozen=True)
class Flame:
    """A function, with the growth that is allocated in it or below it."""

    label: str
    bytes_per_step: float
    native: bool = False
    callees: tuple["Flame", ...] = ()


@dataclass(frozen=True)
class GrowingType:
    name: str
    count_per_step: float
    bytes_per_step: float
    held_by: tuple[str, ...]
    """From a module to one of the objects."""


@dataclass(frozen=True)
class GrowingHandle:
    resource: Literal["descriptors", "threads", "tasks", "children", "file_mappings"]
    what: str
    per_step: float
    started_at: str | None = None
    """Of a thread or a task: the line of a package and that of the user's code, as file:line."""

    def __str__(self) -> str:
        return f"{self.what}{STARTED_AT}{self.started_at}" if self.started_at else self.what


@dataclass(frozen=True)
class Trace:
    tool: Literal["memray", "tracemalloc", "heaptrack", "none"]
    note: str = ""
    """Why memray was not used, or with no tool, why there is no trace."""
    first_step: int = 0
    last_step: int = 0
    """Growth is that between these two."""
    bytes_per_step: float = 0
    """Of all sites, also those that are too small to be kept."""
    sites: tuple[AllocationSite, ...] = ()
    flames: tuple[Flame, ...] = ()
    types: tuple[GrowingType, ...] = ()
    handles: tuple[GrowingHandle, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TraceRecord(Strict):
    format: Literal[1] = 1
    leaklab: str
    started: str
    reproduction_sha256: str
    host: Host
    trace: Trace
