"""A run's samples, and the files that they are stored in."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from leaklab.counters import COUNTERS, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE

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


Progress = Callable[[Sequence[Sample], float], None]
"""Told the samples after set-up and steps, and the seconds gone, many times a second."""


def own_counters(names: Iterable[str]) -> list[str]:
    return sorted({name for name in names if name.startswith(OWN_PREFIX)})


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
