"""Describe one run. How it is sampled and stopped follows from its experiment alone."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from leaklab.counters import EVERY_STEP_UP_TO
from leaklab.experiment.model import Arm, Experiment, Program
from leaklab.runner.counters.gpu import gpus
from leaklab.runner.counters.host import Machine

NO_GPU = "It needs a GPU, and the machine has no NVIDIA GPU."
# A peak or retention is measured over so many steps, or so many requests to a server.
LEVEL_STEPS, LEVEL_REQUESTS = 3, 200


class RunKey(NamedTuple):
    case: str
    target: str
    arm: str
    repeat: int


@dataclass(frozen=True)
class RunRequest:
    experiment: Experiment
    arm: Arm
    repeat: int = 1
    baselines: tuple[RunKey, ...] = ()
    """The runs whose leaks this one must be long enough to rule out."""
    attempt: int = 1
    shares_gpu: bool = False

    @property
    def key(self) -> RunKey:
        return RunKey(self.experiment.name, self.experiment.target, self.arm.name, self.repeat)

    @property
    def program(self) -> Program:
        return self.arm.program or self.experiment.program

    @property
    def asks_growth(self) -> bool:
        return self.experiment.metric.kind == "growth"

    @property
    def steps(self) -> int | None:
        sampling = self.program.sampling
        default = (
            LEVEL_REQUESTS if sampling and (sampling.request or sampling.client) else LEVEL_STEPS
        )
        return self._given_steps or (None if self.asks_growth else default)

    @property
    def _given_steps(self) -> int | None:
        return self.arm.steps or self.experiment.stopping.steps

    @property
    def runs_whole(self) -> bool:
        """Tell whether a command, or a script with no step(), is one step from start to end."""
        return not (self.asks_growth or self._given_steps or self.program.sampling)

    @property
    def samples_every_step(self) -> bool:
        """Tell whether each step and phase is sampled, because a verdict or a figure needs them."""
        metric, stopping = self.experiment.metric, self.experiment.stopping
        is_needed = bool(stopping.samples_every_step or metric.phase or metric.reference_arm)
        return is_needed and 0 < (self.steps or 0) <= EVERY_STEP_UP_TO

    @property
    def has_gpu(self) -> bool:
        return self.experiment.target == "cuda" and bool(gpus())

    def skip_reason(self, machine: Machine) -> str:
        """Say why the run cannot be made on that machine, or return nothing if it can."""
        if self.experiment.target == "cuda" and not (self.arm.may_only_compile or machine.gpus):
            return NO_GPU
        if machine.cores < self.program.cores:
            return (
                f"The case needs {self.program.cores} cores, and the machine has {machine.cores}."
            )
        return self.arm.skip_reason

    def describe(self) -> dict[str, Any]:
        """Return the run's name and all that decides how it is sampled and when it stops."""
        return self.key._asdict() | {
            "metric": self.experiment.metric.kind,
            "steps": self.steps,
            "time_budget_s": self.experiment.stopping.time_budget_s,
            "runs_whole": self.runs_whole,
            "samples_every_step": self.samples_every_step,
            "baselines": [[key.arm, key.repeat] for key in self.baselines],
            "limits": vars(self.program.limits),
        }
