"""Define what goes into a verdict, and what comes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from leaklab.counters import COUNTERS, LIVE_GPU_MEMORY, Unit
from leaklab.experiment.model import DecidedVerdict, RankedFigure
from leaklab.store.inspection import Census, Drift, Holder, Scan
from leaklab.store.runs import Run, RunRecord, why_not_run
from leaklab.store.samples import Sample

ArmOutcome = Literal["leak", "no-leak", "inconclusive", "error", "not-run", "measured"]
PairOutcome = DecidedVerdict | Literal["inconclusive", "not-run", "error"]
_OfALeak = Literal["linear", "staircase", "falling"]
_OfNoLeak = Literal["flat", "levels-off", "jump", "fragmentation", "bounded"]
_OfNeither = Literal["slowing", "draining", "irregular", "slight", "unlike-declared"]
Shape = Literal[_OfALeak, _OfNoLeak, _OfNeither]
GROWING, LEVEL = get_args(_OfALeak), get_args(_OfNoLeak)
Proof = Literal["lost", "holder", "size", "steps", "curve"]
"""Why growth of memory is a leak. It is `curve` where the scan could not tell lost from held."""
# Slow steps go past the time budget, to this many samples.
LEAST_SAMPLES = 12
Agreement = Literal["same", "different", "unsure", "unstable", "not-compared", "none"]


@dataclass(frozen=True)
class ArmRuns:
    """All runs of one arm."""

    name: str
    runs: tuple[Run, ...]
    precision_bytes: float | None = None
    """That of a curve that another tool has recorded."""

    @classmethod
    def by_name(cls, runs: Sequence[Run]) -> dict[str, "ArmRuns"]:
        """Group runs by their arm."""
        names = dict.fromkeys(run.record.arm for run in runs)
        return {name: cls(name, tuple(r for r in runs if r.record.arm == name)) for name in names}

    @property
    def records(self) -> list[RunRecord]:
        return [run.record for run in self.runs]

    @property
    def not_run(self) -> str:
        return why_not_run(self.records)

    @property
    def on_gpu(self) -> bool:
        return any(record.on_gpu for record in self.records)

    @property
    def steps(self) -> int:
        """Return the number of steps that every run finished."""
        return min(record.steps for record in self.records)


@dataclass(frozen=True)
class Findings:
    """What was found inside one run, as its record has it."""

    scans: tuple[Scan, ...] = ()
    why_not_scanned: str = ""
    census: Census | None = None


@dataclass(frozen=True)
class RunSoFar:
    """What a run has shown so far."""

    step_samples: Sequence[Sample]
    stepping_s: float
    has_grown_large: bool = False
    """It is on its way to filling the machine."""
    fills_a_cache: bool = False
    """One with a known bound, whose share of the growth is known only after the last step."""
    findings: Callable[[], Findings] = Findings


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float
    unit: Unit = "bytes"


@dataclass(frozen=True)
class Level:
    """One figure, such as the peak, in each run of an arm."""

    name: str
    runs: tuple[float, ...]
    counter: str

    @property
    def mean(self) -> float:
        return sum(self.runs) / len(self.runs)


@dataclass(frozen=True)
class Trend:
    """What one counter, or one family of counters, does from step to step."""

    counter: str
    verdict: Literal["leak", "no-leak", "inconclusive"]
    shape: Shape
    rate: Estimate
    detectable: float
    """The growth per step that could hide in these samples."""
    settled: bool = False
    """More steps are not likely to overturn it."""
    min_steps_to_detect: float = 0
    """The steps that another run needs, if it is to show that it has no such leak."""
    proof: Proof | None = None
    ended_late: bool = False
    """It grew steadily, and stopped within the later half of the run."""

    @property
    def grows(self) -> bool:
        """Tell whether it grows steadily, be that a leak or a cache that may yet fill."""
        return self.shape in GROWING

    @property
    def is_host_memory(self) -> bool:
        return self.rate.unit == "bytes" and self.counter not in LIVE_GPU_MEMORY

    @property
    def resource(self) -> str:
        return self.counter.removesuffix("_bytes")


def curve_of(counter: str) -> str:
    """Return the counter to draw for a trend. Reference counts have no curve of their own."""
    return counter if counter in COUNTERS else "heap_bytes"


@dataclass(frozen=True)
class BoundedCache:
    holder: str
    entries: int
    bound: int
    full_bytes: int
    """The size at which it will stop."""


@dataclass(frozen=True)
class Stacks:
    """Leaked threads each reserve a stack, and touch little of it. These are bytes per step."""

    reserved: float
    resident: float
    """Of the whole process."""


@dataclass(frozen=True)
class Observations:
    """What a growth question finds beside its trends. None is not measured, or not known."""

    lost_bytes: float | None = None
    """The growth per step of what nothing points to. It is a lower bound."""
    why_not_scanned: str = ""
    holder: Holder | None = None
    """The container that accounts for the growth."""
    held_by: str | None = None
    is_hidden: bool = False
    """The curve does not show the leak, so its rate is the scan's and the holder's lower bound."""
    loop_ended: bool = False
    """The script's loop had no more passes."""
    caches: tuple[BoundedCache, ...] = ()
    """Those that were still filling, and whose growth is left out of the trends."""
    references: tuple[Drift, ...] = ()
    """Those that fall to zero, and those that rise, which costs nothing."""
    garbage_bytes: float | None = None
    """What a step leaves for the collector."""
    resident: Estimate | None = None
    """How far resident memory has grown beyond live memory, with its range late in the run."""
    first_rise_bytes: float | None = None
    """What live memory gains from set-up to the first sample after it."""
    stacks: Stacks | None = None


