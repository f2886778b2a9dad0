"""Describe an experiment, which is a program, its arms, a metric and a stopping policy.

A case folder, a script with flags, a test and a pair of releases each become one. These are plain
dataclasses, because a bundle and the pytest plugin have no pydantic.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal

from leaklab.units import StepWording

if TYPE_CHECKING:
    from leaklab.experiment.cases.fields import ScaleName, TargetName
    from leaklab.experiment.cases.model import Sampling
    from leaklab.experiment.cases.recipes import Build, Patch

DEFAULT_TIME_BUDGET_S = 20.0
MetricKind = Literal["growth", "peak", "retention"]
RankedFigure = Literal["growth", "steady", "peak", "time"]
DecidedVerdict = Literal[
    "fixed", "reduced", "not-fixed", "regressed", "not-reproduced", "breaks-behaviour"
]


class Strict:
    """A dataclass in whose stored form an unknown key is damage."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}


@dataclass(frozen=True)
class Package(Strict):
    source: Literal["conda", "pip", "go", "installed"]
    name: str
    version: str
    build: str = ""
    sha256: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunLimits:
    memory: int
    processes: int
    time: float


@dataclass(frozen=True, kw_only=True)
class Program:
    script: str | None
    arguments: tuple[str, ...]
    """The script's arguments, or with no script, a command."""
    limits: RunLimits
    sampling: Sampling | None = None
    loop: int | None = None
    files: tuple[str, ...] = ()
    # These are copied in beside its `files`. Each name has the path where the file lies.
    added_files: Mapping[str, str] = field(default_factory=dict)
    secret_files: Mapping[str, str] = field(default_factory=dict)
    sha256: str = ""
    cores: int = 1
    # It runs in the caller's folder with the caller's variables, and not in a copy of its `files`.
    in_place: bool = False
    # What it writes to the caller's folder and the script's goes to a private overlay or copy.
    has_own_view: bool = False
    keeps_temporary_files: bool = False
    clean_up_s: float = 0.5


@dataclass(frozen=True)
class BuildRequest:
    """What an arm needs beyond its environment. A patch that is a string names a patch file."""

    key: str
    builds: tuple[Build, ...]
    patches: tuple[Patch | str, ...]
    go_modules: tuple[str, ...]
    has_own_build: bool
    variables: Mapping[str, str]
    unpatched_files: tuple[str, ...] = ()
    # The last of its builds is made only if a C or C++ file is patched.
    has_patch_build: bool = False


@dataclass(frozen=True)
class PrepareRequest:
    key: str
    script: str
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Arm:
    """One version of the code under test. Its `program`, `steps` and `repeats` are overrides."""

    name: str
    variables: Mapping[str, str] = field(default_factory=dict)
    program: Program | None = None
    steps: int | None = None
    repeats: int | None = None
    build: BuildRequest | None = None
    prepare: PrepareRequest | None = None
    may_only_compile: bool = False
    skip_reason: str = ""
    own_interpreter: bool = False
    packages: tuple[Package, ...] = ()


@dataclass(frozen=True)
class Comparison:
    before: str = "before"
    after: str = "after"
    # Releases that lie far apart may compute different things by design.
    compares_behaviour: bool = True


@dataclass(frozen=True)
class DeclaredCache:
    """A bounded cache that the probe cannot read, as a case describes it."""

    name: str
    entries: int
    entry_bytes: float
    entries_per_step: float


@dataclass(frozen=True)
class Metric:
    """What is judged. A peak may have a memory budget, and retention a phase and an allowance."""

    kind: MetricKind = "growth"
    wording: StepWording = field(default_factory=StepWording)
    caches_by_arm: Mapping[str, tuple[DeclaredCache, ...]] = field(default_factory=dict)
    phase: str | None = None
    allowance_bytes: int | None = None
    reference_arm: str | None = None
    memory_budget_factor: float = 1
    # malloc is left as it is. What steadies its counters would slow it, and no other allocator.
    is_timed: bool = False


@dataclass(frozen=True)
class StoppingPolicy:
    """A run takes `steps`, or else stops when its verdict is clear or its time budget is spent."""

    steps: int | None = None
    time_budget_s: float = DEFAULT_TIME_BUDGET_S
    # None leaves the number of runs of each arm to the plan.
    repeats: int | None = None
    samples_every_step: bool = False


@dataclass(frozen=True)
class Experiment:
    name: str
    program: Program
    arms: tuple[Arm, ...]
    metric: Metric = field(default_factory=Metric)
    stopping: StoppingPolicy = StoppingPolicy()
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)
    target: TargetName = "llvm"
    scale: ScaleName = "quick"
