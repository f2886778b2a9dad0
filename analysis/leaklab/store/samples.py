"""Define a run's samples, and the files that they are stored in."""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from leaklab.counters import COUNTERS, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE
from leaklab.masking import mask
from leaklab.probe.text import decode_text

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
        """Return a rough total for pacing and display. Verdicts judge its parts one by one."""
        parts = LIVE_MEMORY if "heap_bytes" in self.counters else LIVE_MEMORY_FROM_OUTSIDE
        return sum(self.counters.get(name, 0) for name in parts)


@dataclass(frozen=True)
class Stall:
    """A step that takes far longer than the others did."""

    place: str
    """Such as 'in step 5'."""
    since_s: float
    waited_s: float
    longest_s: float | None
    """Between two earlier samples, if there were two."""
    limit_s: float
    frames: tuple[str, ...]
    """Innermost first."""
    last_output: str

    @property
    def where(self) -> list[str]:
        if self.frames:
            return [f"{'from' if at else 'at'} {frame}" for at, frame in enumerate(self.frames)]
        return [f"after its output: {self.last_output}"] if self.last_output else []

    def describe(self, setting: str) -> str:
        """Describe the stall, and name the setting that changes the time limit."""
        others = self.longest_s and f", and no earlier step took over {self.longest_s:.2g} s"
        head = f"has been {self.place} for {self.waited_s:.0f} s{others or ''}."
        ending = f"It is ended after {self.limit_s:g} s in all, which {setting} changes."
        return mask("\n    ".join([f"{head} {ending}", *self.where]))


Progress = Callable[[Sequence[Sample], float, Stall | None], None]
"""Told the samples after set-up and steps, the seconds gone and any stall, many times a second."""


Baselines = Callable[[], Sequence[Sequence[Sample]] | None]
"""Gives the step samples of the runs whose leaks another must rule out, or None until they end."""


def read_samples_csv(path: Path) -> list[Sample]:
    """Read a run's samples column by column, which is faster than row by row."""
    header, *rows = csv.reader(io.StringIO(decode_text(path.read_bytes()), newline=""))
    if not rows:
        return []
    columns: Any = dict(zip(header, zip(*rows, strict=True), strict=True))
    times, steps = map(float, columns.pop("time_s")), map(int, columns.pop("step"))
    kinds, phases = columns.pop("kind"), columns.pop("phase", [""] * len(rows))
    counters: list[dict[str, int]] = [{} for _ in rows]
    for name, texts in columns.items():
        for row, text in itertools.compress(zip(counters, texts, strict=True), texts):
            row[name] = int(text)
    return [*map(Sample, times, kinds, steps, counters, phases)]


def at_steps(samples: Iterable[Sample]) -> list[Sample]:
    """Keep the samples after set-up and after steps, when garbage has been collected."""
    return [sample for sample in samples if sample.kind in ("ready", "step")]


def own_counters(names: Iterable[str]) -> list[str]:
    """Keep the names of the counters that a program has reported by itself."""
    return sorted({name for name in names if name.startswith(OWN_PREFIX)})


def samples_csv(arms: Mapping[str, Sequence[Sample]], *, with_arm: bool) -> str:
    """Return the samples of these arms as CSV."""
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
    """Return a phase's name as one short line that no spreadsheet takes for a formula."""
    name = " ".join(name.split())[:80]
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name
