"""Define the counters, which are the columns of a samples table."""

from dataclasses import dataclass
from typing import Literal

# A case with more steps is paced. Sampling each would take hours, and fill the memory.
EVERY_STEP_UP_TO = 10_000

Unit = Literal["bytes", "count"]


@dataclass(frozen=True)
class CounterInfo:
    label: str
    unit: Unit
    meaning: str

    @property
    def noun(self) -> str:
        """Return the label as it is written within a sentence."""
        return " ".join(
            word if word.isupper() or "'" in word or word == "Python" else word.lower()
            for word in self.label.split()
        )


COUNTERS = {
    "heap_bytes": CounterInfo("Live heap", "bytes", "Allocated with malloc and not freed."),
    "free_heap_bytes": CounterInfo(
        "Free heap", "bytes", "Freed, but still held by malloc. It grows with fragmentation."
    ),
    "python_bytes": CounterInfo("Python objects", "bytes", "Live in Python's small-object arenas."),
    "python_blocks": CounterInfo("Python blocks", "count", "Live blocks of Python's allocator."),
    "other_mapped_bytes": CounterInfo(
        "Other mapped memory",
        "bytes",
        "Anonymous memory that belongs to neither malloc nor Python: mmap, other allocators.",
    ),
    "other_resident_bytes": CounterInfo(
        "Other resident memory",
        "bytes",
        "Pages in RAM beyond malloc's and Python's: what an allocator uses of its reserve.",
    ),
    "anon_mapped_bytes": CounterInfo(
        "Anonymous mapped", "bytes", "All writable anonymous mappings of the main process."
    ),
    "anon_resident_bytes": CounterInfo(
        "Anonymous resident", "bytes", "The main process's anonymous pages that are in RAM."
    ),
    "tree_memory_bytes": CounterInfo(
        "Memory of all processes",
        "bytes",
        "Anonymous, shared and swapped pages of the process tree, each counted once.",
    ),
    "child_memory_bytes": CounterInfo(
        "Memory of children", "bytes", "The same pages, of child processes alone."
    ),
    "child_mapped_bytes": CounterInfo(
        "Mapped by children", "bytes", "Writable anonymous mappings of child processes."
    ),
    "rss_bytes": CounterInfo("RSS", "bytes", "Resident pages, summed over the process tree."),
    "pss_bytes": CounterInfo(
        "PSS", "bytes", "Resident pages of the tree, shared ones divided among their users."
    ),
    "peak_rss_bytes": CounterInfo("Peak RSS", "bytes", "The main process's highest RSS so far."),
    "descriptors": CounterInfo(
        "Open descriptors", "count", "Files, pipes and sockets of the tree."
    ),
    "threads": CounterInfo("Threads", "count", "Threads of the tree, beyond one for each process."),
    "children": CounterInfo("Child processes", "count", "All descendants, zombies included."),
    "file_mappings": CounterInfo("File mappings", "count", "The main process's mappings of files."),
    "gpu_bytes": CounterInfo(
        "GPU memory", "bytes", "All that the driver has given to the tree's processes."
    ),
    "gpu_allocated_bytes": CounterInfo(
        "GPU allocated", "bytes", "Live in the framework's allocator, such as PyTorch's tensors."
    ),
    "gpu_reserved_bytes": CounterInfo(
        "GPU reserved", "bytes", "Held by the framework's allocator, its cache included."
    ),
    "gpu_other_bytes": CounterInfo(
        "Other GPU memory",
        "bytes",
        "GPU memory outside the framework's allocator: the context, code and cudaMalloc.",
    ),
    "gpu_unknown": CounterInfo(
        "GPU memory unknown", "count", "1 where a GPU is open, and the driver does not tell."
    ),
    "garbage_bytes": CounterInfo(
        "Garbage", "bytes", "In reference cycles: what the sample's own collection freed."
    ),
    "uncollected_bytes": CounterInfo(
        "Uncollected garbage",
        "bytes",
        "What would have piled up without samples, because the collector is off or comes too late.",
    ),
    "shared_bytes": CounterInfo(
        "Shared memory", "bytes", "Files in a tmpfs, and System V segments, that the run has made."
    ),
    "arrow_bytes": CounterInfo("Arrow's pools", "bytes", "Live in Arrow's jemalloc and mimalloc."),
    "allocator_unknown": CounterInfo(
        "Allocator unknown", "count", "1 where a test block moved no count of live memory."
    ),
}
# All that a verdict can name. Reference counts are taken after the last sample, and have no curve.
RESOURCES = COUNTERS | {
    "references": CounterInfo("References", "count", "The count of an object that lives anyway.")
}
# What one of each is called.
COUNTED = {
    "descriptors": "descriptor",
    "threads": "thread",
    "tasks": "task",
    "children": "child process",
    "file_mappings": "file mapping",
    "references": "reference",
    "python_blocks": "Python object",
}
# These are read only where the program uses what they count.
OF_A_LIBRARY = (
    *("arrow_bytes", "allocator_unknown"),
    *(name for name in COUNTERS if name.startswith("gpu_")),
)

# Together these are all private memory that a program has asked for and not given back.
LIVE_MEMORY = ("heap_bytes", "python_bytes", "other_mapped_bytes", "child_memory_bytes")
# Without malloc's own account, all anonymous mappings have to stand in for its parts.
LIVE_MEMORY_FROM_OUTSIDE = ("anon_mapped_bytes", "child_memory_bytes")
# All that is live on the device. What a framework has reserved and not allocated is a cache.
LIVE_GPU_MEMORY = ("gpu_allocated_bytes", "gpu_other_bytes")
# Lost just as surely, though no allocator of the process shows it at a sample.
LIVE_ELSEWHERE = ("uncollected_bytes", "shared_bytes")
HANDLES = ("children", "threads", "descriptors")
# Handles come last. Pages count too, since a bundled allocator's mappings may show nothing.
JUDGED_FOR_GROWTH = (
    *("other_resident_bytes", "arrow_bytes", *LIVE_MEMORY, *LIVE_GPU_MEMORY, *LIVE_ELSEWHERE),
    *("file_mappings", *HANDLES),
)
# Only Node's probe reports it.
V8_HEAP = "own_v8_heap_bytes"
