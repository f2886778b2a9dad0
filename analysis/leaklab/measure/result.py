"""The record that a run leaves beside its samples."""

from typing import Literal

from leaklab.cases.fields import Record, ScaleName, TargetName
from leaklab.measure.samples import Status

FORMAT = 1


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
    sample_rows: int | None = None
    """How many samples there are of all kinds, which shows a file that has lost its end."""
    outputs: dict[int, Output]
    log_tail: str
    reproduction_sha256: str
    own_interpreter: bool
    """It ran in an interpreter of the user's, not in the locked environment."""
    compiled_only: bool = False
    """On cuda with no GPU: its code was compiled, and not executed."""
    host: Host
    packages: tuple[Package, ...]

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

    @property
    def failed_in_step(self) -> bool:
        return self.failed and self.ready
