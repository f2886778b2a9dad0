"""Read all the counters that only the measured process itself can tell."""

import sys
from array import array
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
        self._own_bytes = {"heap_bytes": 0, "python_bytes": 0}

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
        for name in self._own_bytes.keys() & counters.keys():
            counters[name] -= self._own_bytes[name]
        if "free_heap_bytes" in counters:  # the two add up to all that malloc has
            counters["free_heap_bytes"] += self._own_bytes["heap_bytes"]
        if not self.knows_its_allocators:
            counters["allocator_unknown"] = 1
        counters.update(self.collector.read(ends_step))
        return counters

    def weigh(self) -> "array[int]":
        """Return the live bytes of malloc and of Python's arenas."""
        counters = {**self.malloc.read(), **self.arenas.read()}
        return array("q", [counters.get(name, 0) for name in self._own_bytes])

    def leave_out(self, heap_bytes: int, python_bytes: int) -> None:
        """Take what a census has left behind off all later readings."""
        self._own_bytes["heap_bytes"] += heap_bytes
        self._own_bytes["python_bytes"] += python_bytes

    def live_bytes(self) -> int:
        """Return the sum of the allocators' accounts, with no collection."""
        counters = {**read_arrow(), **self.malloc.read(), **self.arenas.read()}
        return sum(counters.get(name, 0) for name in ("arrow_bytes", "heap_bytes", "python_bytes"))
