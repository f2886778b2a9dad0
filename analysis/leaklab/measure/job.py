"""One run in plain values, and the place where it is made.

A bundle stores jobs as JSON and reads them back as plain namespaces, so they have no methods.
"""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.measure.gpu import gpus
from leaklab.measure.host import usable_cores, usable_memory_bytes

if TYPE_CHECKING:
    from leaklab.cases.model import Sampling
    from leaklab.cases.recipes import Build, Limits, Patch

NO_GPU = "It needs a GPU, and the machine has no NVIDIA GPU."
Keep = Callable[[str, str, Callable[[Path], None]], Path]
"""Given a section, a key and what fills a folder: that folder, filled once for each key."""


@dataclass(frozen=True)
class Making:
    """What an arm needs beyond its interpreter."""

    key: str
    builds: tuple[Build, ...]
    python_patches: tuple[Patch, ...]
    go_patches: tuple[Patch, ...]
    rebuilds: bool
    """A build of the arm's own follows its patches."""
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Preparing:
    key: str
    script: str
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Job:
    files: tuple[str, ...]
    script: str | None
    words: tuple[str, ...]
    """The script's arguments, or else a command."""
    sampling: Sampling | None
    variables: Mapping[str, str]
    limits: Limits
    steps: int | None
    cores: int
    cuda: bool
    may_only_compile: bool
    left_off: str
    """Why the user's settings leave it out, or nothing."""
    making: Making | None
    preparing: Preparing | None


@dataclass(frozen=True)
class Site:
    case: Path
    python: Path
    keep: Keep
    kept_in: Path
    locked: bool = False
    go_variables: Mapping[str, str] = field(default_factory=dict)
    vendor: Callable[[Path], Path] | None = None
    """Puts the locked Go modules into a copy of the case, and returns their folder."""


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_bytes: int
    gpus: int


def this_machine() -> Machine:
    return Machine(usable_cores(), _memory_bytes(), len(gpus()))


_memory_bytes = functools.cache(usable_memory_bytes)


def has_gpu(cuda: bool) -> bool:
    return cuda and bool(gpus())


def gpu_variable(job: Job) -> dict[str, str]:
    return {"LEAKLAB_GPU": "yes" if has_gpu(job.cuda) else "no"}


def obstacle_of(job: Job, machine: Machine) -> str:
    """Why it cannot be made there, or else nothing."""
    if job.cuda and not (job.may_only_compile or machine.gpus):
        return NO_GPU
    if machine.cores < job.cores:
        return f"The case needs {job.cores} cores, and the machine has {machine.cores}."
    return job.left_off


def kept_below(root: Path) -> Keep:
    """For an interpreter of the user's, which may change: nothing made with it outlives `root`."""
    made: set[Path] = set()

    def keep(section: str, key: str, make: Callable[[Path], None]) -> Path:
        folder = root / section / key
        if folder not in made:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            made.add(folder)
        return folder

    return keep
