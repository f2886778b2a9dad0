"""What a run leaves behind: one JSON record and one CSV of samples."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leaklab.cases.fields import Record, ScaleName, TargetName
from leaklab.counters import COUNTERS, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE
from leaklab.files import write_atomically

FORMAT = 1

Status = Literal[
    "finished",
    "refused",
    "raised",
    "crashed",
    "killed",
    "memory-limit",
    "process-limit",
    "timeout",
    "no-environment",
    "not-run",
]
SampleKind = Literal["ready", "step", "phase", "time"]
SAMPLE_COLUMNS = ("time_s", "kind", "step", "phase", *COUNTERS)
OWN_PREFIX = "own_"
"""Starts the column of a counter that a program reports and leaklab does not know."""


@dataclass(frozen=True)
class Sample:
    time_s: float
    kind: SampleKind
    step: int
    """The step that was running, or had just ended. Set-up is step 0."""
    counters: dict[str, int]
    phase: str = ""

    @property
    def live_bytes(self) -> int:
        """A rough total for pacing and display. Verdicts judge its parts one by one."""
        parts = LIVE_MEMORY if "heap_bytes" in self.counters else LIVE_MEMORY_FROM_OUTSIDE
        return sum(self.counters.get(name, 0) for name in parts)


class Output(Record):
    """The digest of what a step returned."""

    exact: str
    numbers: tuple[float, ...]


class Package(Record):
    source: Literal["conda", "pip", "go", "installed"]
    name: str
    version: str
    build: str = ""
    sha256: tuple[str, ...] = ()


class Host(Record):
    cpu: str
    cores: int
    memory_bytes: int
    system: str
    kernel: str
    libc: str
    gpus: tuple[str, ...]


class RunRecord(Record):
    format: Literal[1] = 1
    leaklab: str
    case: str
    target: TargetName
    scale: ScaleName
    arm: str
    repeat: int
    attempt: int
    started: str
    duration_s: float
    status: Status
    reason: str
    """Why it did not finish; empty if it did."""
    ready: bool
    """It got through its set-up."""
    steps: int
    step_samples: int | None = None
    """How many of the steps have a sample, if not all do."""
    outputs: dict[int, Output]
    log_tail: str
    reproduction_sha256: str
    own_interpreter: bool
    """It ran in an interpreter of the user's, not in the locked environment."""
    host: Host
    packages: tuple[Package, ...]

    @property
    def was_run(self) -> bool:
        return self.status != "not-run"

    @property
    def failed(self) -> bool:
        return self.status not in ("finished", "not-run")

    @property
    def failed_in_step(self) -> bool:
        return self.failed and self.ready


def own_counters(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if name.startswith(OWN_PREFIX)})


def write_run(path: Path, record: RunRecord, samples: Sequence[Sample]) -> None:
    """The record goes last: where it exists, its samples do too."""
    write_atomically(path.with_suffix(".csv"), samples_csv({record.arm: samples}, with_arm=False))
    write_atomically(path, record.model_dump_json() + "\n")


def samples_csv(arms: Mapping[str, Sequence[Sample]], *, with_arm: bool) -> str:
    own = own_counters(name for run in arms.values() for sample in run for name in sample.counters)
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    first = 0 if with_arm else 1
    writer.writerow(["arm", *SAMPLE_COLUMNS, *own][first:])
    for arm, samples in arms.items():
        for sample in samples:
            row = [arm, f"{sample.time_s:.3f}", sample.kind, sample.step, sample.phase]
            writer.writerow(
                [*row[first:], *(sample.counters.get(n, "") for n in (*COUNTERS, *own))]
            )
    return table.getvalue()


def phase_label(name: str) -> str:
    """A phase's name as it is stored: one short line that no spreadsheet takes for a formula."""
    name = " ".join(name.split())[:80]
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name
