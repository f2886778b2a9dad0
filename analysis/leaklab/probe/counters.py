"""Read all the counters that only the measured process itself can tell."""

import sys
from typing import Dict

from .allocators import Malloc, PythonArenas, ThreadHeaps, read_arrow, sees_python_objects
from .garbage import Collector
from .gpu_pools import read_gpu_pools

# These caches hold on to names at random, which would look like leaked objects.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class InsideCounters:
    def __init__(self) -> None:
        self.malloc, self.thread_heaps, self.arenas = Malloc(), ThreadHeaps(), PythonArenas()
        self.knows_its_allocators = self.malloc.is_known and sees_python_objects(
            lambda: {**self.malloc.read(), **self.arenas.read()}
        )
        self.collector = Collector(self.live_bytes)

    def read(self, ends_step: bool = True) -> Dict[str, int]:
        """Collect garbage, and then return the accounts of the allocators and of the collector."""
        clear_caches()
        self.collector.collect()
        counters = read_gpu_pools()
        if counters:
            self.collector.collect_our_own()  # asking leaves cycles behind
        counters.update(read_arrow())
        clear_caches()
        counters.update(self.thread_heaps.read())
        counters.update(self.malloc.read())
        counters.update(self.arenas.read())
        if not self.knows_its_allocators:
            counters["allocator_unknown"] = 1
        counters.update(self.collector.read(ends_step))
        return counters

    def live_bytes(self) -> int:
        """Return the sum of the allocators' accounts, with no collection."""
        counters = {**read_arrow(), **self.malloc.read(), **self.arenas.read()}
        return sum(counters.get(name, 0) for name in ("arrow_bytes", "heap_bytes", "python_bytes"))
