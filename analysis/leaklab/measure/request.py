"""A request for one run, and the workspace in which it is made.

They are plain values, since a bundle and the pytest plugin have no pydantic.
"""

from __future__ import annotations

import fcntl
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from leaklab.errors import LeaklabError
from leaklab.measure.counters.gpu import gpus
from leaklab.measure.host import Machine
from leaklab.measure.process.limits import RunLimits
from leaklab.results.runs import Package

if TYPE_CHECKING:
    from leaklab.cases.fields import ScaleName, TargetName
    from leaklab.cases.model import Sampling
    from leaklab.cases.recipes import Build, Patch

NO_GPU = "It needs a GPU, and the machine has no NVIDIA GPU."
Cached = Callable[[str, str, Callable[[Path], None]], Path]
"""Given a section, a key and what fills a folder: that folder, filled once for each key."""


@dataclass(frozen=True)
class BuildRequest:
    """What an arm needs beyond its interpreter."""

    key: str
    builds: tuple[Build, ...]
    python_patches: tuple[Patch, ...]
    go_patches: tuple[Patch, ...]
    rebuilds: bool
    """A build of the arm's own follows its patches."""
    variables: Mapping[str, str]


@dataclass(frozen=True)
class PrepareRequest:
    key: str
    script: str
    variables: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    case: str
    arm: str
    target: TargetName = "llvm"
    scale: ScaleName = "quick"
    repeat: int = 1
    attempt: int = 1
    script: str | None
    arguments: tuple[str, ...]
    """The script's, or else a command."""
    sampling: Sampling | None = None
    loop: int | None = None
    runs_whole: bool = False
    """A script with no step(), or a command, is one step from its start to its end."""
    files: tuple[str, ...] = ()
    secret_files: Mapping[str, str] = field(default_factory=dict)
    in_place: bool = False
    """It runs as its author would run it, and not in a copy of its files with set variables."""
    keeps_files: bool = False
    """What it leaves in its TMPDIR stays there."""
    is_compared: bool = False
    """It gets its own view of the working folder and the script's, where its writes are kept."""
    variables: Mapping[str, str] = field(default_factory=dict)
    limits: RunLimits
    steps: int | None
    budget_s: float
    stops: Literal["when-clear", "early-if-clean", "at-budget", "by-itself"] = "when-clear"
    """How a run with no number of steps ends. One that ends by itself is only polled."""
    compares_outputs: bool = True
    asks_growth: bool = True
    """Else what the program holds is to be seen as it is, with no look inside."""
    clean_up_s: float = 0.5
    cores: int = 1
    may_only_compile: bool = False
    removes_leaks: bool = True
    """Shared memory that it is found to leak is removed. That needs the judge."""
    shares_gpu: bool = False
    """It takes the first GPU at once, beside any other run that is there."""
    skip: str = ""
    """Why it is to be recorded as not run."""
    build: BuildRequest | None = None
    prepare: PrepareRequest | None = None
    reproduction_sha256: str = ""
    own_interpreter: bool = True
    packages: tuple[Package, ...] = ()

    @property
    def has_gpu(self) -> bool:
        return self.target == "cuda" and bool(gpus())

    @property
    def gpu_variable(self) -> dict[str, str]:
        return {"LEAKLAB_GPU": "yes" if self.has_gpu else "no"}

    def skip_reason(self, machine: Machine) -> str:
        """Why it cannot be made there, or else nothing."""
        if self.target == "cuda" and not (self.may_only_compile or machine.gpus):
            return NO_GPU
        if machine.cores < self.cores:
            return f"The case needs {self.cores} cores, and the machine has {machine.cores}."
        return self.skip


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """The case's, or the working folder of a run in place."""
    python: Path
    cache_root: Path | None = None
    """None where nothing is built or prepared."""
    cached: Cached | None = None
    isolated: bool = False
    """The Python is one that leaklab made, and is to import nothing of the user's."""
    go_variables: Mapping[str, str] = field(default_factory=dict)
    vendor: Callable[[Path], Path] | None = None
    """Puts the locked Go modules into a copy of the case, and returns their folder."""


class SetupError(LeaklabError):
    """A run cannot start. Its record gets the `reason`, and the text as its log."""

    def __init__(self, log: str, reason: str = "had no environment") -> None:
        super().__init__(log)
        self.reason = reason


def cached_below(root: Path) -> Cached:
    """For an interpreter of the user's, which may change: nothing made with it outlives `root`."""

    def cached(section: str, key: str, make: Callable[[Path], None]) -> Path:
        folder = root / section / key
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (made := folder.with_suffix(".made")).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                made.touch()
        return folder

    return cached
