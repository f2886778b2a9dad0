"""A run's samples, and the files that they are stored in."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leaklab.counters import COUNTERS, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE
from leaklab.files import write_atomically

Status = Literal[
    "finished",
    "refused",
    "raised",
    "crashed",
    "killed",
    "memory-limit",
    "gpu-out-of-memory",
    "process-limit",
    "timeout",
    "disk-full",
    "no-environment",
    "not-run",
]
BROKEN: tuple[Status, ...] = ("raised", "crashed", "killed", "disk-full")
"""It ended by no limit of ours, so a lone script or test gets no verdict from its samples."""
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


def is_final(status: Status, ready: bool) -> bool:
    """Whether a run stands, or gets another attempt.

    A failure inside a step is a finding: retrying until it passes would hide a rare crash.
    """
    if status in ("not-run", "timeout", "killed", "disk-full"):
        return False
    return status == "finished" or ready


def own_counters(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if name.startswith(OWN_PREFIX)})


def write_run(path: Path, record_json: str, samples: Sequence[Sample]) -> None:
    """The record goes last: where it exists, its samples do too."""
    write_atomically(path.with_suffix(".csv"), samples_csv({"": samples}, with_arm=False))
    write_atomically(path, record_json + "\n")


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
