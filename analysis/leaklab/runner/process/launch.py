"""Describe the process to start, and build its command line."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from leaklab.experiment.model import RunLimits
from leaklab.runner.counters.gpu import Gpu
from leaklab.runner.isolation.guard import Isolation
from leaklab.runner.process.pace import Pace

if TYPE_CHECKING:
    from leaklab.experiment.cases.model import Sampling

PROBE = Path(__file__).parents[2] / "probe" / "start.py"


@dataclass(frozen=True)
class Reproduction:
    script: Path | None
    """A Python file. Without one, the arguments are a command."""
    arguments: tuple[str, ...] = ()
    sampling: Sampling | None = None
    """None for a script with a step() or a loop."""
    loop: int | None = None
    """The line of the loop to take, where it is not left to the probe."""
    url: str = ""
    """That of `sampling.request`, with its secrets filled in."""

    @property
    def is_probed(self) -> bool:
        return self.script is not None and not (self.sampling and self.sampling.protocol)

    @property
    def is_served(self) -> bool:
        return bool(self.sampling and (self.sampling.request or self.sampling.client))


@dataclass(frozen=True)
class Launch:
    reproduction: Reproduction
    python: Path
    folder: Path
    variables: Mapping[str, str]
    limits: RunLimits
    pace: Pace | None = None
    """None for a program that is not sampled, and ends by itself."""
    may_freeze: bool = True
    looks_inside: bool = False
    """It is scanned for lost memory, its objects are counted, and its caches followed."""
    is_a_repeat: bool = False
    """Another run of its arm is scanned, so this one is only where that is cheap."""
    cache_root: Path | None = None
    """Where the scan's program is kept, if not in the user's cache."""
    runs_whole: bool = False
    """A script with no step() is one step, from its first line to its last."""
    probe: Literal["malloc", "node"] | None = None
    """What answers from inside a command."""
    probe_variables: Mapping[str, str] = field(default_factory=dict)
    """Those that load it. A server's client must not have them."""
    gpus: tuple[Gpu, ...] = ()
    """Those to watch."""
    shares_gpu: bool = False
    isolation: Isolation = field(default_factory=Isolation)
    clean_up_s: float = 0.5
    """For one that is stopped wherever it happens to be. It is not judged on its clean-up."""

    @property
    def command(self) -> list[str]:
        reproduction = self.reproduction
        if reproduction.script is None:
            # Into a pipe, C's stdio would hold lines back until it has 4 KiB of them.
            by_line = (
                reproduction.sampling and reproduction.sampling.match and shutil.which("stdbuf")
            )
            return [*([by_line, "-oL"] if by_line else []), *reproduction.arguments]
        probe = []
        if self.pace and reproduction.is_probed:
            options = {
                "main": reproduction.sampling is not None,
                "freeze": self.may_freeze and not self.pace.every_step,
                "caches": self.looks_inside,
                "exact": self.pace.steps is not None,
                "whole": self.runs_whole,
                str(reproduction.loop): reproduction.loop is not None,
            }
            probe = [str(PROBE), ",".join(name for name, on in options.items() if on)]
        return [str(self.python), *probe, str(reproduction.script), *reproduction.arguments]
