"""Tell why a run has ended early: by one of its limits, or by a fault of the machine."""

import re
from collections.abc import Mapping
from pathlib import Path

from leaklab.experiment.model import RunLimits
from leaklab.files import is_full
from leaklab.runner.counters.gpu import is_out_of_memory
from leaklab.runner.counters.host import usable_memory_bytes
from leaklab.runner.process.cgroup import event_count
from leaklab.store.runs import Status
from leaklab.units import amount

Ending = tuple[Status, str]

MAX_DEFAULT_MEMORY_BYTES = 8 * 2**30
MAX_PROCESSES = 256
# Beyond the budget, for set-up and for slow steps.
EXTRA_TIME_S = 900
# Beyond its limit, for the table of all that is live in a traced run.
TRACING_MEMORY_BYTES = 2 * 2**30
_NOT_PRELOADED = re.compile(rb"ld\.so: object '(.+?)' from LD_PRELOAD cannot be preloaded")
_NO_SPACE = re.compile(r"no space left on device|disk quota exceeded", re.IGNORECASE)
_LAST_LINES = 5


def default_limits(
    time_budget_s: float, memory_bytes: int | None, timeout_s: float | None
) -> RunLimits:
    """Return the limits of a script's run, with defaults for those that are not given."""
    return RunLimits(
        memory_bytes or min(usable_memory_bytes() // 2, MAX_DEFAULT_MEMORY_BYTES),
        MAX_PROCESSES,
        timeout_s or time_budget_s + EXTRA_TIME_S,
    )


def exceeded_memory_limit(limits: RunLimits) -> Ending:
    """Return the ending of a run that has used too much memory."""
    return "memory-limit", f"exceeded its memory limit of {amount(limits.memory)}"


def exceeded_limit(limits: RunLimits, counters: Mapping[str, int]) -> Ending | None:
    """Return the ending of a run whose counters are past a limit, or None."""
    if counters.get("tree_memory_bytes", 0) + counters.get("shared_bytes", 0) > limits.memory:
        return exceeded_memory_limit(limits)
    if counters.get("children", 0) >= limits.processes:
        return "process-limit", f"exceeded its limit of {limits.processes} processes"
    return None


def not_preloaded(output: bytes, variables: Mapping[str, str]) -> Ending | None:
    """The loader goes on without a library of LD_PRELOAD, and another allocator is measured."""
    found = _NOT_PRELOADED.search(output)
    name = found[1].decode(errors="replace") if found else ""
    if name and name in re.split("[ :]", variables.get("LD_PRELOAD", "")):
        return "no-environment", f"could not load {name}, which LD_PRELOAD names,"
    return None


class MachineFaults:
    """Made before the program starts."""

    def __init__(self, variables: Mapping[str, str], *, has_a_gpu: bool) -> None:
        self._has_a_gpu = has_a_gpu
        self._scratch = Path(variables.get("TMPDIR", "/tmp"))
        self._kills = _out_of_memory_kills()

    def cause_of(self, reason: str, log: str) -> Ending | None:
        """Name the machine's fault, if any. A crash counts against a fix, so doubt is no crash."""
        # A program may have caught earlier errors, so only its last lines count.
        last_output = "\n".join([reason, *log.strip().splitlines()[-_LAST_LINES:]])
        if is_out_of_memory(last_output, has_a_gpu=self._has_a_gpu):
            return "gpu-out-of-memory", "ran out of GPU memory"
        if _NO_SPACE.search(last_output) or is_full(self._scratch):
            return "disk-full", "ran out of disk space"
        if _out_of_memory_kills() > self._kills:
            return "killed", "failed while the machine was out of memory"
        return None


def _out_of_memory_kills() -> int:
    return event_count(Path("/proc/vmstat"), "oom_kill")
