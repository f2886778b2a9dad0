"""The limits of a run, and how it ends when it passes one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leaklab.measure.host import usable_memory_bytes
from leaklab.measure.samples import Status
from leaklab.units import amount

if TYPE_CHECKING:
    from leaklab.cases.recipes import Limits

Ending = tuple[Status, str]

MAX_DEFAULT_MEMORY_BYTES = 8 * 2**30
MAX_PROCESSES = 256
# Beyond the budget, for set-up and for dear steps.
EXTRA_TIME_S = 900
# Beyond its limit, for the table of all that is live in a traced run.
TRACING_MEMORY_BYTES = 2 * 2**30


@dataclass(frozen=True)
class Bounds:
    """A case's `limits`, for a program that has no case."""

    memory: int
    processes: int
    time: float


def default_bounds(budget_s: float, memory_bytes: int | None, timeout_s: float | None) -> Bounds:
    return Bounds(
        memory_bytes or min(usable_memory_bytes() // 2, MAX_DEFAULT_MEMORY_BYTES),
        MAX_PROCESSES,
        timeout_s or budget_s + EXTRA_TIME_S,
    )


def past_memory_limit(limits: Limits | Bounds) -> Ending:
    return "memory-limit", f"passed its memory limit of {amount(limits.memory)}"


def past_limit(limits: Limits | Bounds, counters: Mapping[str, int]) -> Ending | None:
    if counters.get("tree_memory_bytes", 0) > limits.memory:
        return past_memory_limit(limits)
    if counters.get("children", 0) >= limits.processes:
        return "process-limit", f"passed its limit of {limits.processes} processes"
    return None
