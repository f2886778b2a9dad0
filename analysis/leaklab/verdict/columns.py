"""Turn samples into an array for each counter, and choose the counters that are judged."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from leaklab.counters import COUNTERS, LIVE_GPU_MEMORY, LIVE_MEMORY, LIVE_MEMORY_FROM_OUTSIDE
from leaklab.store.samples import Sample

Columns = Mapping[str, NDArray[np.float64]]


def columns_of(samples: Sequence[Sample]) -> Columns:
    """Return the arrays. An unread counter is NaN, but a library's is 0 until it reports."""
    unused = {"gpu_allocated_bytes": 0, "arrow_bytes": 0}
    rows = [{"step": s.step, **unused, **s.counters} for s in samples]
    names = ("step", *COUNTERS)
    table = np.array([[*map(row.get, names)] for row in rows], float).reshape(-1, len(names))
    return dict(zip(names, table.T, strict=True))


def joined(runs: Sequence[Columns]) -> Columns:
    """Join the arrays of several runs."""
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def memory_counters(samples: Columns) -> tuple[str, ...]:
    """Choose the counters that add up to live host memory, from those that were read."""
    if np.isnan(samples["anon_mapped_bytes"]).all():
        # A curve that another tool recorded, or a process whose mappings are not ours to read.
        for name in ("tree_memory_bytes", "rss_bytes"):
            if not np.isnan(samples[name]).all():
                return (name,)
    if np.isnan(samples["heap_bytes"]).any() or np.isnan(samples["other_mapped_bytes"]).all():
        return LIVE_MEMORY_FROM_OUTSIDE
    # With Python's arenas switched off, its objects are on the heap.
    no_arenas = np.isnan(samples["python_bytes"]).all()
    return tuple(name for name in LIVE_MEMORY if not (no_arenas and name == "python_bytes"))


def gpu_counters(samples: Columns, *, on_gpu: bool) -> tuple[str, ...]:
    """Choose the parts of live GPU memory that count, if the program uses a GPU."""
    allocated, other = (bool((samples[name] > 0).any()) for name in LIVE_GPU_MEMORY)
    if allocated:
        return LIVE_GPU_MEMORY
    return ("gpu_other_bytes",) if other or on_gpu or is_gpu_unknown(samples) else ()


def is_gpu_unknown(samples: Columns) -> bool:
    """Tell whether GPU memory was unknown for longer than it takes to get a context."""
    return bool(np.nansum(samples["gpu_unknown"]) > len(samples["step"]) / 10)
