"""Views of the tidy table, which has a row for each sample and a column for each counter.

The pytest plugin does without pandas, so what it needs takes plain columns too.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from leaklab.counters import LIVE_GPU_MEMORY, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE
from leaklab.verdict.series import Floats

if TYPE_CHECKING:
    import pandas as pd

HANDLES = ("children", "threads", "descriptors")
Columns = Mapping[str, Floats]


def at_steps(samples: pd.DataFrame) -> pd.DataFrame:
    """The samples after set-up and after each step, when garbage has been collected."""
    return samples[samples["kind"].isin(["ready", "step"])]


def step_peaks(samples: pd.DataFrame) -> pd.DataFrame:
    """Each counter's highest sample, for each step of each repeat."""
    return samples.groupby(["repeat", "step"], as_index=False).max(numeric_only=True)


def memory_counters(samples: pd.DataFrame | Columns) -> tuple[str, ...]:
    if np.isnan(samples["heap_bytes"]).any() or np.isnan(samples["other_mapped_bytes"]).all():
        return LIVE_MEMORY_FROM_OUTSIDE
    # With Python's arenas switched off, its objects are on the heap.
    no_arenas = np.isnan(samples["python_bytes"]).all()
    return tuple(name for name in LIVE_MEMORY if not (no_arenas and name == "python_bytes"))


def gpu_counters(samples: pd.DataFrame | Columns, *, on_gpu: bool) -> tuple[str, ...]:
    """The parts of live GPU memory that count: none for a program that has no use for a GPU."""
    allocated, other = (bool((samples[name] > 0).any()) for name in LIVE_GPU_MEMORY)
    if allocated:
        return LIVE_GPU_MEMORY
    return ("gpu_other_bytes",) if other or on_gpu else ()


def with_idle_allocator(samples: pd.DataFrame) -> pd.DataFrame:
    """A framework reports nothing until it first uses the GPU, and holds nothing there."""
    return samples.fillna({"gpu_allocated_bytes": 0})
