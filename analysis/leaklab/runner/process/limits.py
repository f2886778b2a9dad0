"""The limits of a run, and how it ends when it exceeds one."""

from collections.abc import Mapping

from leaklab.experiment.model import RunLimits
from leaklab.runner.counters.host import usable_memory_bytes
from leaklab.store.runs import Status
from leaklab.units import amount

Ending = tuple[Status, str]

MAX_DEFAULT_MEMORY_BYTES = 8 * 2**30
MAX_PROCESSES = 256
# Beyond the budget, for set-up and for slow steps.
EXTRA_TIME_S = 900
# Beyond its limit, for the table of all that is live in a traced run.
TRACING_MEMORY_BYTES = 2 * 2**30


def default_limits(
    time_budget_s: float, memory_bytes: int | None, timeout_s: float | None
) -> RunLimits:
    return RunLimits(
        memory_bytes or min(usable_memory_bytes() // 2, MAX_DEFAULT_MEMORY_BYTES),
        MAX_PROCESSES,
        timeout_s or time_budget_s + EXTRA_TIME_S,
    )


def exceeded_memory_limit(limits: RunLimits) -> Ending:
    return "memory-limit", f"exceeded its memory limit of {amount(limits.memory)}"


def exceeded_limit(limits: RunLimits, counters: Mapping[str, int]) -> Ending | None:
    if counters.get("tree_memory_bytes", 0) + counters.get("shared_bytes", 0) > limits.memory:
        return exceeded_memory_limit(limits)
    if counters.get("children", 0) >= limits.processes:
        return "process-limit", f"exceeded its limit of {limits.processes} processes"
    return None
