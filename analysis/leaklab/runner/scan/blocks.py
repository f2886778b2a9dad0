"""List the live blocks of glibc's malloc and of Python's small-object allocator.

The layouts are those of malloc.c, arena.c and obmalloc.c on 64-bit Linux. Memory that does not fit
them belongs to no allocator, and all that it points to counts as reachable.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leaklab.runner.scan.memory import (
    PAGE_BYTES,
    SLAB_BYTES,
    WORD_BYTES,
    Addresses,
    ProcessMemory,
    Ranges,
    Snapshot,
)

CHUNK_HEADER_BYTES, SMALLEST_CHUNK_BYTES = 16, 32
PREV_INUSE, IS_MMAPPED = 1, 2
# A thread's heap starts at a multiple of its greatest size, and the first has the arena's state.
THREAD_HEAP_BYTES, HEAP_HEADER_BYTES, ARENA_STATE_BYTES = 2**26, (32, 48), 2208
POOL_HEADER_BYTES = 48
# The size of a pool, and the step between size classes: since Python 3.10, since 3.7.4, and before.
POOL_LAYOUTS = ((2**14, 16), (2**12, 16), (2**12, 8))


@dataclass(frozen=True)
class Blocks:
    live: Ranges
    managed: Ranges
    """All that the allocator has, with its free blocks and its headers."""


def malloc_blocks(memory: ProcessMemory, snapshot: Snapshot) -> Blocks:
    """Walk the main heap and the threads' heaps, and find the chunks that have a mapping each."""
    heaps = [_walk(memory, start, end) for start, end in _heaps(memory, snapshot)]
    walked = Ranges.of([heap.managed for heap in heaps])
    mapped = _mapped_chunks(memory, snapshot, walked)
    return Blocks(Ranges.of([mapped, *(h.live for h in heaps)]), Ranges.of([mapped, walked]))


def _heaps(memory: ProcessMemory, snapshot: Snapshot) -> Iterator[tuple[int, int]]:
    yield from zip(memory.main_heap.starts.tolist(), memory.main_heap.ends.tolist(), strict=True)
    for at in np.flatnonzero(snapshot.pages % THREAD_HEAP_BYTES == 0):
        start, (arena, _, size_bytes, *_) = (
            int(snapshot.pages[at]),
            snapshot.page_heads[at].tolist(),
        )
        header_bytes = arena % THREAD_HEAP_BYTES
        is_sized = 0 < size_bytes <= THREAD_HEAP_BYTES and size_bytes % PAGE_BYTES == 0
        if is_sized and header_bytes in HEAP_HEADER_BYTES and arena > THREAD_HEAP_BYTES:
            is_first = arena == start + header_bytes
            yield start + header_bytes + ARENA_STATE_BYTES * is_first, start + size_bytes


def _walk(memory: ProcessMemory, start: int, end: int) -> Blocks:
    """Each chunk's header has its size, and says whether the chunk before it is in use."""
    headers, address, size = array("q"), start, SMALLEST_CHUNK_BYTES
    note = headers.append
    while size >= SMALLEST_CHUNK_BYTES and address + CHUNK_HEADER_BYTES <= end:
        words, at = memory.words(address, min(SLAB_BYTES, end - address)).data, 1
        count = len(words)
        while at < count and (size := words[at]) >= SMALLEST_CHUNK_BYTES:
            note(size)
            at += size >> 4 << 1
        address += (at - 1) * WORD_BYTES
    sizes = np.array(headers) & -CHUNK_HEADER_BYTES
    starts = start + np.cumsum(sizes) - sizes
    # The last chunk is the free top of the heap, or else the walk has met what is no chunk.
    known_end = address if 0 <= end - address < PAGE_BYTES else starts[-1] if headers else start
    in_use = np.flatnonzero(np.array(headers)[1:] & PREV_INUSE)
    # A block reaches one word into the next chunk. The range is as long as the chunk all the same.
    firsts = starts[in_use] + WORD_BYTES
    managed = Ranges(np.array([start]), np.array([known_end + WORD_BYTES * (known_end < end)]))
    return Blocks(Ranges(firsts, firsts + sizes[in_use]), managed)


def _mapped_chunks(memory: ProcessMemory, snapshot: Snapshot, heaps: Ranges) -> Ranges:
    before, size = snapshot.page_heads[:, 0], snapshot.page_heads[:, 1]
    fits = (before == 0) & (size % PAGE_BYTES == IS_MMAPPED) & (size > PAGE_BYTES)
    starts, sizes = snapshot.pages[fits], size[fits] - IS_MMAPPED
    room = memory.readable.ends[memory.readable.index(starts)] - starts
    fits = (sizes <= room) & (heaps.index(starts) < 0)
    starts, ends = starts[fits], (starts + sizes)[fits]
    is_outermost = starts >= np.maximum.accumulate(np.append(0, ends))[:-1]
    # A pointer to a chunk's very start is one to the end of whatever is mapped below it.
    return Ranges(starts[is_outermost] + WORD_BYTES, ends[is_outermost])


def python_blocks(snapshot: Snapshot, taken: Ranges) -> Blocks:
    """Find the pools outside what is `taken`, by their headers, and leave out their free blocks."""
    pages, heads = snapshot.pages, snapshot.page_heads
    used, size_class = heads[:, 0] & 0xFFFFFFFF, heads[:, 4] >> 32
    next_offset, last_offset = heads[:, 5] & 0xFFFFFFFF, heads[:, 5] >> 32
    is_plausible = (size_class >= 0) & (next_offset > POOL_HEADER_BYTES) & (taken.index(pages) < 0)
    is_pool, pool_bytes, class_bytes = max(
        (
            (
                is_plausible
                & (pages % pool == 0)
                & (last_offset > 0)
                & (last_offset == pool - (size_class + 1) * step)
                & (next_offset <= pool),
                pool,
                step,
            )
            for pool, step in POOL_LAYOUTS
        ),
        key=lambda layout: int(layout[0].sum()),
    )
    at = np.flatnonzero(is_pool & (used > 0))
    sizes = (size_class[at] + 1) * class_bytes
    counts = (next_offset[at] - POOL_HEADER_BYTES) // sizes
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    sizes = np.repeat(sizes, counts)
    starts = np.repeat(pages[at] + POOL_HEADER_BYTES, counts) + numbers * sizes
    is_live = np.ones(len(starts) + 1, bool)
    free = _free_blocks(snapshot, heads[at, 1], pool_bytes)
    is_live[Ranges(starts, starts + sizes).index(free)] = False
    live = Ranges(starts[is_live[:-1]], (starts + sizes)[is_live[:-1]])
    return Blocks(live, Ranges(pages[is_pool], pages[is_pool] + pool_bytes))


def _free_blocks(snapshot: Snapshot, firsts: Addresses, pool_bytes: int) -> Addresses:
    """Follow the free lists of all pools at once."""
    found = [firsts[firsts != 0]]
    while len(found[-1]) and len(found) <= pool_bytes // WORD_BYTES:
        following = snapshot.pointers.at(found[-1])
        found.append(following[following != 0])
    return np.concatenate(found)
