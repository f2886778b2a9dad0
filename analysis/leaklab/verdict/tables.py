"""Views of the tidy table, which has a row for each sample and a column for each counter."""

import pandas as pd

from leaklab.counters import LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE

HANDLES = ("children", "threads", "descriptors")


def at_steps(samples: pd.DataFrame) -> pd.DataFrame:
    """The samples after set-up and after each step, when garbage has been collected."""
    return samples[samples["kind"].isin(["ready", "step"])]


def step_peaks(samples: pd.DataFrame) -> pd.DataFrame:
    """Each counter's highest sample, for each step of each repeat."""
    return samples.groupby(["repeat", "step"], as_index=False).max(numeric_only=True)


def memory_counters(samples: pd.DataFrame) -> tuple[str, ...]:
    if samples["heap_bytes"].isna().any() or samples["other_mapped_bytes"].isna().all():
        return LIVE_MEMORY_FROM_OUTSIDE
    # With Python's arenas switched off, its objects are on the heap.
    no_arenas = samples["python_bytes"].isna().all()
    return tuple(name for name in LIVE_MEMORY if not (no_arenas and name == "python_bytes"))
