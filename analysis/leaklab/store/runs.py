"""Define a run's record, and write it. A bundle does so too, so this needs no pydantic."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from leaklab.experiment.model import Package, Strict
from leaklab.files import write_atomically
from leaklab.store.inspection import Census, FillingCache, Loop, NearLimit, Scan
from leaklab.store.samples import Sample, at_steps, samples_csv

FORMAT = 1
METHOD = 2
"""The version of the measuring method. Raise it when stored runs would now be measured otherwise.

Runs of another method are then made again. `first_method.py` spares those of method 1.
"""
LimitStatus = Literal["memory-limit", "gpu-out-of-memory", "process-limit", "timeout"]
_MachineStatus = Literal["killed", "disk-full", "no-environment", "not-run"]
Status = Literal["finished", "refused", "raised", "crashed", LimitStatus, _MachineStatus]


@dataclass(frozen=True)
class Output(Strict):
    """The digest of what a step returned."""

    exact: str
    numbers: tuple[float, ...]
    left_out: str = ""
    """What it does not cover, in words."""
    version: int = 1


def version_in(packages: Sequence[Package], name: str) -> str | None:
    """Return the version of the package with this name, in any of its spellings."""

    def plain(text: str) -> str:
        return re.sub(r"[-_.]+", "-", text).lower()

    return next((one.version for one in packages if plain(one.name) == plain(name)), None)


@dataclass(frozen=True)
class Host(Strict):
    cpu: str
    cores: int
    memory_bytes: int
    system: str
    kernel: str
    libc: str
    gpus: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunRecord(Strict):
    format: Literal[1] = 1
    method: int = 1
    leaklab: str
    case: str
    target: Literal["llvm", "cuda"]
    scale: Literal["quick", "faithful"]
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
    sample_rows: int | None = None
    """How many samples there are of all kinds, which shows a file that has lost its end."""
    step_time_s: float | None = None
    """The mean time of a step, after the first quarter of them and without that of sampling."""
    outputs: dict[int, Output]
    log_tail: str
    reproduction_sha256: str
    own_interpreter: bool
    """It ran in an interpreter of the user's, not in the locked environment."""
    compiled_only: bool = False
    """On cuda with no GPU: its code was compiled, and not executed."""
    host: Host
    packages: tuple[Package, ...]
    caches: tuple[FillingCache, ...] = ()
    census: Census | None = None
    scans: tuple[Scan, ...] = ()
    why_not_scanned: str = ""
    """Empty too in a result from before leaklab had the scan."""
    loop: Loop | None = None
    near_limit: NearLimit | None = None
    shared_effect: str = ""
    """Something that it did and a later run could notice, such as 'write to state.db'."""

    @property
    def sampled_steps(self) -> int:
        return self.steps if self.step_samples is None else self.step_samples

    @property
    def was_run(self) -> bool:
        return self.status != "not-run"

    @property
    def on_gpu(self) -> bool:
        return self.target == "cuda" and self.was_run and not self.compiled_only

    @property
    def failed(self) -> bool:
        return self.status not in ("finished", "not-run")


@dataclass(frozen=True)
class Run:
    record: RunRecord
    samples: Sequence[Sample]
    # These hold of the machine that has just made the run, and are not stored.
    notes: tuple[str, ...] = ()
    """Sentences on what it left in shared memory, and on what was removed."""
    kept_files: Path | None = None
    """The folder of what it wrote to its TMPDIR, or to its own view of the user's folders."""

    @cached_property
    def step_samples(self) -> list[Sample]:
        return at_steps(self.samples)

    def curve(self, counter: str) -> list[tuple[int, int]]:
        """Return the step and the value of each step sample that has this counter."""
        return [(s.step, s.counters[counter]) for s in self.step_samples if counter in s.counters]


def why_not_run(records: Sequence[RunRecord]) -> str:
    """Return the reason why any of these runs was not made, or nothing."""
    return next((record.reason for record in records if not record.was_run), "")


def is_final(status: Status, ready: bool) -> bool:
    """Tell whether a run stands, or gets another attempt.

    A failure inside a step is a finding: retrying until it passes would hide a rare crash.
    """
    if status in ("not-run", "timeout", "killed", "disk-full"):
        return False
    return status == "finished" or ready


def write_run(path: Path, run: Run) -> None:
    """Write the samples and then the record, so that a record never lacks its samples."""
    write_atomically(path.with_suffix(".csv"), samples_csv({"": run.samples}, with_arm=False))
    write_record(path, run.record)


def write_record(path: Path, record: Any) -> None:
    """Write the record of a run or a trace as JSON."""
    write_atomically(
        path, json.dumps(asdict(record), ensure_ascii=False, separators=(",", ":")) + "\n"
    )


def timestamp() -> str:
    """Return the present time as a record has it."""
    return datetime.now(timezone.utc).isoformat(timespec="seconds")  # noqa: UP017 - Python 3.10