@dataclass(frozen=True)
class ArmVerdict:
    verdict: ArmOutcome
    reason: str
    """A clause that has the arm as its subject: 'leaks 4 KiB per build'."""
    steps: int = 0
    families: tuple[Trend, ...] = ()
    """Growth: host memory, GPU memory's parts and each kind of handle; the one to name first."""
    counters: tuple[Trend, ...] = ()
    unseen: tuple[str, ...] = ()
    observed: Observations = Observations()
    held: Estimate | None = None
    """Retention: what the phase holds above the level after set-up."""
    peak_bytes: tuple[int, ...] = ()
    """Budget: each run's peak."""
    exceeded_at: tuple[int, ...] = ()
    """Budget: the step in which each run exceeded it, if it did."""
    levels: tuple[Level, ...] = ()

    @property
    def grows(self) -> bool:
        """Tell whether something in it grows steadily, even if that is not shown to be a leak."""
        return self.verdict in ("leak", "inconclusive") and any(t.grows for t in self.families)

    @property
    def cannot_read_gpu(self) -> bool:
        """Tell whether the arm is undecided because its GPU memory was not seen."""
        return "gpu_other_bytes" in self.unseen and not self.families

    @property
    def memory(self) -> Trend:
        return next(trend for trend in self.families if trend.is_host_memory)


@dataclass(frozen=True)
class PairVerdict:
    verdict: PairOutcome
    reason: str
    share_removed: float | None = None
    """The share of the growth, of the held memory or of the peak that is gone."""
    counter: str = "heap_bytes"
    """The counter that shows it best."""
    outputs: Agreement = "none"
    measured: str = ""
    """The reason without its caveats, if it has any."""
    caveats: str = ""
    only_arm: str | None = None
    """The one of its arms that was run, if no other comparison shows it."""
    saving: Estimate | None = None
    """By how much the after arm's level is lower, where levels are compared."""
    needs_second_before_run: bool = False


@dataclass(frozen=True)
class LaterAttempt:
    """What a comparison came to in an attempt that did not replace the result that is shown."""

    started: str
    verdict: PairOutcome
    reason: str


@dataclass(frozen=True)
class Place:
    """Where an arm stands on one figure. With one run, or undecided growth, it has no rank."""

    estimate: Estimate
    rank: int | None
    is_tied: bool
    resource: str = ""
    """What grows, if that is not host memory."""


@dataclass(frozen=True)
class RankedArm:
    name: str
    places: dict[RankedFigure, Place]
    outputs: Agreement
    """How they agree with those of the first arm."""
    problem: str = ""
    """A clause that says why it is not ranked."""


@dataclass(frozen=True)
class Ranking:
    by: RankedFigure
    arms: tuple[RankedArm, ...]
    """The best first, and those that are not ranked last."""
    runs: int
    steps: int
    first_arm: str


@dataclass(frozen=True)
class Verdicts:
    """Of one case on one target, by name."""

    arms: dict[str, ArmVerdict]
    comparisons: dict[str, PairVerdict]
    threshold_bytes: int | None = None
    newest: PairVerdict | None = None
    """From the release with the bug to the newest, where the case has an arm for that."""
    later: dict[str, LaterAttempt] = field(default_factory=dict)
    """By comparison."""
    ranking: Ranking | None = None
